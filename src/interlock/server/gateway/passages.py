"""A tool call's record in the journal, from before it is sent until the gateway is done with it."""

import asyncio
import time
from typing import Any

from ...core.errors import InterlockError, StoreUnavailable
from ...core.failures import describe
from ...core.records import Effect, Execution, Passage
from ...core.retention import ERASED
from ...core.text import shorten
from ...core.values import canonical, dump, load
from ...engine import effect_changes
from ...gateway.frames import ToolCall
from ...gateway.link import Bearer, Lost, Refused
from ...gateway.routes import Route, Routes
from ...journal.change import Transaction
from ...journal.reader import Reader
from ...remote.results import accepted
from ...runtime.parts import Parts
from .admission import admit

_SOURCE = "gateway"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


def take_on(
    parts: Parts, gateway_id: str, routes: Routes, bearer: Bearer, route: str, call: ToolCall
) -> "OpenPassage | None":
    """Raises unless this is the very call that the gate let through, or a reconciler's check, which has no passage.

    It holds the conversation's lock, so a dispatch that recovery has put in doubt can no longer begin.
    """

    def record(tx: Transaction) -> Effect | None:
        if execution := tx.lookup(Execution, bearer.execution_id or ""):
            tx.lock(execution.conversation_id)
        effect, pin = admit(tx, bearer, route)
        if effect is None or pin is None:
            raise Refused("A tool is called only with the token of a dispatch, and this one names none.", "no_effect")
        named = f"{route}.{shorten(call.tool, 100)}"
        if effect.state == "unknown":
            if call.tool != _reconciler(routes, route, pin.tool):
                raise Refused(f"{named} is not the reconciler of the unknown {effect.name}.", "not_dispatched")
            return None
        if call.tool != pin.tool:
            raise Refused(f"The token is for a call of {effect.name}, and not of {named}.", "tool_not_allowed")
        if call.pin != pin.digest:
            raise Refused(f"{effect.name} was authorized under another definition.", "definition_changed")
        if canonical(call.arguments) != canonical(load(tx.content(effect.execution_id, effect.arguments_seq))):
            raise Refused(f"These are not the arguments with which {effect.name} was authorized.", "other_arguments")
        if tx.lookup(Passage, effect.id, effect.dispatches):
            raise Refused("A gateway has taken this dispatch on before.", "replayed")
        tx.insert(Passage(effect.id, effect.dispatches, gateway_id))
        tx.will_flush = effect.operation == "mutation"
        return effect

    effect, tx = parts.journal.write(lambda tx: (record(tx), tx), _SOURCE)
    if effect and effect.operation == "mutation":
        parts.journal.store.flush(tx.mark)
    return OpenPassage(parts, effect) if effect else None


def _reconciler(routes: Routes, name: str, tool: str) -> str | None:
    route = routes.get(name)
    terms = route.contracts.get(tool) if isinstance(route, Route) else None
    return terms.reconciler.tool if terms and terms.reconciler else None


class OpenPassage:
    def __init__(self, parts: Parts, effect: Effect) -> None:
        self._journal, self._effect = parts.journal, effect
        self._settings = parts.settings
        self._hurried = False
        self.is_write = effect.operation == "mutation"

    def hurry(self) -> None:
        self._hurried = True

    async def is_unwanted(self) -> bool:
        found = await asyncio.to_thread(self._journal.read, lambda db: db.lookup(Execution, self._effect.execution_id))
        return found is None or found.status in ("cancelling", "cancelled")

    async def end(self, outcome: Any, *, heard: bool, late: bool = False) -> None:
        """A worker may die with the reply in its hands. So a write's result is held until the journal has it.

        A `late` reply, to a call that was given up, counts although the passage has ended.
        """
        state, body = self._evidence(outcome)
        holding = heard and self.is_write and state == "succeeded"
        deadline, pause = time.monotonic() + self._settings.lease_seconds, _FIRST_PAUSE
        while True:
            if holding and (self._hurried or time.monotonic() > deadline):
                holding = heard = False
            try:
                if not (holding and await asyncio.to_thread(self._journal.read, self._is_awaited)):
                    return await asyncio.to_thread(self._write_end, state, body, heard, late)
            except StoreUnavailable:
                if self._hurried:
                    return None  # The end of the gateway's lease ends it.
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _evidence(self, outcome: Any) -> tuple[str, bytes | None]:
        if not self.is_write or isinstance(outcome, Lost):
            return "dead", None
        try:
            if isinstance(outcome, InterlockError):
                raise outcome
            return "succeeded", dump(accepted(outcome))
        except InterlockError as error:
            return "failed", dump(describe(error))

    def _is_awaited(self, reader: Reader) -> bool:
        effect = reader.first(Effect, "effect_by_id", id=self._effect.id)
        return effect is not None and (effect.state, effect.dispatches) == ("dispatched", self._effect.dispatches)

    def _write_end(self, state: str, body: bytes | None, heard: bool, late: bool) -> None:
        def end(tx: Transaction) -> None:
            if (execution := tx.lookup(Execution, self._effect.execution_id)) is None:
                return  # It was pruned.
            change = tx.change(execution.id)
            passage = tx.lookup(Passage, self._effect.id, self._effect.dispatches)
            if passage and (late or passage.ended_at is None):
                erased = body and tx.rows("conversation_is_erased", conversation=execution.conversation_id)
                effect = tx.effect(self._effect.id)
                effect_changes.end_passage(change, effect, passage, state, ERASED if erased else body, heard)

        self._journal.write(end, _SOURCE)
