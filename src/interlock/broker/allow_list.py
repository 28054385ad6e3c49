"""The debugging methods that may be sent, and by whom. Every command passes `admit`."""

from typing import Any, Literal, Protocol

from ..core.origins import origin_of
from . import scripts
from .errors import MethodRefused

Kind = Literal["read", "write", "housekeeping"]

_READS = """
    DOM.describeNode DOM.getBoxModel DOM.getContentQuads DOM.getFrameOwner DOM.getNodeForLocation DOM.resolveNode
    DOMSnapshot.captureSnapshot Page.captureScreenshot Page.createIsolatedWorld Page.getFrameTree
    Page.getLayoutMetrics Page.getNavigationHistory Runtime.releaseObject
"""
_WRITES = """
    DOM.scrollIntoViewIfNeeded DOM.setFileInputFiles Input.dispatchKeyEvent Input.dispatchMouseEvent Input.insertText
    Page.handleJavaScriptDialog Page.navigate Page.navigateToHistoryEntry Page.stopLoading Runtime.callFunctionOn
"""
_HOUSEKEEPING = """
    Browser.cancelDownload Browser.close Browser.getVersion Browser.setDownloadBehavior Browser.setPermission
    Emulation.setDeviceMetricsOverride Emulation.setFocusEmulationEnabled Fetch.continueRequest
    Fetch.continueWithAuth Fetch.enable Fetch.failRequest Inspector.enable Network.enable
    Page.addScriptToEvaluateOnNewDocument Page.enable Page.screencastFrameAck Page.setInterceptFileChooserDialog
    Page.startScreencast Page.stopScreencast Runtime.addBinding Runtime.enable Runtime.runIfWaitingForDebugger
    Storage.getCookies Target.closeTarget Target.createBrowserContext Target.createTarget Target.disposeBrowserContext
    Target.setAutoAttach Target.setDiscoverTargets
"""
METHODS: dict[str, Kind] = {
    **dict.fromkeys(_READS.split(), "read"),
    **dict.fromkeys(_WRITES.split(), "write"),
    **dict.fromkeys(_HOUSEKEEPING.split(), "housekeeping"),
}


class Actor(Protocol):
    """An agent or a person, on whose behalf a command is sent."""

    def check_write(self) -> None:
        """Raises unless it may change the page at this very moment."""


def admit(method: str, parameters: dict[str, Any], actor: Actor | None) -> None:
    """Without an actor, it is the broker that asks. The broker itself changes no page."""
    if (kind := METHODS.get(method)) is None:
        raise MethodRefused(f"{method} is refused: it is not on the browser's allow-list.")
    if method == "Runtime.callFunctionOn" and parameters.get("functionDeclaration") not in scripts.FUNCTIONS:
        raise MethodRefused(f"{method} is refused: only the broker's own scripts may run.")
    if method == "Page.navigate" and not origin_of(parameters.get("url", "")):
        raise MethodRefused(f"{method} is refused: it may lead only to an http:// or https:// address.")
    if kind == "housekeeping" and actor:
        raise MethodRefused(f"{method} is refused: only the broker itself may send it.")
    if kind == "write":
        if not actor:
            raise MethodRefused(f"{method} is refused: it changes a page, and no agent or person asked for that.")
        actor.check_write()
