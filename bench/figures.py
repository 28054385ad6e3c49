"""Medians and ratios, from the saved samples of one workload on one store."""

from statistics import median

from lineup import INTERLOCK


class Figures:
    """One measure of every contender that gave it. A ratio is taken within each round, and says how much faster
    Interlock was: above 1 is good, for rates and times alike."""

    def __init__(self, result: dict, measure: str, ours: str = INTERLOCK.label) -> None:
        self.ours, self.measure = ours, measure
        self.rows = {
            label: row
            for label, row in result["rows"].items()
            if row["samples"] and "error" not in row and (row["role"] != "ours" or label == ours)
        }

    def values(self, label: str) -> list[float]:
        return [sample[self.measure] for sample in self.rows[label]["samples"]]

    def median(self, label: str) -> float:
        return median(self.values(label))

    def ratios(self, label: str) -> list[float]:
        pairs = zip(self.values(self.ours), self.values(label), strict=False)
        return [ours / theirs if self.measure == "per_second" else theirs / ours for ours, theirs in pairs]

    def ratio(self, label: str) -> float:
        return median(self.ratios(label))

    def ranked(self) -> list[str]:
        return sorted(self.rows, key=self.median, reverse=self.measure == "per_second")

    def peers(self) -> list[str]:
        """The best first."""
        return [label for label in self.ranked() if self.rows[label]["role"] == "peer"]


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def crash_totals(trials: list[dict]) -> dict[str, int]:
    finished = [trial for trial in trials if trial["status"] == "finished"]
    lost = sum(trial["unpaid"] for trial in finished)
    return {
        "kills": len(trials),
        "duplicated": sum(trial["duplicated"] for trial in trials),
        "lost": lost,
        "unpaid": sum(trial["unpaid"] for trial in trials) - lost,
        "finished": len(finished),
    }
