"""Watching a conversation's browser, taking it over, and recording it."""

from typing import Annotated

from fastapi import Query
from msgspec import Meta

from ...broker.messages import Input, Recording
from ...broker.viewing import MAX_EVENTS
from ...core.paging import Listing
from ...runtime import Runtime
from ...runtime.browser import MAX_WATCH_SECONDS
from ...runtime.browser_views import BrowserView, Glimpse, HandedBack
from ..downloads import ZIP, Download
from ..routing import Body, Routes

routes = Routes("Browser")

_BROWSER = "/conversations/{conversation_id}/browser"


class TakingControl(Body, frozen=True, kw_only=True):
    force: bool = False
    """Takes it from another person too."""


class Inputs(Body, frozen=True, kw_only=True):
    events: Annotated[list[Input], Meta(max_length=MAX_EVENTS)]


class Navigation(Body, frozen=True, kw_only=True):
    url: str


class TabChoice(Body, frozen=True, kw_only=True):
    tab: str


class DialogAnswer(Body, frozen=True, kw_only=True):
    accept: bool
    text: str = ""
    """For a prompt."""


@routes.get("/browsers")
def list_browsers(runtime: Runtime) -> Listing[BrowserView]:
    """Those that are open on the server's machine, the most recently used first."""
    return Listing(runtime.browser.all())


@routes.get(_BROWSER)
def get_browser(runtime: Runtime, conversation_id: str) -> BrowserView:
    """Its tabs, who has control, and what the caller can do."""
    return runtime.browser.get(conversation_id)


@routes.get(f"{_BROWSER}/picture", lane="long_polls")
def watch_browser(
    runtime: Runtime,
    conversation_id: str,
    after: Annotated[int, Query(ge=0, le=2**53, description="The `number` of the last picture.")] = 0,
    timeout: Annotated[float, Query(ge=0, le=MAX_WATCH_SECONDS, description="In seconds.")] = 1.0,
) -> Glimpse:
    """The next picture, as soon as the page has changed, and where the browser stands then."""
    return runtime.browser.watch(conversation_id, after=after, timeout=timeout)


@routes.post(f"{_BROWSER}/take-control")
def take_control(runtime: Runtime, conversation_id: str, body: TakingControl) -> BrowserView:
    """Agents' writes are refused from now on."""
    return runtime.browser.take_control(conversation_id, force=body.force)


@routes.post(f"{_BROWSER}/hand-back")
def hand_back(runtime: Runtime, conversation_id: str) -> HandedBack:
    """For whoever has control. It also answers the requests for a takeover, if the caller may settle them."""
    return runtime.browser.hand_back(conversation_id)


@routes.post(f"{_BROWSER}/input")
def send_input(runtime: Runtime, conversation_id: str, body: Inputs) -> None:
    """Mouse and keyboard, for whoever has control. It is kept nowhere, so a repeat acts again."""
    runtime.browser.send(conversation_id, body.events)


@routes.post(f"{_BROWSER}/address")
def go_to_address(runtime: Runtime, conversation_id: str, body: Navigation) -> BrowserView:
    """For whoever has control. The same origins are off limits as for agents."""
    return runtime.browser.go_to(conversation_id, body.url)


@routes.post(f"{_BROWSER}/tab")
def choose_tab(runtime: Runtime, conversation_id: str, body: TabChoice) -> BrowserView:
    """For whoever has control: the tab that the picture shows and input goes to."""
    return runtime.browser.choose_tab(conversation_id, body.tab)


@routes.post(f"{_BROWSER}/dialog")
def answer_dialog(runtime: Runtime, conversation_id: str, body: DialogAnswer) -> BrowserView:
    """For whoever has control: accepts or dismisses the page's dialog."""
    return runtime.browser.answer_dialog(conversation_id, body.accept, body.text)


@routes.post(f"{_BROWSER}/close")
def close_browser(runtime: Runtime, conversation_id: str) -> bool:
    """Drops its tabs and cookies, and says whether it was open."""
    return runtime.browser.close(conversation_id)


@routes.post(f"{_BROWSER}/start-recording")
def start_recording(runtime: Runtime, conversation_id: str) -> Recording:
    """If one is running, that is returned."""
    return runtime.browser.start_recording(conversation_id)


@routes.post(f"{_BROWSER}/stop-recording")
def stop_recording(runtime: Runtime, conversation_id: str) -> Recording:
    """Answers once the recording can be downloaded."""
    return runtime.browser.stop_recording(conversation_id)


@routes.get(f"{_BROWSER}/recordings")
def list_recordings(runtime: Runtime, conversation_id: str) -> Listing[Recording]:
    """The oldest first, also once the browser is closed."""
    return Listing(runtime.browser.recordings(conversation_id))


@routes.get(f"{_BROWSER}/recordings/{{recording_id}}", media_type=ZIP)
def download_recording(runtime: Runtime, conversation_id: str, recording_id: str) -> Download:
    """Its pictures, with secret fields blacked out, and its log."""
    return Download(runtime.browser.open_recording(conversation_id, recording_id), f"recording-{recording_id}.zip", ZIP)
