"""Triggers, the deliveries that they take, and the channels that tell of waits."""

from fastapi import Request, Response

from ...core.errors import SettingsError
from ...core.paging import Listing
from ...core.values import dump
from ...engine.supply import SecretUnavailable
from ...runtime import Runtime
from ...runtime.triggers import ChannelView, TriggerView
from ...triggers.trigger import BadSignature, Receiver, TriggerPaused, declared
from ..problems import Refusal
from ..routing import JSON, Routes, charge_stranger
from ..service import Service

routes = Routes("Triggers")

MAX_DELIVERY_BYTES = 1 << 20


@routes.get("/triggers")
def list_triggers(runtime: Runtime) -> Listing[TriggerView]:
    """The schedules, webhooks and chats that any worker has started with."""
    return Listing(runtime.triggers.all())


@routes.post("/triggers/{trigger}/pause")
def pause_trigger(runtime: Runtime, trigger: str) -> TriggerView:
    """It starts nothing more. Senders are told to deliver again later."""
    return runtime.triggers.pause(trigger)


@routes.post("/triggers/{trigger}/resume")
def resume_trigger(runtime: Runtime, trigger: str) -> TriggerView:
    """A schedule goes on with its next time."""
    return runtime.triggers.resume(trigger)


@routes.post("/triggers/{trigger}/run")
def run_trigger(runtime: Runtime, trigger: str) -> TriggerView:
    """Makes a schedule due now. A worker that has it starts it as at any of its times."""
    return runtime.triggers.run(trigger)


@routes.delete("/triggers/{trigger}")
def remove_trigger(runtime: Runtime, trigger: str) -> None:
    """For one that is gone from the code."""
    runtime.triggers.remove(trigger)


@routes.post("/webhooks/{trigger}", public=True, public_bytes=MAX_DELIVERY_BYTES)
def deliver(service: Service, request: Request, trigger: str, body: bytes) -> Response:
    """For the sender of a webhook or a chat, whose signature is its credential. A redelivery starts nothing."""
    try:
        if not isinstance(receiver := declared.get(trigger), Receiver):
            raise BadSignature("The delivery was refused: its signature is not that of any webhook at this address.")
        answer = receiver.receive(service.parts.journal, service.runtime.settings, request.headers, body)
    except BadSignature as error:
        charge_stranger(service, request)
        raise Refusal(401, error.code, str(error)) from None
    except TriggerPaused as error:
        raise Refusal(503, error.code, str(error)) from None
    except (SecretUnavailable, SettingsError):  # Their messages are for the operator, and this caller is not known.
        raise Refusal(503, "not_ready", "The server cannot check signatures now. Deliver this again later.") from None
    return Response(dump(answer.body), media_type=JSON, headers=answer.headers)


@routes.get("/channels")
def list_channels(runtime: Runtime) -> Listing[ChannelView]:
    """Where notices of waits go, and how many have yet to arrive."""
    return Listing(runtime.channels.all())


@routes.delete("/channels/{channel}")
def remove_channel(runtime: Runtime, channel: str) -> None:
    """Drops its notices, and ends all links that it has sent."""
    runtime.channels.remove(channel)
