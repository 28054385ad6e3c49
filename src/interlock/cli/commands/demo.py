"""The demo at a terminal."""

import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Option

from ...core.errors import UsageError
from ...evidence.effects import EffectView
from ...evidence.waits import WaitView
from ...runtime import Runtime
from .. import views
from ..invocation import Exit, Invocation
from ..keyboard import Keyboard
from ..screen import Flowing, Part, prose, table, text
from .serving import run_server

if TYPE_CHECKING:
    from ...demo.story import Outcome

_VOICES = {"customer": "blue", "agent": "magenta", "tool": "magenta", "shop": "green", "interlock": "cyan"}
_HOST = "127.0.0.1"
_MARGIN = 13
_READING_SECONDS = 0.3


def demo(
    cli: Invocation,
    model: Annotated[str | None, Option(metavar="NAME", help="A real model, such as openai:gpt-6.1-sol.")] = None,
    console: Annotated[bool, Option("--console", help="Then open the console, with three things to settle.")] = False,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="The console's. By default, any free one.")
    ] = None,
) -> Exit:
    """See an agent killed in the middle of a refund finish, and refund once. It needs no key."""
    from ...demo import story

    if port is not None and not console:
        raise UsageError("--port is the console's. Add --console.")
    if console and (model or cli.named_db):
        raise UsageError("--console uses the scripted model and a store of its own. Leave out --model and --db.")
    for number in (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else (signal.SIGTERM,):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # So that it clears up.
    narrator = _Narrator(cli)
    if console:
        return _in_the_console(cli, narrator, port or 0)
    narrator.introduce(model)
    with story.scratch_folder() as folder, story.told(narrator, folder, model, cli.named_db) as (outcome, _):
        as_promised = outcome.execution.status == "completed" and len(outcome.ledger) == narrator.approved
    narrator.act("The shop's ledger")
    cli.report(outcome, lambda: [*_ending(outcome, narrator.approved), *_next_steps(cli, outcome)])
    return Exit.OK if as_promised and narrator.asked else Exit.FAILED


def _in_the_console(cli: Invocation, narrator: "_Narrator", port: int) -> Exit:
    from ...demo import scenes, story
    from ...server.serving import listen

    listen(_HOST, port).listener.close()  # A port that is taken is refused before the story, not after it.
    narrator.introduce(None)
    with story.scratch_folder() as folder, contextlib.chdir(folder):
        scenes.set_stage()
        with story.told(narrator, folder, None, scenes.STORE) as (outcome, shop_url):
            narrator.act("The shop's ledger")
            cli.out.lines(_ending(outcome, narrator.approved))
            narrator.act("The rest of the shop's day")
            programs = scenes.play(shop_url, *_signed_plugin(scenes.PLUGIN, folder))
            for line in scenes.LEFT_TO_SETTLE:
                narrator.say("for you", line)
            narrator.say("shop", f"Its own ledger shows what really happened: {shop_url}/ledger", "dim")
            cli.out.line()

            def announced(link: str | None) -> None:
                if link and cli.interactive and cli.out.console.is_terminal:
                    _open_browser(link)

            run_server(cli, programs, _HOST, port, announced=announced)
    cli.err.line(("The demo's store and shop are gone.", "dim"))
    return Exit.OK


def _signed_plugin(source: Path, folder: Path) -> tuple[Path, str]:
    """The package, and its publisher's public key."""
    from ...plugins.publishing import publish
    from ...plugins.signing import make_key

    public_key = make_key(key := folder / "publisher.key")
    publish(source, key, package := folder / "stockroom.plugin")
    return package, public_key


def _open_browser(link: str) -> None:
    """Not one that would take over this terminal. Opening may block, so it has a thread of its own."""
    import webbrowser

    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


def _ending(outcome: "Outcome", approved: int) -> Iterator[Text]:
    from ...demo.story import dollars

    execution, paid = outcome.execution, len(outcome.ledger)
    rows = [[each["receipt"], each["order_id"], dollars(each["cents"])] for each in outcome.ledger]
    yield from table(rows, ["RECEIPT", "ORDER", "REFUNDED"], indent="  ") if rows else [text("  It is empty.")]
    yield text()
    if execution.error:
        yield text(("The agent failed. ", "bold red"), execution.error)
    elif outcome.killed is None:
        yield text("No refund was approved, so none was made, and there was no crash to show.")
    else:
        count = "1 refund" if paid == 1 else f"{paid} refunds"
        style = "bold green" if paid == approved else "bold red"
        yield text((f"{approved} approved, 1 crash, {count}.", style), " The agent finished its work.")


def _next_steps(cli: Invocation, outcome: "Outcome") -> Iterator[Text]:
    if cli.named_db:
        yield text(("See the journal: ", "dim"), (cli.advice.command("show", outcome.execution.id), "cyan"))
    else:
        yield text(("To keep the journal and look through it: ", "dim"), ("interlock demo --db demo.db", "cyan"))
    yield text(("To see it in the console: ", "dim"), ("interlock demo --console", "cyan"))


class _Narrator:
    def __init__(self, cli: Invocation) -> None:
        self.asked = self.approved = 0
        self._cli = cli
        self._console = cli.out.console
        self._spoke_at = 0.0
        self._numbers = itertools.count(1)
        self._console.quiet = cli.json

    def introduce(self, model: str | None) -> None:
        self._cli.out.line(("Interlock: an agent is killed in the middle of a refund", "bold"))
        about = f"The model is {model}." if model else "The model is scripted; --model NAME uses a real one."
        self._cli.out.line((about, "dim"))
        self._cli.out.line(("The shop, the workers and the kill are real.", "dim"))

    def act(self, title: str) -> None:
        self._let_read(2)
        self._cli.out.lines([text(), text((f"{next(self._numbers)}. {title}", "bold"))])

    def say(self, who: str, what: str, style: str = "") -> None:
        self._speak(who, prose(what, style))

    def effect(self, who: str, effect: EffectView) -> None:
        self._speak(who, views.effect_line(effect, with_id=False))

    def decide(self, runtime: Runtime, wait: WaitView) -> None:
        self.asked += 1
        self._speak("interlock", text(views.call(wait.name or "", wait.arguments, sys.maxsize), " has not run."))
        self.say("", " ".join(wait.notes), "dim")
        if self._cli.interactive and self._console.is_terminal:
            allowed = self._ask()
        else:
            allowed = not self.approved
            self.say("demo", f"Nobody can be asked here, so the demo {'approves' if allowed else 'refuses'} it.")
        self.approved += allowed
        runtime.approve(wait.id) if allowed else runtime.reject(wait.id)

    def _ask(self) -> bool:
        keyboard = Keyboard()
        with keyboard.afresh():
            while True:
                self._console.print(text(self._voice("you"), ("Approve? [yes/no] ", "bold yellow")), end="")
                try:
                    while (typed := keyboard.poll(1)) is None:
                        pass
                except EOFError:
                    self._console.print()
                    return False
                if typed.strip().lower() in ("y", "yes", "n", "no"):
                    return typed.strip().lower().startswith("y")

    def _speak(self, who: str, what: Text) -> None:
        self._let_read(1)
        self._cli.out.lines([Flowing(text(self._voice(who)), what)])

    def _voice(self, who: str) -> Part:
        return f"  {who}".ljust(_MARGIN), _VOICES.get(who, "dim")

    def _let_read(self, beats: int) -> None:
        if self._console.is_terminal:
            time.sleep(max(0, self._spoke_at + beats * _READING_SECONDS - time.monotonic()))
            self._spoke_at = time.monotonic()
