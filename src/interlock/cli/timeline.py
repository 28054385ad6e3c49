"""One execution in full: its facts, its attempts and effects in order, and its code."""

import time
from collections.abc import Iterator

from rich.text import Text

from ..core.records import FOR_PEOPLE
from ..core.text import shorten
from ..evidence.snapshots import Snapshot
from ..evidence.timeline import EventView
from . import views
from .advice import Advice
from .screen import Flowing, Part, literal, paragraph, text

_DIFFERENCE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_INTERRUPTIONS = {
    "worker_died": "its worker died",
    "lease_expired": "its worker's lease ran out",
    "shutdown": "its worker shut down",
    "restored": "the store was restored from a backup",
}
_ENDINGS = ("effect_succeeded", "effect_failed", "effect_unknown", "effect_not_started")


def portrait(snapshot: Snapshot, events: list[EventView], advice: Advice) -> Iterator[Text]:
    yield text((snapshot.program, "bold"), "  ", snapshot.id, "  ", views.status(snapshot.status, snapshot.reason))
    yield from (Flowing(text((f"  {name:<15}", "dim")), text(value)) for name, value in _facts(snapshot) if value)
    yield text()
    yield from _Timeline(snapshot, events).lines()
    if snapshot.traceback:
        yield text()
        yield from paragraph(snapshot.traceback, style="dim")
    if snapshot.not_retained:
        yield text()
        yield text(("Part of its code is not retained:", "bold"))
        yield from (text(f"  {line}") for line in snapshot.not_retained)
    if snapshot.code_difference:
        yield text()
        yield text((f"The code has changed since it {'ran' if snapshot.ended else 'started'}:", "bold"))
        for line in snapshot.code_difference.rstrip("\n").split("\n"):
            yield text((line.expandtabs(4), _DIFFERENCE_STYLES.get(line[:1], "")))
        if "code" in snapshot.commands:
            keep, latest = (advice.command("code", snapshot.id, mode) for mode in ("keep", "latest"))
            yield text(f"`{keep}` finishes on the original, and `{latest}` takes the change.")
    if closing := list(views.standing(snapshot, advice)):
        yield text()
        yield from closing


def _facts(snapshot: Snapshot) -> Iterator[tuple[str, str | None]]:
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(snapshot.created_at))
    yield "input", ", ".join(f"{name}={literal(value, 500)}" for name, value in snapshot.input.items())
    yield "result", literal(snapshot.result, 2000) if snapshot.status == "completed" else None
    yield "started", f"{started} by {snapshot.principal} ({snapshot.source})"
    yield "key", snapshot.key
    yield "conversation", snapshot.conversation_id
    yield "parent", snapshot.parent_id
    yield "branched from", snapshot.origin_id
    yield "children", ", ".join(snapshot.children)
    if budget := snapshot.budget:
        yield (
            "used",
            ", ".join(
                f"{name.replace('_', ' ')} {views.amount(used)}"
                + (f" of {views.amount(budget.limits[name])}" if name in budget.limits else "")
                for name, used in budget.used.items()
                if name in budget.limits or (used and name in ("tokens", "cost"))
            ),
        )
    yield "revision", snapshot.revision
    yield "version", str(snapshot.version)
    yield "commands", ", ".join(snapshot.commands)


