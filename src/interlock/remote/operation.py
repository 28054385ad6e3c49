"""One call of a remote tool, as an operation on the effect path.

The call is known by its name and arguments alone, so a replay needs no server. The tool's definition and terms are
looked up only when it comes to the gate, and again each time that it does.
"""

import asyncio
import functools
from collections.abc import Generator
from typing import Any

import msgspec

from ..core.errors import Denied, Incompatible, InterlockError, InvalidArguments, NotSent, UsageError
from ..core.records import Effect
from ..core.schemas import SchemaSignature, identity_of
from ..core.text import shorten, suggestion
from ..engine.attempt import Attempt
from ..engine.calls import Call
from ..engine.context import Scope, current, place
from ..engine.effect_path import effect_steps
from ..engine.flights import Flight
from ..engine.operations import Operation
from ..engine.scheduler import Logic, Pending
from ..evidence.effects import contract_of
from ..gateway.link import SWITCHED_OFF, Json, Peer, Refused, Unreachable
from ..governance.gate import CallerKind
from . import reconciling
from .attending import Attendant
from .names import wire_name
from .offers import Offer, Source, bearer_of, lacking, last_offers, link_of, looking, offers_at_hand, offers_of
from .results import accepted

KEY = "interlock/idempotencyKey"
UNAVAILABLE = "route_unavailable"
"""Why an execution is paused."""
UNNAMED = "unavailable"
"""Stands for a tool's name until the route is known to offer it."""
MISCONFIGURED = ("unknown_route", "bad_route", "bad_login", "forbidden")
_MENDABLE = (*MISCONFIGURED, SWITCHED_OFF)
"""A workflow pauses for these. An agent goes on without a route that is switched off."""
_PAUSES_BETWEEN_TRIES = (0.25, 1.0)
_ANY_ARGUMENTS = SchemaSignature("a remote tool", {})


class Unsent(NotSent):
    """The server went away, or changed, after the tool was looked up. The call goes back to the gate."""

    resend = True


