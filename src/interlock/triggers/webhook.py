"""Starts for each delivery that is signed as in the Standard Webhooks specification."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from ..core.errors import InvalidArguments, SettingsError, UsageError
from ..core.fidelity import Survey
from ..core.records import DEFAULT_TENANT
from ..core.values import Limits, dump, load
from ..engine import admission
from ..engine.admission import Input, Placement
from ..engine.programs import Program
from ..engine.secrets import Secret
from ..engine.supply import vault
from ..journal.journal import Journal
from ..settings import Settings
from .trigger import BadSignature, Delivery, Receiver

if TYPE_CHECKING:
    import standardwebhooks


class Webhook(Receiver):
    """`interlock serve` takes its deliveries at `/api/v1/webhooks/NAME`.

    `secret` holds the sender's `whsec_` secret or, with an `endpoint_id`, its `whpk_` public key. While one is being
    replaced it may hold several, with spaces between them.
    A workflow gets the payload as its one argument, and an agent as its prompt. `arguments` is a function from the
    payload to a dict by parameter name or a prompt instead, or to None for a delivery that is to start nothing.
    """

    kind = "webhook"

    def __init__(
        self,
        name: str,
        program: Program[..., Any],
        *,
        secret: Secret,
        endpoint_id: str | None = None,
        arguments: Callable[[Any], Mapping[str, Any] | str | None] | None = None,
        conversation: str | Callable[[Any], str] | None = None,
        untrusted: bool = True,
        principal: str | None = None,
        queue: str = "default",
        tenant: str = DEFAULT_TENANT,
    ) -> None:
        super().__init__(name, program, principal, queue, tenant)
        self.as_secrets(secret=secret)
        if arguments is None and not self.program.signature.parameters:
            raise UsageError(f"The webhook {name} has nowhere to put its payload. Add a parameter, or arguments=.")
        if not (arguments is None or callable(arguments)):
            raise UsageError(f"The webhook {name}: arguments is a function of the payload.")
        if not callable(conversation):
            Placement(conversation=conversation).within(tenant)  # Or else every delivery would be refused.
        self.endpoint_id, self.arguments, self.conversation = endpoint_id, arguments, conversation
        self.untrusted = untrusted
        self.declare()

    def check(self, settings: Settings) -> None:
        self._verifiers(settings)

    def _verifiers(self, settings: Settings) -> "list[standardwebhooks.Webhook | standardwebhooks.WebhookAsymmetric]":
        from standardwebhooks import WebhookAsymmetric

        from ..notices.webhook import signers_of

        [secret] = self.secrets
        if self.endpoint_id is None:
            return [*signers_of(secret.name, settings)]
        try:
            return [WebhookAsymmetric(self.endpoint_id, vault.look_up(secret.name, settings.secrets_dir).split())]
        except RuntimeError as error:
            raise SettingsError(f"The webhook {self.name} cannot use the secret {secret.name!r}: {error}.") from None

    def receive(self, journal: Journal, settings: Settings, headers: Mapping[str, str], body: bytes) -> Delivery:
        from standardwebhooks import WebhookVerificationError

        verifiers = self._verifiers(settings)
        if challenge := headers.get("webhook-challenge"):
            return Delivery({}, {"webhook-challenge-response": verifiers[0].endpoint_verification_response(challenge)})
        for verifier in verifiers:
            try:
                verifier.verify(body, dict(headers), json_parse=False)
                break
            except WebhookVerificationError as error:
                problem = str(error)
        else:
            raise BadSignature(f"The delivery was refused: {problem}.")
        try:
            payload = _payload(body, settings.limits)
            if (prepared := self._input(payload, settings.limits)) is None:
                return Delivery({"outcome": "ignored"})
            within = self.conversation(payload) if callable(self.conversation) else self.conversation
        except Exception as error:
            self.note_problem(journal, error)
            if isinstance(error, UsageError):
                raise
            raise InvalidArguments(f"The webhook's own function raised {type(error).__name__} on it.") from None
        started = self.start_once(
            journal, headers["webhook-id"], prepared, lambda _: within, by=self.principal, untrusted=self.untrusted
        )
        return Delivery({"outcome": "started", "execution_id": started} if started else {"outcome": "duplicate"})

    def _input(self, payload: Any, limits: Limits) -> Input | None:
        if self.arguments:
            return None if (given := self.arguments(payload)) is None else self.input_of(given, limits)
        signature = self.program.signature
        plain = {next(iter(signature.parameters)): dump(payload).decode() if self.program.kind == "agent" else payload}
        decoded = signature.from_plain(plain)
        args, kwargs = signature.spread({name: decoded[name] for name in plain})
        return admission.prepare_input(self.program, args, kwargs, limits, keyed=True)


def _payload(body: bytes, limits: Limits) -> Any:
    with contextlib.suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        Survey(payload := load(body), limits)
        return payload
    raise InvalidArguments("The payload is not JSON in UTF-8.")
