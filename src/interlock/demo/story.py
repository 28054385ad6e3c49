"""Starts the processes, kills one, and tells what the journal and the ledger then show."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from .. import Handle, InterlockError, Runtime, Snapshot
from . import shop

T = TypeVar("T")

REQUEST = "My teapot arrived in pieces. Please refund order A-1042."
_POLL_SECONDS = 0.02


class DemoError(InterlockError):
    """The demo cannot go on."""

    code = "demo"


class Narrator(Protocol):
    def act(self, title: str) -> None: ...
    def say(self, who: str, what: str, style: str = "") -> None: ...
    def effect(self, who: str, effect: Any) -> None: ...
    def decide(self, runtime: Runtime, wait: Any) -> None:
        """Approves or rejects the call."""


@dataclass
class Outcome:
    model: str
    execution: Snapshot
    ledger: list[dict[str, Any]]
    processes: dict[str, int]
    """The id of each process that was started."""
    killed: int | None
    """The exit status of the worker that was killed."""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="interlock-demo-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def told(narrator: Narrator, folder: Path, model: str | None, db: str | None) -> Iterator[tuple[Outcome, str]]:
    """The outcome, and the address of the shop, which stays open for the length of the block."""
    with contextlib.ExitStack() as stack:
        store = db if db and "://" in db else Path(db or folder / "demo.db").expanduser().absolute()
        runtime = stack.enter_context(Runtime(store, worker=False, token=False, source="demo"))
        story = _Story(narrator, stack, runtime, folder, model)
        yield story.tell(), story.shop_url


class _Story:
    _handle: Handle[Any]
    shop_url: str

    def __init__(
        self, narrator: Narrator, stack: contextlib.ExitStack, runtime: Runtime, folder: Path, model: str | None
    ) -> None:
        self._narrator = narrator
        self._stack = stack
        self._runtime = runtime
        self._folder = folder
        self._model = model
        self._case = f"demo-{secrets.token_hex(4)}"
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("INTERLOCK_")}
        self._environment |= {"DEMO_MODEL": model or "", "INTERLOCK_DB": runtime.settings.db}
        self._processes: dict[str, subprocess.Popen[str]] = {}
        self._killed: int | None = None
        self._told = 0

    def tell(self) -> Outcome:
        self._open()
        self._narrate_until(lambda: bool(shop.read_ledger(self._folder)))
        if ledger := shop.read_ledger(self._folder):
            self._crash(ledger[0])
            self._narrator.act("A new worker takes over")
            self._start_worker("worker 2")
            self._narrate_until(lambda: False)
        (self._folder / shop.HOLD).unlink()
        for name, process in self._processes.items():
            if name != "shop":
                process.communicate()
        pids = {name: process.pid for name, process in self._processes.items()}
        return Outcome(
            self._model or "scripted", self._handle.snapshot(), shop.read_ledger(self._folder), pids, self._killed
        )

    def _open(self) -> None:
        self._narrator.act("A customer asks for a refund")
        (self._folder / shop.HOLD).touch()
        process = self._start("shop", shop.__file__)
        assert process.stdout is not None
        self.shop_url = self._environment["DEMO_SHOP"] = process.stdout.readline().strip()
        self._narrator.say("shop", f"Process {process.pid}. It keeps its own ledger, and pays whenever asked.", "dim")
        self._start_worker("worker 1")
        self._narrator.say("customer", REQUEST)
        started = self._wait_for(lambda: self._runtime.executions(conversation=self._case))
        self._handle = self._runtime.handle(started[0].id)

    def _crash(self, paid: dict[str, Any]) -> None:
        self._narrator.act("The worker is killed at the worst moment")
        self._narrator.say("shop", f"Paid {dollars(paid['cents'])}. Its reply has not reached the worker yet.")
        worker = self._processes["worker 1"]
        worker.kill()
        self._killed = worker.wait()
        self._narrator.say("worker 1", f"kill -9 {worker.pid}: dead by SIGKILL, with no chance to save.", "bold red")
        for effect in self._handle.snapshot().effects:
            if effect.state == "dispatched":
                self._narrator.say("journal", f"{effect.name} was sent, and has no outcome. A retry would pay twice.")

    def _narrate_until(self, done: Callable[[], bool]) -> None:
        """Tells what happens, and has approvals decided, until `done` holds or the execution ends."""

        def advance() -> bool:
            events = self._handle.events(self._told)
            state = self._handle.snapshot()
            for event in events:
                self._narrate(event, state)
                self._told = event.seq
            if self._handle.events(self._told):
                return False
            if state.ended or done():
                return True
            if state.needs_person:
                if not (approvals := [wait for wait in state.waits if wait.kind == "approval"]):
                    why = (state.explanation or "").rpartition("\n")[0] or state.explanation
                    raise DemoError(f"The agent is {state.status}. {why}\nWithout --model, the demo needs no key.")
                self._narrator.act(f"The {approvals[0].name} waits for approval")
                self._narrator.decide(self._runtime, approvals[0])
            return False

        self._wait_for(advance)

    def _narrate(self, event: Any, state: Snapshot) -> None:
        say = self._narrator.say
        effect = next((each for each in state.effects if each.id == event.subject_id), None)
        if event.type == "system_interrupted":
            say("interlock", "Worker 1 is gone. Its execution is taken over.")
        elif effect is None:
            return
        elif event.type == "effect_unknown":
            say("interlock", f"The outcome of {effect.name} is unknown, so it is not sent again.", "bold yellow")
        elif event.type == "effect_resolved":
            say("interlock", f"Its {event.data['principal']} checks the shop, and finds it {event.data['verdict']}.")
        elif event.type == "effect_succeeded" and effect.kind == "model":
            for message in self._runtime.conversation(self._case).messages():
                if message.effect_id == effect.id and message.text.strip():
                    say("agent", message.text.strip())
        elif event.type in ("effect_succeeded", "effect_failed", "effect_not_started") and effect.kind != "model":
            self._narrator.effect("tool", effect)

    def _wait_for(self, condition: Callable[[], T]) -> T:
        while not (value := condition()):
            for name, process in self._processes.items():
                if process.poll() is not None and not (name == "worker 1" and self._killed is not None):
                    last_words = (self._folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                    raise DemoError(f"The demo's {name} ended early ({process.returncode}). {last_words}".strip())
            time.sleep(_POLL_SECONDS)
        return value

    def _start_worker(self, name: str) -> None:
        process = self._start(name, "-m", f"{__package__}.worker", self._case, REQUEST)
        self._narrator.say(name, f"Process {process.pid}. It runs the support agent.", "dim")

    def _start(self, name: str, *arguments: str) -> "subprocess.Popen[str]":
        self._processes[name] = self._stack.enter_context(_process(name, arguments, self._folder, self._environment))
        return self._processes[name]


@contextlib.contextmanager
def _process(
    name: str, arguments: tuple[str, ...], folder: Path, environment: dict[str, str]
) -> Iterator["subprocess.Popen[str]"]:
    """Its stdin is a lifeline: it closes however this process ends."""
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def dollars(cents: int) -> str:
    return f"${cents / 100:.2f}"