class RemoteTool(Operation[..., Any]):
    """Its result is the server's whole reply. `peer` hears what the server says meanwhile, and `meta` is passed on."""

    def __init__(
        self, source: Source, tool: str, *, peer: Peer | None = None, meta: Json | None = None, by_wire: bool = False
    ) -> None:
        """With `by_wire`, `tool` is the whole name by which a model knows it."""
        self.source = source
        self.wire_name = tool if by_wire else wire_name(source.prefix, tool)
        self._tool = None if by_wire else tool
        self._peer, self._meta = peer, meta or {}
        self._offer: Offer | None = None
        # A name that a model or a client made up may not reach an event.
        super().__init__(self._send, source.contract(UNNAMED), _ANY_ARGUMENTS)
        self.__doc__, self.look_up = "", self._look_up

    def logic(self, scope: Scope, arguments: dict[str, Any], caller: CallerKind = "workflow", **options: Any) -> Logic:
        attempt = scope.attempt
        if caller == "workflow" and self._tool:
            self._name(self._tool)
        call = self.prepare(attempt, arguments, caller, None, options.get("invalid"))
        call.position = scope.next_position()
        if recorded := attempt.history.effects.get(call.position):
            self._recall(attempt, recorded)
            call.terms = self.terms()
        return functools.partial(effect_steps, attempt, call)

    def prepare(self, attempt: Attempt, *args: Any, **options: Any) -> Call:
        call = super().prepare(attempt, *args, **options)
        call.arguments = call.plain
        call.fingerprint = attempt.signer.digest("mcp", self.wire_name, identity_of(call.plain))
        return call

    def edited(self, arguments: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """One that is on record is validated when the tool is looked up."""
        return super().edited(arguments, changes) if self._offer else arguments | changes

    def _name(self, tool: str) -> None:
        self.contract, self._terms = self.source.contract(tool), {}
        self.name = self.contract.name

    def _recall(self, attempt: Attempt, recorded: Effect) -> None:
        """Takes from the journal what a replay, or a reconciler's check, needs to know of the call."""
        self.contract, self._terms = msgspec.structs.replace(self.contract, operation=recorded.operation), {}
        tool = recorded.name.partition(".")[2]
        if wire_name(self.source.prefix, tool) != self.wire_name:
            return
        self.name = recorded.name
        if recorded.state == "unknown" or not recorded.outcome_seq:
            self.contract = attempt.read(lambda reader: contract_of(reader, recorded))
            wait = attempt.history.waits.get(recorded.position)
            if self.contract.reconciles or (wait and wait.automatic):  # The route may have got one since.
                self.reconcile = self._check

    def adopt(self, offer: Offer) -> None:
        self._offer, self.contract, self.signature, self._terms = offer, offer.contract, offer.signature, offer.terms
        self.name, self.__doc__ = offer.contract.name, offer.description
        self.reconcile = self._check if offer.reconciler else None
        for derived in ("editable", "summary"):
            vars(self).pop(derived, None)

    def _look_up(self, attempt: Attempt, call: Call, pending: Pending) -> Generator[float | None, None, bool]:
        patient, call.refusing_rule = call.caller == "workflow", None
        at_hand = offers_at_hand(attempt.worker, self.source, bearer_of(attempt.execution, self.source))
        # The gate checks the entitlement of a valid call. Why one is invalid is told only to who is entitled.
        if at_hand and self._take(at_hand, call) is None:
            call.invalid, call.terms = None, self.terms()
            return True
        found: dict[str, Offer] | InterlockError
        if needed := lacking(attempt, self.source):
            found = Denied(f"{attempt.rights.who_lacks(needed)} is not entitled to {needed!r}. The call was not run.")
            call.refusing_rule = "entitlement"
        else:
            found = yield from looking(attempt, pending, functools.partial(self._offers, attempt, patient))
        if pending.abandoned:
            return True
        if isinstance(found, dict):
            call.invalid = self._take(found, call)
        elif isinstance(found, Denied) or (isinstance(found, Refused) and found.code not in _MENDABLE):
            call.invalid = Denied(str(found))
        elif patient:  # A failure would be final, and no workflow expects it. A model or a person can try again.
            attempt.halt(Incompatible(UNAVAILABLE, f"{self.name} was not called. {found}"))
            return False
        else:
            call.invalid = NotSent(str(found))
        if not isinstance(found, dict):
            known = attempt.read(lambda reader: last_offers(reader, self.source, attempt.execution))
            if offer := self._among(known):
                self.adopt(offer)
        call.terms = self.terms()
        return True

    async def _offers(self, attempt: Attempt, patient: bool) -> dict[str, Offer]:
        bearer = bearer_of(attempt.execution, self.source)
        for pause in _PAUSES_BETWEEN_TRIES if patient else ():
            try:
                return await offers_of(attempt.worker, self.source, bearer)
            except Unreachable:
                await asyncio.sleep(pause)
        return await offers_of(attempt.worker, self.source, bearer)

    def _among(self, offers: dict[str, Offer]) -> Offer | None:
        if self._tool is not None:
            return offers.get(self._tool)
        return by_wire_name(offers).get(self.wire_name)

    def _take(self, offers: dict[str, Offer], call: Call) -> InterlockError | None:
        """Returns why the call cannot be made, if it cannot."""
        if (offer := self._among(offers)) is None:
            names = list(by_wire_name(offers) if self._tool is None else offers)
            wanted = shorten(self.wire_name if self._tool is None else self._tool, 80)
            hint = suggestion(wanted, names) or f" It has: {shorten(', '.join(names), 500) or 'none'}."
            return InvalidArguments(f"The route {self.source.route} offers this caller no tool {wanted!r}.{hint}")
        self.adopt(offer)
        try:
            if not offer.held:  # The gate has the better reason.
                offer.signature.from_plain(call.plain)
        except UsageError as error:
            return error
        return None

    async def _send(self, /, **arguments: Any) -> Any:
        flight, pin = place.get(), self.contract.pin
        assert isinstance(flight, Flight) and pin
        attempt, attendant = flight.attempt, Attendant(flight, self._peer, self._meta.get("progressToken"))
        bearer = bearer_of(attempt.execution, self.source, flight.effect)
        meta = self._meta | {KEY: current().idempotency_key, "progressToken": attendant.progress_token}
        try:
            reply = await link_of(attempt.worker).call(
                pin.route, pin.tool, arguments, bearer, attendant, pin=pin.digest, meta=meta
            )
        except (Unreachable, Refused) as error:
            if isinstance(error, Refused) and error.code != "definition_changed":
                raise
            raise Unsent(str(error)) from None
        except InterlockError as error:
            attendant.close(str(error))
            raise
        finally:
            attendant.close("The call has ended.")
        return accepted(reply)

    async def _check(self, /, **arguments: Any) -> Any:
        assert self.contract.pin
        return await reconciling.check(self.source, self.contract.pin.tool, arguments)


def by_wire_name(offers: dict[str, Offer]) -> dict[str, Offer]:
    """A tool that is named as another's shortened name hides neither silently: no model gets either."""
    found: dict[str, list[Offer]] = {}
    for offer in offers.values():
        found.setdefault(offer.wire_name, []).append(offer)
    return {name: namesakes[0] for name, namesakes in found.items() if len(namesakes) == 1}
