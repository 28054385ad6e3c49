"""`client.triggers` and `client.channels`."""

from types import NoneType

from ..runtime.triggers import ChannelView, TriggerView
from .connection import Call, Connection, segment


class RemoteTriggers:
    def __init__(self, server: Connection) -> None:
        self._server = server

    def all(self) -> list[TriggerView]:
        return self._server.listing(TriggerView, "/triggers")

    def pause(self, name: str) -> TriggerView:
        return self._server.change(TriggerView, f"/triggers/{segment(name)}/pause")

    def resume(self, name: str) -> TriggerView:
        return self._server.change(TriggerView, f"/triggers/{segment(name)}/resume")

    def run(self, name: str) -> TriggerView:
        return self._server.change(TriggerView, f"/triggers/{segment(name)}/run")

    def remove(self, name: str) -> None:
        self._server.send(NoneType, Call("DELETE", f"/triggers/{segment(name)}", changes=True))


class RemoteChannels:
    def __init__(self, server: Connection) -> None:
        self._server = server

    def all(self) -> list[ChannelView]:
        return self._server.listing(ChannelView, "/channels")

    def remove(self, name: str) -> None:
        self._server.send(NoneType, Call("DELETE", f"/channels/{segment(name)}", changes=True))
