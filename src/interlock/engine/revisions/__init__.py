"""Which version of a program an attempt runs."""

from typing import TYPE_CHECKING, Any

from ...core.records import Effect
from ...journal.change import Change, Transaction
from ..calls import Call
from ..programs import Program

if TYPE_CHECKING:
    from ..attempt import Attempt


def record(tx: Transaction, program: Program[..., Any]) -> str | None:
    """Stores the program's revision for a new execution, and returns its id."""
    return None


def loaded_modules(programs: dict[str, Program[..., Any]]) -> list[str]:
    """The modules whose executions a worker takes even if their program is gone."""
    return []


class Code:
    """The code that one attempt runs. Raises `Incompatible` if there is none."""

    def __init__(self, attempt: "Attempt", todays: Program[..., Any] | None) -> None:
        assert todays is not None
        self.program = todays

    def migrates(self, call: Call, effect: Effect) -> bool:
        """Whether a call whose fingerprint differs from the recorded one is the same call all the same."""
        return False

    def convert(self, call: Call, effect: Effect, result: bytes) -> bytes:
        """A recorded result, as this code expects it."""
        return result

    def adopt(self, change: Change) -> None:
        """Called in each transaction that plans or dispatches, once the replay has passed."""
