"""Gives a worker its providers, its triggers, its outbox and its other chores."""

from ..broker.sweeping import Sweeper
from ..core.errors import SettingsError
from ..engine.worker import Worker
from ..extras import importing
from ..notices.terms import channels_of
from ..temporal.address import routing_of
from ..triggers import LarkChat
from ..triggers.keeping import Timekeeper
from ..triggers.trigger import declared


def equip(worker: Worker, *, fires: bool) -> None:
    """Before it starts, so that a mistake or a missing secret stops it, and no wait opens ahead of its channels."""
    worker.routing, address = routing_of(worker.settings)
    if address:
        with importing("temporal", "Temporal", SettingsError):
            from ..temporal.provider import Temporal
        worker.remote_providers.append(Temporal(worker, address))
    worker.chores.append(sweeper := Sweeper(worker.journal, worker.folders))
    worker.closers.append(sweeper.close)
    channels = channels_of(worker.settings)
    chats = {each.channel: each.replies for each in declared.values() if fires and isinstance(each, LarkChat)}
    if channels or chats:
        from ..notices.couriers import Couriers

        couriers = Couriers(worker, channels | chats)
        couriers.announce(channels)
        worker.chores.append(couriers)
        worker.closers.append(couriers.close)
    if fires:
        worker.chores.append(keeper := Timekeeper(worker))
        keeper.announce()
