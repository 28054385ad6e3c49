"""The README's chart. It has no background, and its colours can be read on white and on black."""

from html import escape

from figures import Figures, crash_totals, number
from lineup import INTERLOCK, MUTATIONS, QUERIES, STORES

INK, OURS, PEER = "#767f8a", "#2f81f7", "#8c959f"
COLUMN, LABEL, BAR, LINE = 440, 160, 215, 20
RACES = [
    ("sequence", QUERIES.label, "per_second", "Queries in sequence, per second (peers flush each)"),
    ("sequence", MUTATIONS.label, "per_second", "Mutations in sequence, per second"),
    ("concurrent", INTERLOCK.label, "per_second", "Mutations of {:,} concurrent workflows, per second"),
    ("latency", INTERLOCK.label, "ms", "Start to result, ms (less is better)"),
]
Bars = list[tuple[str, float, bool]]
"""A label, a value, and whether it is Interlock's."""


def _race(result: dict, ours: str, measure: str) -> Bars:
    """Each peer appears once, on its best settings."""
    figures, best = Figures(result, measure, ours), {}
    for label in figures.ranked():
        if figures.rows[label]["role"] != "aside":
            best.setdefault(label.partition(",")[0], (figures.median(label), label == ours))
    return [(name, *bar) for name, bar in best.items()]


def _duplicates(result: dict) -> Bars:
    worst: dict[str, tuple[float, bool]] = {}
    for label, row in result["rows"].items():
        if row["samples"] and not label.endswith("re-runs off"):
            totals, name = crash_totals(row["samples"]), label.partition(",")[0]
            bar = (100 * totals["duplicated"] / totals["kills"], row["role"] == "ours")
            worst[name] = max(bar, worst.get(name, bar))
    return [(name, *bar) for name, bar in worst.items()]


def _panels(results: dict, store: str) -> list[tuple[str, Bars]]:
    panels = []
    if result := results.get("crashes", {}).get(store):
        panels.append(("Duplicates per 100 kills, with no idempotency key", _duplicates(result)))
    for workload, ours, measure, title in RACES:
        if result := results.get(workload, {}).get(store):
            panels.append((title.format(result["size"]), _race(result, ours, measure)))
    return panels


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


def svg(results: dict) -> str:
    columns = {name: panels for store, name in STORES.items() if (panels := _panels(results, store))}
    lines = max((len(bars) for panels in columns.values() for _, bars in panels), default=0)
    shapes, height = [], LINE
    for column, (name, panels) in enumerate(columns.items()):
        left = 8 + column * COLUMN
        shapes.append(_text(left, 22, name, 'font-size="18" font-weight="bold"'))
        for place, (title, bars) in enumerate(panels):
            top = 52 + place * (lines + 2) * LINE
            shapes.append(_text(left, top, title, 'font-weight="bold"'))
            longest = max((value for _, value, _ in bars), default=0) or 1
            for line, (label, value, ours) in enumerate(bars, 1):
                y, width = top + line * LINE, BAR * value / longest
                style = f'fill="{OURS}" font-weight="bold"' if ours else ""
                bar = f'x="{left + LABEL}" y="{y - 12}" width="{width:.1f}" height="14" rx="2"'
                shapes += [
                    _text(left + LABEL - 8, y, label, f'text-anchor="end" {style}'),
                    f'<rect {bar} fill="{OURS if ours else PEER}"/>',
                    _text(left + LABEL + width + 6, y, number(value) if value else "0", style),
                ]
                height = max(height, y + LINE)
    width = COLUMN * max(1, len(columns)) + 8
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img"'
    font = f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {font}>'
    return "\n".join([opening, "<title>Interlock beside its peers</title>", *shapes, "</svg>\n"])
