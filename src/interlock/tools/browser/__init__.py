"""A browser for agents and workflows. Give an agent this module as a capability, or call them from a workflow."""

from ...broker.errors import (
    BrowserLost,
    BrowserRefused,
    BrowserUnavailable,
    DialogOpen,
    NoPage,
    OffLimits,
    PersonInControl,
    StaleReference,
)
from . import acting, looking
from .acting import secret_typist
from .results import Download, Downloads, Element, Page, Snapshot, Tab, Tabs, Waited

open = looking.browser_open
back = looking.browser_back
snapshot = looking.browser_snapshot
screenshot = looking.browser_screenshot
scroll = looking.browser_scroll
wait = looking.browser_wait
tabs = looking.browser_tabs
downloads = looking.browser_downloads
click = acting.browser_click
type = acting.browser_type
select = acting.browser_select
press = acting.browser_press
dialog = acting.browser_dialog
upload = acting.browser_upload
takeover = acting.browser_takeover

CAPABILITIES = (
    *(open, back, snapshot, screenshot, scroll, wait, tabs, downloads),
    *(click, type, select, press, dialog, upload, takeover),
)

__all__ = [
    "CAPABILITIES",
    "BrowserLost",
    "BrowserRefused",
    "BrowserUnavailable",
    "DialogOpen",
    "Download",
    "Downloads",
    "Element",
    "NoPage",
    "OffLimits",
    "Page",
    "PersonInControl",
    "Snapshot",
    "StaleReference",
    "Tab",
    "Tabs",
    "Waited",
    "back",
    "click",
    "dialog",
    "downloads",
    "open",
    "press",
    "screenshot",
    "scroll",
    "secret_typist",
    "select",
    "snapshot",
    "tabs",
    "takeover",
    "type",
    "upload",
    "wait",
]
