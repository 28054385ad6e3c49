"""Gives a worker its triggers and its outbox."""

from ..engine.worker import Worker
from ..notices.terms import channels_of
from ..triggers import LarkChat
from ..triggers.keeping import Timekeeper
from ..triggers.trigger import declared


def equip(worker: Worker, *, fires: bool) -> None:
    """Before it starts, so that a mistake or a missing secret stops it, and no wait opens ahead of its channels."""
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
