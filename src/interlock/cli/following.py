"""Staying with one execution until it ends or needs someone who is not here."""

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any

from rich.text import Text

from ..core.records import FOR_PEOPLE
from ..evidence.snapshots import Snapshot
from ..evidence.waits import WaitView
from ..runtime.resting import Rest
from . import views
from .dialog import Dialog, OnCommand
from .invocation import Backend, Invocation
from .keyboard import Keyboard
from .progress import Progress
from .screen import prose, text
from .stopping import Outage, Stop

_TICK_SECONDS = 0.05


class Follower:
    def __init__(self, cli: Invocation, runtime: Backend, progress: Progress, keyboard: Keyboard | None = None) -> None:
        self._progress = progress
        self.execution_id = progress.execution_id
        self._cli = cli
        self._runtime = runtime
        self._keyboard = keyboard or (Keyboard() if cli.interactive else None)
        self._left: set[str] = set()
        self._announced: set[str] = set()
        self._status = ""

    def follow(
        self, stop: Stop, on_line: Callable[[str], None] | None = None, on_command: OnCommand | None = None
    ) -> None:
        """`on_line` gets what is typed while no question is being asked, and `on_command` what is typed at one."""
        try:
            while (wait := self._watch(stop, on_line)) and self._keyboard:
                if not Dialog(self._cli, self._runtime, self._keyboard, stop, wait, on_command).hold():
                    self._left.add(wait.id)
        finally:
            self._progress.finish()

    def result_lines(self, result: Any) -> list[Text]:
        """Nothing for a reply that the reader of stdout has just seen streamed."""
        if result is None or (self._cli.has_one_screen and self._progress.has_streamed(result)):
            return []
        return [prose(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, indent=2))]

    def _watch(self, stop: Stop, on_line: Callable[[str], None] | None) -> WaitView | None:
        """Shows progress until there is something to ask, or nothing more to wait for."""
        keyboard = self._keyboard if on_line else None
        with contextlib.ExitStack() as stack:
            if self._cli.err.console.is_interactive and not self._cli.json:
                stack.enter_context(self._progress.shown())
            if keyboard:
                stack.enter_context(keyboard.unechoed())
            outage, rest, is_first = Outage(self._cli.err), Rest(), True
            while not stop.requested:
                stop.check_worker()
                if rest.is_over and (stop.has_news() or is_first):
                    with outage.endured(), rest.measured():
                        if (found := self._look(keyboard)) is not False:
                            return None if found is True else found
                        is_first = False
                else:
                    self._show(keyboard, look=False)
                if keyboard and on_line:
                    if (line := keyboard.poll(_TICK_SECONDS)) is not None:
                        on_line(line)
                else:
                    time.sleep(_TICK_SECONDS)
        return None

    def _look(self, steering: Keyboard | None) -> WaitView | bool:
        """The wait to ask about, or else whether there is nothing more to wait for."""
        state = self._runtime.handle(self.execution_id).snapshot(brief=True)
        self._status = state.status + (f" ({state.reason})" if state.reason else "")
        self._show(steering, look=True)
        if state.ended:
            return True
        waits = blocker(self._runtime, state).waits
        asked = [wait for wait in waits if wait.kind in FOR_PEOPLE and not wait.automatic]
        if self._keyboard and (fresh := [wait for wait in asked if wait.id not in self._left and wait.commands]):
            return fresh[0]
        dies_with_us = not self._cli.server and any(wait.live for wait in asked)
        if state.needs_person and not dies_with_us:
            return True
        self._announce(waits)
        return False

    def _show(self, steering: Keyboard | None, *, look: bool) -> None:
        if not self._cli.json:
            footer = text(("steer> ", "dim"), steering.draft) if steering else None
            self._progress.update(self._status, footer, look=look)

    def _announce(self, waits: list[WaitView]) -> None:
        """Says once why it is still here, where that could be for long."""
        for wait in waits:
            slow = wait.kind in ("signal", "process") or (wait.due_at is not None and wait.due_at > time.time() + 2)
            if wait.id not in self._announced and (wait.live or slow):
                self._announced.add(wait.id)
                self._cli.err.lines(views.wait_lines(wait, self._cli.advice))


def blocker(runtime: Backend, state: Snapshot) -> Snapshot:
    """The execution itself or, if it is queued in a conversation, the turn that holds it up."""
    if state.reason == "behind":
        while state.follows_id and (state.reason == "behind" or state.ended):
            state = runtime.handle(state.follows_id).snapshot(brief=True)
    return state
