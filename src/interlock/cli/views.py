"""Snapshots, effects and waits as lines of text."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from ..agents.messages import calls_of, text_of
from ..core.records import FOR_PEOPLE
from ..core.text import shorten
from ..evidence.effects import EffectView
from ..evidence.processes import ProcessView
from ..evidence.snapshots import Snapshot
from ..evidence.usage import BudgetView
from ..evidence.waits import WaitView
from .advice import Advice
from .screen import Flowing, Part, literal, paragraph, table, text
from .shapes import fields_in_words, in_words

_STATUS_STYLES = {"completed": "green", "failed": "red", "waiting": "yellow", "paused": "yellow", "cancelled": "dim"}
MARKS = {
    "planned": ("·", "dim"),
    "dispatched": ("→", "cyan"),
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "not_started": ("–", "dim"),  # noqa: RUF001
    "unknown": ("?", "bold yellow"),
}
_WAIT_TITLES = {"reconciliation": "unknown write"}
_SHORT_ID = 8


def status(state: str, reason: str | None = None) -> Text:
    return text((state, _STATUS_STYLES.get(state, "cyan")), (f" ({reason})" if reason else "", "dim"))


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def ago(moment: float) -> str:
    return f"{duration(time.time() - moment)} ago"


def call(name: str, arguments: Mapping[str, Any] | None, width: int = 60) -> Text:
    listed = ", ".join(f"{key}={literal(value, width)}" for key, value in (arguments or {}).items())
    return text((name, "bold"), f"({shorten(listed, width)})")


def effect_title(effect: EffectView) -> Text:
    """A model call's real input is the conversation, not its arguments."""
    return (
        text((effect.name, "bold")) if effect.kind == "model" or effect.erased else call(effect.name, effect.arguments)
    )


def effect_line(effect: EffectView, *, with_id: bool = True) -> Text:
    outcome: list[Part] = []
    if effect.state != "succeeded":
        words = effect.state.replace("_", " ") + (", abandoned" if effect.abandoned else "")
        why = (effect.error or effect.reason or "").removeprefix("Denied: ")
        outcome = [" ", (words, MARKS[effect.state][1]), f": {shorten(why, 200)}" if why else ""]
    elif effect.kind == "model" and isinstance(effect.result, dict):
        said, calls = text_of(effect.result), ", ".join(each.name for each in calls_of(effect.result))
        outcome = [(" →" + f" {literal(said, 60)}" * bool(said) + f" calls {shorten(calls, 60)}" * bool(calls), "dim")]
    elif effect.result is not None:
        outcome = [(f" → {literal(effect.result, 60)}", "dim")]
    if effect.rule not in (None, "default") and effect.reason != "denied":  # A denial's own words name the rule.
        outcome.append((f" [{'allowed' if effect.verdict == 'allow' else 'asked'} by rule: {effect.rule}]", "dim"))
    return text(MARKS[effect.state], " ", short_id(effect.id) if with_id else "", effect_title(effect), *outcome)


def short_id(whole: str) -> Text:
    return text((whole[:_SHORT_ID], "dim"), " ")


def wait_card(wait: WaitView, advice: Advice, *, in_place: bool = False) -> Iterator[Text]:
    """What is asked. Arguments are never shortened: they are what a person agrees to."""
    title = _WAIT_TITLES.get(wait.kind, wait.kind)
    about = f"{wait.id} · {' > '.join(wait.origin)} · {ago(wait.opened_at)}"
    bar = text(("│ ", "yellow"))
    yield text(("┌ ", "yellow"), (title.capitalize(), "bold yellow"), "  ", (about, "dim"))

    def said(content: str, style: str = "") -> Iterator[Text]:
        return (Flowing(bar, line, bar) for line in paragraph(content, style=style))

    yield from said(wait.prompt, "bold")
    arguments = table([((name, "cyan"), literal(value)) for name, value in wait.arguments.items()], indent="  ")
    yield from (text(bar, line) for line in arguments)
    for note in _notes(wait):
        yield from said(note)
    if not in_place:
        yield from (text(bar, line) for line in _answer_shape(wait))
        yield from (text(bar, ("$ ", "dim"), (advice.complete(line), "cyan")) for line in wait.commands)
        if wait.barred and "reject" in wait.actions and "approve" not in wait.actions:
            yield from said(f"Someone else, with their INTERLOCK_TOKEN set: {advice.command('approve', wait.id)}")
    yield text(("└", "yellow"))


