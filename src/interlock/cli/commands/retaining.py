"""Commands that erase, prune, back up and restore."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from rich.text import Text
from typer import Argument, Option

from ...core.errors import CommandRejected
from ...core.retention import moment
from ...core.text import counted
from ...evidence.snapshots import Snapshot
from ..invocation import Backend, Exit, Invocation
from ..screen import flowed, table, text
from ..times import parse_length

if TYPE_CHECKING:
    from ...engine.retention.pruning import Pruning
    from ...runtime.retention import Erasing, Restoration

_LISTED = 10


def erase(
    cli: Invocation,
    conversations: Annotated[list[str], Argument(metavar="CONVERSATION...", help="Whole ids of conversations.")],
    yes: Annotated[bool, Option("--yes", help="Erase it. This cannot be undone.")] = False,
) -> None:
    """Erase a conversation's prompts, replies, arguments, results and errors. Its events stay, and still verify."""
    with cli.runtime() as runtime:
        done = runtime.retention.erase(*conversations, preview=not yes)
    if done.preview:
        again = shlex.join(["interlock", "erase", *conversations, "--yes"])
        lines = [f"Nothing was erased. `{again}` erases this for good:", *(f"  {each}" for each in _contents(done))]
        raise CommandRejected("not_confirmed", "\n".join(lines))
    cli.report(done, lambda: [*(text(f"Erased {each}") for each in _contents(done)), flowed(done.remains or "", "dim")])


def _contents(done: "Erasing") -> list[str]:
    return [
        f"{each.conversation_id}: {counted(each.values, 'value')} ({decimal(each.size_bytes)}) "
        f"of {counted(each.executions, 'execution')}."
        for each in done.conversations
    ]


def prune(
    cli: Invocation,
    older_than: Annotated[str, Option(metavar="AGE", help="Such as 30d, 12h or 8w.")],
    yes: Annotated[bool, Option("--yes", help="Remove it. Without this, only show what would go.")] = False,
    compact: Annotated[
        bool, Option(help="Rewrite a SQLite file that is left a quarter empty. Writers wait meanwhile.")
    ] = True,
) -> None:
    """Remove executions that ended long ago and that nothing needs. Without --yes, only preview that."""
    seconds = parse_length(older_than, "--older-than")
    with cli.runtime() as runtime, cli.err.live() as live:
        done = runtime.retention.prune(
            seconds,
            preview=not yes,
            compact=compact,
            on_progress=lambda count: live.update(text((f"{counted(count, 'execution')} so far", "dim")), refresh=True),
        )
    cli.report(done, lambda: _pruning_lines(cli, done, older_than))


def _pruning_lines(cli: Invocation, done: "Pruning", older_than: str) -> Iterator[Text]:
    yield text(
        ("Would prune" if done.preview else "Pruned", "bold"),
        f" {counted(done.executions, 'execution')} with {counted(done.events, 'event')}, "
        f"{counted(done.documents, 'unused document')} and {counted(done.leases, 'old lease')}.",
    )
    yield from table([[program, f"{count:,}"] for program, count in done.by_program.items()], indent="  ")
    if done.kept:
        reasons = ", ".join(f"{reason.replace('_', ' ')} {count:,}" for reason, count in done.kept.items())
        yield text(("Old enough, but kept", "bold"), f": {reasons}.")
        yield from (text("  ", cli.advice.within(hold.explanation)) for hold in done.holds[:_LISTED])
    if done.freed_bytes:
        yield text(f"The store shrank by {decimal(done.freed_bytes)}.")
    if done.preview and (done.executions or done.documents or done.leases):
        again = cli.advice.command("prune", "--older-than", older_than, "--yes")
        yield text(f"Nothing was removed. `{again}` goes ahead.")


