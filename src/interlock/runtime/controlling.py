"""The part of a handle that commands its execution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

from ..engine.orders import Receipt

Code = Literal["keep", "latest"]


class Guards(TypedDict, total=False):
    command_id: str | None
    """Sending the same id again returns the first receipt."""
    expected_version: int | None
    """Refuses the command if the snapshot that it was based on is stale."""


class Controlling(ABC):
    """Each command returns a receipt, or raises `CommandRejected` and changes nothing."""

    def pause(self, **guards: Unpack[Guards]) -> Receipt:
        """Stops before the next effect. Running calls finish first."""
        return self._command("pause", guards)

    def resume(self, **guards: Unpack[Guards]) -> Receipt:
        """The `continue` command."""
        return self._command("continue", guards)

    def step(self, **guards: Unpack[Guards]) -> Receipt:
        """Performs one effect, and pauses again."""
        return self._command("step", guards)

    def cancel(self, *, stop_processes: bool = False, **guards: Unpack[Guards]) -> Receipt:
        """Ends the execution and its descendants. It undoes nothing.

        Their background processes go on, and the receipt lists them, unless `stop_processes` ends them too.
        """
        return self._command("cancel", guards, **({"stop_processes": True} if stop_processes else {}))

    def steer(self, text: str, **guards: Unpack[Guards]) -> Receipt:
        return self._command("steer", guards, text=text)

    def signal(self, name: str, value: Any = None, **guards: Unpack[Guards]) -> Receipt:
        return self._command("signal", guards, name=name, value=value)

    def use_code(self, mode: Code, **guards: Unpack[Guards]) -> Receipt:
        """Chooses between the code that the execution started with and today's."""
        return self._command("code", guards, mode=mode)

    def set_budget(self, limits: dict[str, float | None], **guards: Unpack[Guards]) -> Receipt:
        """Changes limits of the whole tree. None lifts one."""
        return self._command("budget", guards, **limits)

    def move(self, **guards: Unpack[Guards]) -> Receipt:
        """Takes it from Temporal, for good, and gives it to the local workers."""
        return self._command("move", guards)

    def fork(
        self,
        *,
        before: str | None = None,
        checkpoint: int | None = None,
        acknowledge: bool | Sequence[str] = False,
        code: Code | None = None,
        **guards: Unpack[Guards],
    ) -> Receipt:
        """A new execution from before an effect, from a checkpoint, or from where this one stands.

        `acknowledge` is True, or the ids of the writes that may happen again.
        """
        return self._command("fork", guards, before=before, checkpoint=checkpoint, acknowledge=acknowledge, code=code)

    def retry(
        self, *, acknowledge: bool | Sequence[str] = False, code: Code | None = None, **guards: Unpack[Guards]
    ) -> Receipt:
        """A new execution from just before the failure, with the same idempotency keys."""
        return self._command("retry", guards, acknowledge=acknowledge, code=code)

    @abstractmethod
    def _command(self, kind: str, guards: Guards, /, **payload: Any) -> Receipt: ...
