"""The part of `Runtime` that settles waits and unknown writes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal

from ..core.approvals import Scope
from ..engine.orders import Receipt
from ..engine.wait_path import Duration

_NO_RESULT: Any = object()


class Settling(ABC):
    """Each method returns a receipt, or raises `CommandRejected` and changes nothing."""

    def approve(
        self,
        wait_id: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        comment: str | None = None,
        scope: Scope = "call",
        when: str | None = None,
        expires_in: Duration | None = None,
        command_id: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Allows a call, with the `arguments` that are given changed. An agent is told of those and of the `comment`.

        A wider `scope` makes a grant, which covers later calls too: those for whose `args` the CEL condition `when`
        holds, until it expires.
        """
        said = {
            "arguments": arguments or None,
            "comment": comment or None,
            "scope": None if scope == "call" else scope,
            "when": when,
            "expires_in": expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in,
        }
        payload = {name: value for name, value in said.items() if value is not None}
        return self._command("approve", wait_id, payload, command_id, expected_version)

    def reject(
        self,
        wait_id: str,
        comment: str | None = None,
        *,
        command_id: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Refuses a call, or skips a question."""
        return self._command("reject", wait_id, {"comment": comment} if comment else {}, command_id, expected_version)

    def answer(
        self, wait_id: str, value: Any, *, command_id: str | None = None, expected_version: int | None = None
    ) -> Receipt:
        return self._command("answer", wait_id, {"value": value}, command_id, expected_version)

    def resolve(
        self,
        effect_id: str,
        verdict: Literal["applied", "not_applied", "abandon", "check"],
        *,
        result: Any = _NO_RESULT,
        evidence: str | None = None,
        wait_id: str | None = None,
        command_id: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Settles an unknown write or, with `check`, asks its reconciler again.

        With the `wait_id` that was shown, it is refused if that wait is over, as when the write was sent again since.
        """
        payload: dict[str, Any] = {"verdict": verdict, **({"evidence": evidence} if evidence else {})}
        if wait_id is not None:
            payload["wait_id"] = wait_id
        if result is not _NO_RESULT:
            payload["result"] = result
        return self._command("resolve", effect_id, payload, command_id, expected_version)

    @abstractmethod
    def _command(
        self, kind: str, target: str, payload: dict[str, Any], command_id: str | None, expected_version: int | None
    ) -> Receipt: ...