def backup(
    cli: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="A new file.")],
    with_key: Annotated[
        bool, Option("--with-key", help="Include the store's key. Whoever has the file can then forge evidence.")
    ] = False,
) -> None:
    """Save the whole store to one file, while workers go on. It restores into SQLite or PostgreSQL."""
    with cli.runtime() as runtime:
        done = runtime.retention.backup(file, with_key=with_key)
    key_file = done.key_file or "the server's key file"
    about_key = (
        "It holds all content and the store's key. Whoever has it can read the one and sign with the other."
        if done.includes_key
        else f"It holds all content, but not the key. Restoring needs {key_file}: keep a copy of that elsewhere."
    )
    saved = f"Saved {counted(done.executions, 'execution')} to {done.path} ({decimal(done.size_bytes)})."
    cli.report(done, lambda: [text(saved), text((about_key, "yellow"))])


def restore(
    cli: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="What `interlock backup` wrote.")],
    key: Annotated[Path | None, Option(metavar="FILE", help="A copy of the key file of the backed-up store.")] = None,
    replace: Annotated[bool, Option("--replace", help="Set the present store aside, under another name.")] = False,
) -> None:
    """Make a store of a backup. Every unfinished execution is paused, since it may have gone on after the backup."""
    from ...runtime import retention

    done = retention.restore(file, cli.named_db, key=key, replace=replace, source="cli")
    cli.report(done, lambda: _restoration_lines(cli, done))


def restored(
    cli: Invocation, yes: Annotated[bool, Option("--yes", help="Pause them. Each must then be continued.")] = False
) -> None:
    """Pause every unfinished execution of a store that was restored by other means. Run it before any worker."""
    with cli.runtime() as runtime:
        if not yes:
            raise CommandRejected(
                "not_confirmed",
                "Nothing was paused. If this store was put back from a copy, a dump or a standby, "
                "`interlock restored --yes` pauses all of its unfinished executions.",
            )
        done = runtime.retention.pause_restored()
    cli.report(done, lambda: _restoration_lines(cli, done))


def continue_restored(cli: Invocation, *, confirmed: bool) -> Exit:
    """It undoes the restore's pause and no other, so what needed a person before that still does."""
    with cli.runtime() as runtime:
        found = list(_paused_by_restore(runtime))[::-1]
        held = {each.id: None for each in found if _was_held_before(runtime, each.id)}
        chosen = [each for each in found if each.id not in held]
        if chosen and not confirmed:
            raise CommandRejected(
                "not_confirmed",
                f"Nothing was resumed. Each of {counted(len(chosen), 'execution')} would repeat any write that it made "
                "after the backup, so cancel those that made one. `interlock continue --restored --yes` goes ahead.",
            )
        receipts = [runtime.handle(each.id).resume() for each in chosen]

    def lines() -> Iterator[Text]:
        yield text(f"Resumed {counted(len(receipts), 'execution')}.")
        if held:
            yield text(f"These were paused before the backup too, and stay so: {', '.join(held)}.")

    cli.report(receipts, lines)
    return Exit.OK


def _paused_by_restore(runtime: Backend) -> Iterator[Snapshot]:
    page = runtime.executions(status="paused")
    while True:
        yield from (each for each in page if each.reason == "restored")
        if page.next is None:
            return
        page = runtime.executions(status="paused", cursor=page.next)


def _was_held_before(runtime: Backend, execution_id: str) -> bool:
    """Whether it was paused for a person, or about to be, when the restore paused it."""
    held = False
    for event in runtime.handle(execution_id).events():
        if event.type == "command_accepted" and event.data["kind"] in ("pause", "step", "continue"):
            held = event.data["kind"] != "continue"
        elif event.type == "status_changed" and event.data["status"] == "paused":
            held = held or event.data["reason"] not in ("restored", "shutdown", "interrupted")
    return held


def _restoration_lines(cli: Invocation, done: "Restoration") -> Iterator[Text]:
    if done.taken_at:
        yield text(f"Restored {done.store} to its state at {moment(done.taken_at)}. Its key is in {done.key_file}.")
    if done.replaced:
        yield text(f"The store that was there is kept as {done.replaced}, with all of its content.")
    yield text((f"Paused {counted(len(done.paused), 'unfinished execution')}.", "bold"))
    if done.paused:
        yield text(
            cli.advice.within(
                "  Each may have made writes that the store has forgotten. `interlock ls --status paused` lists "
                "them, and `interlock show ID` says what to do. `interlock continue --restored` then resumes the rest."
            )
        )
    yield from (flowed(warning, "yellow") for warning in done.warnings)
