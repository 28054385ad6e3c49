"""What starts work unasked, and what tells people of waits."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from rich.text import Text
from typer import Argument

from ...runtime.triggers import ChannelView, TriggerView
from ...triggers.timing import LATE_SECONDS
from .. import views
from ..invocation import Invocation
from ..screen import Part, table, text
from .options import Group

Name = Annotated[str, Argument(metavar="NAME")]


def list_triggers(cli: Invocation) -> None:
    """List schedules, webhooks and chats."""
    found = list[TriggerView]()
    if cli.has_store:
        with cli.runtime() as runtime:
            found = runtime.triggers.all()
    cli.report(
        found, lambda: _table(found) if found else [text("No triggers. A worker adds those of its application.")]
    )


def pause(cli: Invocation, name: Name) -> None:
    """Let a trigger start nothing more."""
    with cli.runtime() as runtime:
        changed = runtime.triggers.pause(name)
    cli.report(changed, lambda: _table([changed]))


def resume(cli: Invocation, name: Name) -> None:
    """Let it go on. A schedule does not make up for the pause."""
    with cli.runtime() as runtime:
        changed = runtime.triggers.resume(name)
    cli.report(changed, lambda: _table([changed]))


def run_trigger(cli: Invocation, name: Name) -> None:
    """Have a worker start a schedule now, besides its usual times."""
    with cli.runtime() as runtime:
        changed = runtime.triggers.run(name)
    cli.report(changed, lambda: [text(f"{name} is due now. A worker with its application starts {changed.program}.")])


def remove_trigger(cli: Invocation, name: Name) -> None:
    """Forget a trigger that is gone from the code."""
    with cli.runtime() as runtime:
        runtime.triggers.remove(name)
    cli.report({"removed": name}, lambda: [text(f"Removed {name}. A worker that starts with it adds it again.")])


def _table(found: Sequence[TriggerView]) -> list[Text]:
    rows: list[list[Part]] = [
        [
            each.name,
            f"{each.timing.cron} ({each.timing.zone})" if each.timing else each.kind,
            each.program,
            _standing(each),
            f"{each.fired:,}" + f", {each.skipped:,} skipped" * bool(each.skipped),
            views.ago(each.last_at) if each.last_at else "",
        ]
        for each in found
    ]
    return table(rows, ["NAME", "WHEN", "PROGRAM", "STATE", "STARTS", "LAST"])


def _standing(it: TriggerView) -> Part:
    if it.paused:
        return ("paused" + " by a restore" * (it.paused == "restored"), "yellow")
    if it.problem:
        return (f"failed with {it.problem}", "red")
    if it.reply_problem:
        return (f"a reply is held up: {it.reply_problem}", "yellow")
    if not (it.timing and it.next_at):
        return "active"
    moment = f"{datetime.fromtimestamp(it.next_at, ZoneInfo(it.timing.zone)):%Y-%m-%d %H:%M}"
    return (f"due since {moment}", "yellow") if it.next_at < time.time() - LATE_SECONDS else f"next {moment}"


def list_channels(cli: Invocation) -> None:
    """List where notices go, and how many have yet to arrive."""
    found = list[ChannelView]()
    if cli.has_store:
        with cli.runtime() as runtime:
            found = runtime.channels.all()
    rows: list[list[Part]] = [
        [each.name, each.service, ", ".join(each.kinds) or "off", str(each.pending), (each.problem or "", "red")]
        for each in found
    ]
    header, none = (
        ["NAME", "SERVICE", "KINDS", "PENDING", "PROBLEM"],
        "No channels. A worker adds its [notify.NAME] tables.",
    )
    cli.report(found, lambda: table(rows, header) if rows else [text(none)])


def remove_channel(cli: Invocation, name: Name) -> None:
    """Drop a channel's notices, and end all links that it has sent."""
    with cli.runtime() as runtime:
        runtime.channels.remove(name)
    cli.report({"removed": name}, lambda: [text(f"Removed {name}. A worker that starts with it adds it again.")])


TRIGGERS = Group(
    "triggers",
    "List and pause triggers, or run a schedule now.",
    {"list": list_triggers, "run": run_trigger, "pause": pause, "resume": resume, "remove": remove_trigger},
    list_triggers,
)
CHANNELS = Group(
    "channels", "See where notices of waits go.", {"list": list_channels, "remove": remove_channel}, list_channels
)
