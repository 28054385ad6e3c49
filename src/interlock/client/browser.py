"""`client.browser`."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ..broker.messages import Input, Recording
from ..runtime.browser import new_file
from ..runtime.browser_views import BrowserView, Glimpse, HandedBack
from .connection import Call, Connection, segment


class RemoteBrowser:
    """It reaches the browsers on the server's machine."""

    def __init__(self, server: Connection) -> None:
        self._server = server

    def all(self) -> list[BrowserView]:
        return list(self._server.listing(BrowserView, "/browsers"))

    def get(self, conversation_id: str) -> BrowserView:
        return self._server.read(BrowserView, _path(conversation_id))

    def watch(self, conversation_id: str, *, after: int = 0, timeout: float = 1.0) -> Glimpse:
        return self._server.read(Glimpse, _path(conversation_id, "/picture"), after=after, timeout=timeout)

    def take_control(self, conversation_id: str, *, force: bool = False) -> BrowserView:
        return self._server.change(BrowserView, _path(conversation_id, "/take-control"), force=force)

    def hand_back(self, conversation_id: str) -> HandedBack:
        return self._server.change(HandedBack, _path(conversation_id, "/hand-back"))

    def send(self, conversation_id: str, events: Sequence[Input]) -> None:
        plain = [msgspec.to_builtins(each) for each in events]
        listed = [each | {"modifiers": list(each["modifiers"])} if "modifiers" in each else each for each in plain]
        self._server.change(type(None), _path(conversation_id, "/input"), events=listed)

    def go_to(self, conversation_id: str, url: str) -> BrowserView:
        body = self._server.encode({"url": url})
        call = Call("POST", _path(conversation_id, "/address"), body=body, changes=True, slow=True)
        return self._server.send(BrowserView, call)

    def choose_tab(self, conversation_id: str, tab: str) -> BrowserView:
        return self._server.change(BrowserView, _path(conversation_id, "/tab"), tab=tab)

    def answer_dialog(self, conversation_id: str, accept: bool, text: str = "") -> BrowserView:
        return self._server.change(BrowserView, _path(conversation_id, "/dialog"), accept=accept, text=text)

    def close(self, conversation_id: str) -> bool:
        return self._server.change(bool, _path(conversation_id, "/close"))

    def start_recording(self, conversation_id: str) -> Recording:
        return self._server.change(Recording, _path(conversation_id, "/start-recording"))

    def stop_recording(self, conversation_id: str) -> Recording:
        return self._server.change(Recording, _path(conversation_id, "/stop-recording"))

    def recordings(self, conversation_id: str) -> list[Recording]:
        return list(self._server.listing(Recording, _path(conversation_id, "/recordings")))

    def save_recording(self, conversation_id: str, recording_id: str, path: str | os.PathLike[str]) -> Path:
        with new_file(path) as file:
            call = Call("GET", _path(conversation_id, f"/recordings/{segment(recording_id)}"), slow=True)
            self._server.download(call, "application/zip", file)
        return Path(path).expanduser().absolute()


def _path(conversation_id: str, rest: str = "") -> str:
    return f"/conversations/{segment(conversation_id)}/browser{rest}"