class _Timeline:
    def __init__(self, snapshot: Snapshot, events: list[EventView]) -> None:
        self._snapshot = snapshot
        self._events = events
        self._effects = {effect.id: effect for effect in snapshot.effects}
        self._receipts = {receipt.command_id: receipt for receipt in snapshot.receipts}
        self._last_ending = {event.subject_id: event.seq for event in events if event.type in _ENDINGS}

    def lines(self) -> Iterator[Text]:
        if inherited := [each for each in self._snapshot.effects if each.execution_id != self._snapshot.id]:
            yield text(("Inherited", "bold"))
            yield from (text(" " * 12, views.effect_line(effect)) for effect in inherited)
        today = time.localtime(self._snapshot.created_at)[:3]
        for event, following in zip(self._events, [*self._events[1:], None], strict=True):
            ends_next = following and following.subject_id == event.subject_id and following.type in _ENDINGS
            routine = event.type == "effect_dispatched" and event.data["dispatch"] == 1 and "grant" not in event.data
            if (routine and ends_next) or not (parts := self._describe(event)):
                continue
            if (moment := time.localtime(event.at))[:3] != today:
                today = moment[:3]
                yield text((time.strftime("%Y-%m-%d", moment), "dim"))
            indent = "  " if event.type in ("attempt_started", "execution_created") else "    "
            head = text((time.strftime("%H:%M:%S", moment), "dim"), indent)
            yield Flowing(head, text(*parts))

    def _describe(self, event: EventView) -> list[Part]:
        data = event.data
        if event.subject_id in self._effects:
            return self._about_effect(event)
        match event.type:
            case "execution_created":
                return [("Created", "bold")]
            case "execution_branched":
                return [f"{data['kind']} of {event.subject_id} at checkpoint {data['checkpoint']}"]
            case "attempt_started":
                purpose = ", only to check unknown writes" if data["inspecting"] else ""
                return [(f"Attempt {data['generation']}", "bold"), (f" ({data['cause']}{purpose})", "dim")]
            case "system_interrupted":
                return [(f"! interrupted: {_INTERRUPTIONS.get(data['reason'], data['reason'])}", "bold red")]
            case "status_changed" if data["status"] not in ("running", "queued", "recovering"):
                return ["■ ", views.status(data["status"], data["reason"])]
            case "conversation_tainted":
                return [(f"! tainted by untrusted content from {data['name']}", "yellow")]
            case "process_started":
                walls = (
                    "no sandbox" if data["sandbox"] == "none" else data["sandbox"] + " with network" * data["network"]
                )
                return [
                    f"$ process {event.subject_id} started",
                    (f" ({data['kind']}, {walls}, on {data['host']})", "dim"),
                ]
            case "process_exited":
                how = f"exit code {data['exit_code']}" if data["reason"] == "finished" else data["reason"]
                return [f"$ process {event.subject_id} ended ({how.replace('_', ' ')})"]
            case "wait_settled" if "grant" in data:
                return [f"{data['kind']} closed, since the grant {data['grant']} covers it"]
            case "wait_settled" if data["kind"] in FOR_PEOPLE and data["state"] in ("expired", "closed"):
                return [f"{data['kind']} {data['state']} with no answer"]
            case "command_accepted" if data["kind"] != "resolve":
                if (receipt := self._receipts[data["command"]]).source == "recovery":
                    return []
                said = [literal(value, 100) for value in receipt.payload.values() if value not in (None, False)]
                if receipt.kind == "approve":
                    said = [f"{name}={literal(value, 100)}" for name, value in receipt.payload.items()]
                state = receipt.state + (f": {receipt.code}" if receipt.code else "")
                words = " ".join([receipt.kind, *said])
                return [("» ", "magenta"), words, (f" by {receipt.principal} ({state})", "dim")]
        return []

    def _about_effect(self, event: EventView) -> list[Part]:
        effect, data = self._effects[event.subject_id or ""], event.data
        as_asked = event.type == "effect_planned" and effect.asked_arguments
        title = views.call(effect.name, effect.asked_arguments) if as_asked else views.effect_title(effect)
        subject = text(views.short_id(effect.id), title)
        state = event.type.removeprefix("effect_")
        if event.type in _ENDINGS and event.seq == self._last_ending[effect.id] and state == effect.state:
            return [views.effect_line(effect)]
        if state in views.MARKS:
            detail = data.get("reason") or (f"dispatch {data['dispatch']}" if data.get("dispatch", 1) > 1 else "")
            words = state.replace("_", " ") + (f" ({shorten(detail, 60)})" if detail else "")
            words += f" under the grant {data['grant']}" if "grant" in data else ""
            return [views.MARKS[state], " ", subject, " ", (words, views.MARKS[state][1])]
        match event.type:
            case "effect_resolved":
                return [("» ", "magenta"), subject, f" resolved as {data['verdict']} by {data['principal']}"]
            case "effect_edited":
                return [("» ", "magenta"), subject, f" is how {data['principal']} edited it"]
            case "effect_allowed" if "grant" in data:
                return ["  ", subject, f" started under the grant {data['grant']}"]
            case "conversation_tainted":
                return [("! ", "yellow"), subject, (" is untrusted, and taints the conversation", "yellow")]
            case "effect_checked":
                return ["  ", subject, f" checked: {data['verdict'].replace('_', ' ')}"]
            case "late_outcome" if data["state"] != "dead":
                return ["  ", subject, f" {data['state']} after it was given up"]
        return []
