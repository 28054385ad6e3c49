"""What Chromium reports, and what the broker does about it. All else, such as a page's console, is dropped here."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..core.origins import origin_of
from . import requests, scripts
from .chromium import Gone, Json
from .concealment import is_secret_field
from .errors import BrowserRefused
from .messages import HEIGHT, WIDTH, Dialog
from .tabs import BLANK, Session, Tab

if TYPE_CHECKING:
    from .browser import Browser
    from .contexts import Context

_ATTACH_SECONDS = 30


class Events:
    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._newborn: dict[str, str] = {}
        """The sessions of pages that belong to no tab yet, and are held until they do."""
        self._of_browser: dict[str, Callable[[Json], None]] = {
            "Target.attachedToTarget": self._page_appeared,
            "Target.detachedFromTarget": self._detached,
            "Target.targetInfoChanged": self._retitled,
            "Browser.downloadWillBegin": self._download_began,
            "Browser.downloadProgress": self._download_advanced,
        }
        self._of_session: dict[str, Callable[[Session, Json], object]] = {
            "Target.attachedToTarget": self._frame_appeared,
            "Target.detachedFromTarget": lambda _, event: self._detached(event),
            "Fetch.requestPaused": requests.paused,
            "Fetch.authRequired": requests.decline_authentication,
            "Network.requestWillBeSent": requests.begun,
            "Network.responseReceived": requests.ended,
            "Network.loadingFailed": requests.ended,
            "Inspector.targetCrashed": _crashed,
            "Inspector.targetReloadedAfterCrash": _reloaded,
            "Page.frameRequestedNavigation": _navigation_requested,
            "Page.frameStartedLoading": lambda session, event: session.tab.begin_load(event["frameId"]),
            "Page.frameStartedNavigating": _navigation_started,
            "Page.frameStoppedLoading": _load_ended,
            "Page.frameDetached": _frame_detached,
            "Page.frameNavigated": _navigated,
            "Page.navigatedWithinDocument": _navigated_within,
            "Page.javascriptDialogOpening": _dialog_opened,
            "Page.javascriptDialogClosed": _dialog_closed,
            "Page.fileChooserOpened": _file_chooser_opened,
            "Page.screencastFrame": lambda session, event: session.tab.seat.context.screencast.hear(session, event),
            "Runtime.bindingCalled": _field_changed,
        }

    def hear(self, method: str, event: Json, session_id: str | None) -> None:
        if session_id is None:
            if of_browser := self._of_browser.get(method):
                of_browser(event)
        elif (session := self._browser.sessions.get(session_id)) and (handle := self._of_session.get(method)):
            # A navigation goes on after a crash. Where it leads must not become the address to reopen.
            if session.gone and method not in ("Target.detachedFromTarget", "Inspector.targetReloadedAfterCrash"):
                return
            handle(session, event)
            session.tab.seat.context.changes.announce()

    async def claim(self, context: "Context", target_id: str, tab: Tab) -> None:
        """Gives the tab a page that the broker has asked for."""
        await context.changes.until(lambda: target_id in self._newborn or not context.id, _ATTACH_SECONDS)
        if target_id not in self._newborn:
            raise Gone("the browser opened no tab")
        await self._attach(self._newborn.pop(target_id), target_id, tab)

    def _attach(
        self, session_id: str, frame_id: str, tab: Tab, parent: Session | None = None
    ) -> "asyncio.Future[Json]":
        if not (chromium := self._browser.chromium):
            raise Gone("the browser ended")
        self._browser.sessions[session_id] = session = Session(chromium, session_id, frame_id, tab, parent)
        tab.sessions.append(session)
        for domain in ("Inspector", "Page", "Runtime"):
            session.send(f"{domain}.enable")
        requests.watch(session)
        session.send("Page.setInterceptFileChooserDialog", enabled=True)
        session.send("Runtime.addBinding", name=scripts.BINDING, executionContextName=scripts.WORLD)
        watching = {"source": scripts.WATCH_FIELDS, "worldName": scripts.WORLD, "runImmediately": True}
        session.send("Page.addScriptToEvaluateOnNewDocument", **watching)
        session.send(
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=_FRAMES_AND_WORKERS,
        )
        if not parent:
            session.send("Emulation.setFocusEmulationEnabled", enabled=True)
            size = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
            session.send("Emulation.setDeviceMetricsOverride", **size)
        return session.send("Runtime.runIfWaitingForDebugger")

    def _let_run(self, session_id: str) -> None:
        if self._browser.chromium:
            self._browser.chromium.send("Runtime.runIfWaitingForDebugger", session=session_id)

    def _page_appeared(self, event: Json) -> None:
        info = event["targetInfo"]
        contexts = self._browser.contexts.values()
        if context := next((each for each in contexts if each.id == info["browserContextId"]), None):
            self._newborn[info["targetId"]] = event["sessionId"]
            context.changes.announce()
            if info.get("openerId"):
                self._adopt(context, info)
            else:
                self._browser.spawn(self._adopt_unless_claimed(context, info))
        else:
            self._let_run(event["sessionId"])

    async def _adopt_unless_claimed(self, context: "Context", info: Json) -> None:
        async with context.opening:
            self._adopt(context, info)

    def _adopt(self, context: "Context", info: Json) -> None:
        """A tab that a page opened belongs to the execution that has that page."""
        if not (session_id := self._newborn.pop(info["targetId"], None)) or not self._browser.chromium:
            return
        opener = self._tab_with(info["openerId"]) if info.get("openerId") else context.shown
        if not opener or len(context.tabs) >= context.terms.max_tabs:
            self._let_run(session_id)  # Its opener may be waiting for it.
            self._browser.chromium.send("Target.closeTarget", {"targetId": info["targetId"]})
            if opener:
                opener.seat.note("The page opened a tab, which was closed: the conversation is at its limit of tabs.")
            return
        opener.seat.tabs.append(tab := Tab(opener.seat))
        self._attach(session_id, info["targetId"], tab)
        tab.expect_load(info["targetId"])
        tab.seat.note(f"The page opened a new tab, {tab.id}. To work in it, switch to it with browser_tabs.")
        if context.control:
            context.show(tab)

    def _frame_appeared(self, parent: Session, event: Json) -> None:
        if (info := event["targetInfo"])["type"] != "iframe":
            self._let_run(event["sessionId"])
            return
        self._attach(event["sessionId"], info["targetId"], parent.tab, parent)
        parent.tab.arrive(info["targetId"])

    def _detached(self, event: Json) -> None:
        if not (session := self._browser.sessions.pop(event["sessionId"], None)):
            return
        tab = session.tab
        if not session.parent:
            session.lose("the tab closed")
            tab.seat.note(f"The tab {tab.id} closed itself.")
            tab.must_look = session.gone
            tab.seat.context.close_tab(tab)
            return
        lost = {session}
        for each in tuple(tab.sessions):  # A frame comes after its parent.
            if each in lost or each.parent in lost:
                lost.add(each)
                each.lose("the frame was removed")
                tab.sessions.remove(each)
                tab.loads.pop(each.frame_id, None)
                self._browser.sessions.pop(each.id, None)

    def _retitled(self, event: Json) -> None:
        if tab := self._tab_with(event["targetInfo"]["targetId"]):
            tab.title = event["targetInfo"]["title"]

    def _download_began(self, event: Json) -> None:
        if tab := self._tab_with(event["frameId"]):
            tab.seat.context.downloads.begin(event["guid"], event["suggestedFilename"], tab.seat)

    def _download_advanced(self, event: Json) -> None:
        if context := next((each for each in self._browser.contexts.values() if event["guid"] in each.downloads), None):
            context.downloads.advance(event)
        elif event["state"] == "inProgress" and self._browser.chromium:  # Its tab is gone, so it is nobody's.
            for each in filter(None, (context.id for context in self._browser.contexts.values())):
                self._browser.chromium.send("Browser.cancelDownload", {"guid": event["guid"], "browserContextId": each})

    def _tab_with(self, frame_id: str) -> Tab | None:
        for session in self._browser.sessions.values():
            if frame_id == session.frame_id or frame_id in session.tab.documents or frame_id in session.tab.loads:
                return session.tab
        return None


_FRAMES_AND_WORKERS = [{"type": "iframe"}, {"type": "worker"}]
"""A worker waits for a debugger even if none asks to attach to it, so it is attached and let run."""


def _crashed(session: Session, _: Json) -> None:
    if session.parent:
        session.lose("a frame of the page crashed")
        session.tab.loads.pop(session.frame_id, None)
        session.tab.forget_snapshot("a frame of the page crashed")
    else:
        session.tab.crash("the page crashed")
    session.tab.seat.context.log("crashed", tab=session.tab.id)


def _reloaded(session: Session, _: Json) -> None:
    """A page may load its crashed frame anew. A crashed tab is replaced instead."""
    if session.parent and not session.tab.crashed:
        session.gone = None
        session.tab.arrive(session.frame_id)


def _navigation_requested(session: Session, event: Json) -> None:
    if event["disposition"] == "currentTab":
        session.tab.expect_load(event["frameId"])


def _navigation_started(session: Session, event: Json) -> None:
    """A frame that is still loading its last document does not start loading again."""
    if "samedocument" not in event["navigationType"].lower():
        session.tab.begin_load(event["frameId"])


def _load_ended(session: Session, event: Json) -> None:
    if (load := session.tab.loads.get(event["frameId"])) and load.begun:
        del session.tab.loads[event["frameId"]]


def _frame_detached(session: Session, event: Json) -> None:
    if event["reason"] == "remove":
        session.tab.loads.pop(event["frameId"], None)
        session.tab.documents.pop(event["frameId"], None)
        session.tab.script_writes.pop(event["frameId"], None)


def _navigated(session: Session, event: Json) -> None:
    frame, tab = event["frame"], session.tab
    tab.arrive(frame["id"])
    if frame["id"] == tab.main.frame_id:
        tab.secret_nodes.clear()
        tab.leaving = None  # Where the new page goes next is its own doing.
        _moved(tab, frame.get("unreachableUrl") or frame["url"] + frame.get("urlFragment", ""))


def _navigated_within(session: Session, event: Json) -> None:
    tab = session.tab
    if (load := tab.loads.get(event["frameId"])) and not load.begun:
        del tab.loads[event["frameId"]]
    if event["frameId"] == tab.main.frame_id:
        with contextlib.suppress(ValueError):
            # An application that changes its view may reuse its elements. One that notes a search in its URL does not.
            tab.documents[event["frameId"]] += _view_of(event["url"]) != _view_of(tab.url)
        _moved(tab, event["url"])


def _view_of(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.path, parts.fragment.partition("?")[0] if parts.fragment.startswith(("/", "!")) else ""


def _moved(tab: Tab, url: str) -> None:
    tab.url = url
    if not tab.posting and origin_of(url):
        tab.reopen_at = url
    if url != BLANK:
        context = tab.seat.context
        # The rest of an address may hold what the person typed.
        context.log("navigated", tab=tab.id, url=str(origin_of(url) or "") if context.control else url)


def _dialog_opened(session: Session, event: Json) -> None:
    tab, context = session.tab, session.tab.seat.context
    if event["type"] == "beforeunload" and tab.leaving:
        with contextlib.suppress(BrowserRefused):  # Whoever has taken control meanwhile decides.
            session.send("Page.handleJavaScriptDialog", tab.leaving, accept=True)
            return
    tab.dialog = Dialog(tab.id, event["type"], context.concealment.clean(event["message"], 600))
    context.log("dialog", tab=tab.id, kind=event["type"], message=tab.dialog.message)


def _dialog_closed(session: Session, _: Json) -> None:
    session.tab.dialog = None


def _file_chooser_opened(session: Session, event: Json) -> None:
    session.tab.file_chooser = (session, event)


def _field_changed(session: Session, event: Json) -> None:
    told, context = json.loads(event["payload"]), session.tab.seat.context
    if context.control if told.get("unseen") else told["masked"] or is_secret_field(told["attributes"], told["label"]):
        run = (session.id, session.tab.documents[session.frame_id], event["executionContextId"], told["run"])
        context.concealment.typed(run, told["value"])