def _notes(wait: WaitView) -> Iterator[str]:
    yield from wait.notes
    if wait.late_result is not None:
        yield f"It returned {literal(wait.late_result)}"
    if wait.automatic:
        yield "Its reconciler is due to check it, when a worker runs."
    elif wait.due_at is not None:
        yield f"It expires in {duration(wait.due_at - time.time())}."
    if wait.live:
        yield "A running step asks this. It can be answered only while its worker lives."


def _answer_shape(wait: WaitView) -> list[Text]:
    if wait.options:
        return [text(f"VALUE is {_choices(wait.options, wait.multiple)}.")]
    if wait.questions:
        rows = [
            ((name, "cyan"), f"{each.prompt} ({_choices(list(each.options or ()), each.multiple)})")
            for name, each in wait.questions.items()
        ]
        return [text("VALUE is a JSON object with these keys:"), *table(rows, indent="  ")]
    if not wait.schema or wait.kind == "reconciliation" or wait.schema == {"type": "string"}:
        return []
    answer = "RESULT" if wait.kind == "takeover" else "VALUE"
    if rows := [((name, "cyan"), words) for name, words in fields_in_words(wait.schema)]:
        return [text(f"{answer} is a JSON object with these keys:"), *table(rows, indent="  ")]
    return [text(f"{answer} is of the type: {in_words(wait.schema, wait.schema)}.")]


def _choices(options: list[str], multiple: bool) -> str:
    return f"{'any' if multiple else 'one'} of {', '.join(map(literal, options))}" if options else "text"


def standing(snapshot: Snapshot, advice: Advice) -> Iterator[Text]:
    """Why an execution stands where it does, and what to type next."""
    speak_for_themselves = snapshot.status == "waiting" and any(wait.kind != "child" for wait in snapshot.waits)
    if snapshot.error:
        yield from paragraph(snapshot.error, style="red")
    if snapshot.explanation and not speak_for_themselves:
        yield from paragraph(advice.within(snapshot.explanation))
    for wait in snapshot.waits:
        yield from wait_lines(wait, advice)


def wait_lines(wait: WaitView, advice: Advice) -> Iterator[Text]:
    if wait.kind in FOR_PEOPLE:
        yield from wait_card(wait, advice)
    elif wait.kind == "signal":
        command = advice.command("signal", wait.execution_id, wait.prompt, "VALUE")
        yield text(f"It waits for the signal {literal(wait.prompt)}: ", (command, "cyan"))
    elif wait.kind == "process":
        yield text(
            f"It waits for the process {wait.prompt}: ", (advice.command("logs", wait.prompt, "--follow"), "cyan")
        )
    elif wait.kind == "timer" and wait.due_at:
        yield text(f"It sleeps for another {duration(wait.due_at - time.time())}.")


def process_state(process: ProcessView) -> Part:
    if process.state == "running":
        return ("stopping" if process.stopping else "running", "cyan")
    if process.reason == "finished":
        return (f"exited ({process.exit_code})", "red" if process.exit_code else "green")
    return (f"exited ({process.reason})", "dim")


def confinement(process: ProcessView) -> str:
    return process.sandbox + " with network" * (process.network and process.sandbox != "none")


def running_processes(processes: Sequence[ProcessView], advice: Advice) -> Iterator[Text]:
    for each in processes:
        stop = (advice.command("stop", each.id), "cyan")
        yield text(f"Still running in the background: {literal(each.command, 80)}. To end it: ", stop)


def budget_table(budget: BudgetView) -> list[Text]:
    rows: list[list[Part]] = [
        [
            name.replace("_", " "),
            amount(used),
            amount(budget.limits[name]) if name in budget.limits else ("none", "dim"),
            ("spent", "bold yellow") if name in budget.spent else "",
        ]
        for name, used in budget.used.items()
    ]
    return table(rows, ["MEASURE", "USED", "LIMIT", ""])


def amount(number: float) -> str:
    return f"{number:.4f}".rstrip("0").rstrip(".")
