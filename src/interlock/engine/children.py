"""Child executions: started by one effect, and awaited by one wait."""

import functools
from collections.abc import Callable, Generator
from typing import Any, Generic, ParamSpec, TypeVar

from ..core.contracts import Contract
from ..core.errors import Incompatible, LimitExceeded, Unstorable
from ..core.failures import decode_failure, mark_recorded, rebuild
from ..core.records import Caller, Execution, Wait
from ..core.transitions import TERMINAL
from ..core.values import Codec, codec_for, dump
from ..governance.gate import CallerKind
from ..journal.change import Change
from .births import create
from .calls import Call
from .context import Scope, program_scope
from .operations import Operation
from .programs import Program, as_program
from .scheduler import Logic, Pending, Steps
from .wait_changes import settle_wait
from .wait_path import Waiting, wait_logic
from .workflow_loop import awaited

P = ParamSpec("P")
R = TypeVar("R")


class Child(Generic[R]):
    """A running child. It goes on whether or not its parent waits for it."""

    def __init__(self, execution_id: str, program: Program[..., Any], turn: float) -> None:
        self.id = execution_id
        self._program = program
        self._turn = turn

    def result(self) -> R:
        """Waits durably, and returns the child's result or raises its exception."""
        scope, strand = program_scope("result")
        return self._unwrap(scope.attempt.scheduler.call(strand, self._logic(scope)))

    def __await__(self) -> Generator[Any, None, R]:
        scope, strand = program_scope("result")
        return self._unwrap((yield from awaited(scope, strand, self._logic(scope)).__await__()))

    def _logic(self, scope: Scope) -> Logic:
        attempt = scope.attempt

        def outcome(_: Wait) -> tuple[str, bytes]:
            child = attempt.read(lambda reader: reader.get(Execution, self.id))
            return child.status, attempt.read(lambda reader: reader.content(child.id, child.detail_seq))

        def settle_if_ended(change: Change, wait: Wait) -> None:
            if change.tx.get(Execution, self.id).status in TERMINAL:
                settle_wait(change, wait, "answered")

        waiting = Waiting(scope.next_position(), "child", self.id, outcome, target=self.id, opened=settle_if_ended)
        return wait_logic(attempt, waiting)

    def _unwrap(self, outcome: tuple[str, bytes]) -> R:
        status, body = outcome
        if status != "completed":
            error = rebuild(decode_failure(body))
            mark_recorded(error, int(self._turn) - 1)  # A retry starts a new child.
            raise error
        try:
            result: R = self._program.signature.result.decode(body)
        except Unstorable as problem:
            raise Incompatible("mismatch", f"The result of child {self.id} does not fit its type: {problem}.") from None
        return result


class Delegation(Operation[..., Any]):
    """A call that starts a program as a child. As a capability, it also waits for the result."""

    reveals = False

    def __init__(self, program: Program[..., Any], contract: Contract, classify: Callable[..., Any] | None = None):
        super().__init__(program.fn, contract, program.signature, classify)
        self.program = program

    @property
    def result(self) -> Codec:
        return codec_for(str)

    async def _invoke_async(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        scope, strand = program_scope(self.name)
        return await (await awaited(scope, strand, self.start(scope, self.signature.bind(args, kwargs))))

    def invoke(self, arguments: dict[str, Any], caller: CallerKind = "workflow") -> Any:
        scope, strand = program_scope(self.name)
        return scope.attempt.scheduler.call(strand, self.start(scope, arguments, caller)).result()

    def start(
        self, scope: Scope, arguments: dict[str, Any], caller: CallerKind = "workflow", **placement: Any
    ) -> Logic:
        attempt = scope.attempt
        if attempt.execution.depth >= (limit := attempt.worker.settings.max_tree_depth):
            raise LimitExceeded(
                f"{self.name} was not started: children are already nested {limit} deep (max_tree_depth). "
                "Look for a program that starts itself, or raise the setting."
            )
        input_body = self.signature.encode_input(arguments, attempt.limits)

        def give_birth(change: Change, call: Call) -> bytes:
            parent, tx = change.execution, change.tx
            child = create(
                tx,
                self.program,
                self.signature.encode_input(call.arguments, attempt.limits) if call.edit_seq else input_body,
                Caller(parent.principal, parent.source, parent.tenant),
                conversation_id=parent.conversation_id,
                run_id=parent.run_id,
                root_id=parent.root_id,
                parent_id=parent.id,
                depth=parent.depth + 1,
                key_seed=tx.signer.digest("child", parent.key_seed, call.position),
                budgeted=parent.budgeted,
                **({"priority": parent.priority} | placement),
            )
            attempt.worker.pin(child.execution.id, self.program)
            return dump(child.execution.id)

        return functools.partial(self._as_child, self.logic(scope, arguments, caller, in_journal=give_birth))

    def _as_child(self, logic: Logic, pending: Pending) -> Steps:
        outcome = yield from logic(pending)
        if outcome is None or outcome.error is not None:
            return outcome
        return outcome._replace(value=Child(outcome.value, self.program, outcome.turn))


class Job(Generic[P, R]):
    """A program with the queue and priority in which `spawn` starts it."""

    def __init__(self, program: Program[P, R], *, queue: str = "default", priority: int | None = None) -> None:
        self.program = as_program(program)
        self.placement: dict[str, Any] = {"queue": queue} | ({} if priority is None else {"priority": priority})


def spawning(scope: Scope, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Logic:
    job = target if isinstance(target, Job) else Job(target)
    delegation = Delegation(job.program, Contract(job.program.name, "child", "query"))
    return delegation.start(scope, job.program.signature.bind(args, kwargs), **job.placement)
