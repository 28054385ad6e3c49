"""The browser's mutations, and the request for a person."""

from collections.abc import Sequence
from typing import Any

from ...broker import messages
from ...broker.errors import BrowserRefused
from ...core.contracts import Applied, NotApplied
from ...core.errors import UsageError
from ...core.origins import pattern_of
from ...engine.decorators import capability
from ...engine.operations import Operation
from ...engine.secrets import Secret
from .results import Page, page_of
from .staging import staged
from .visits import Visit

_mutation = capability(provider="browser", untrusted=True, risk="medium")


@_mutation
def browser_click(ref: str, double: bool = False) -> Page:
    """Click an element of the page, by its reference from the latest snapshot.

    It waits for a page that the click loads. Take a new snapshot to see what has changed.
    """
    return page_of(Visit().write(messages.Click(ref, double)))


@capability(provider="browser", untrusted=True, risk="medium", secret=["secret"])
def browser_type(ref: str, text: str = "", submit: bool = False, secret: str | None = None) -> Page:
    """Replace what a field of the page holds with a text. With `submit`, press Enter after it.

    `ref` is from the latest snapshot. Write a date as 2026-12-31. The text is recorded, so do not type a password or a
    card's number: ask a person to, with browser_takeover.
    """
    if text and secret:
        raise BrowserRefused("Give either `text` or `secret`, not both.")
    return page_of(Visit().write(messages.Type(ref, secret or text, submit, secret=bool(secret))))


@_mutation
def browser_select(ref: str, option: str | list[str]) -> Page:
    """Choose an option of a drop-down list by its text, or several if the list takes several."""
    return page_of(Visit().write(messages.Select(ref, [option] if isinstance(option, str) else option)))


@_mutation
def browser_press(key: str, ref: str | None = None) -> Page:
    """Press a key in the page, such as Enter, Tab, Escape, ArrowDown or Control+a.

    It goes to the element `ref`, or else to the one that has the focus.
    """
    return page_of(Visit().write(messages.Press(key, ref)))


@_mutation
def browser_dialog(accept: bool = True, text: str = "") -> Page:
    """Accept or dismiss the page's open alert, confirm or prompt dialog. `text` is the answer to a prompt."""
    return page_of(Visit().write(messages.Answer(accept, text)))


@capability(provider="browser", untrusted=True, risk="high")
def browser_upload(ref: str, path: str | list[str] | None = None, attachment: str | list[str] | None = None) -> Page:
    """Give files to the page: `path` for those in the workspace, `attachment` for the conversation's, by name or id.

    `ref` is a file field, or the button that asks for a file.
    """
    visit = Visit()
    with staged(visit, _listed(path), _listed(attachment)) as copies:
        return page_of(visit.write(messages.Upload(ref, copies)))


@capability(provider="browser", untrusted=True, requires_human=True)
def browser_takeover(reason: str) -> None:
    """Ask a person to take over the browser, and wait until they are done.

    Use it for a sign-in, a CAPTCHA or a payment. Open the page first, and say in `reason` what they should do there.
    Afterwards, take a new snapshot.
    """


def secret_typist(
    *secrets: Secret | str, origins: Sequence[str], name: str = "browser_type_secret"
) -> Operation[..., Page]:
    """A capability with which a model types one of these secrets, but only into pages from these origins."""
    if not secrets or not origins or isinstance(origins, str):
        raise UsageError("secret_typist() takes secrets, and a list of origins such as ['https://example.com'].")
    if not name.startswith("browser_"):
        raise UsageError(f"{name!r} must begin with browser_, which keeps it in order with the browser's other calls.")
    allowed = list(origins)
    for each in allowed:
        try:
            pattern_of(each)
        except ValueError:
            raise UsageError(
                f"{each!r} is not an origin. Give one with no path, such as https://example.com."
            ) from None

    def type_secret(ref: str, secret: str, submit: bool = False) -> Page:
        """Fill a field of the page with a secret that you name and never see. With `submit`, press Enter after it."""
        return page_of(Visit().write(messages.Type(ref, secret, submit, secret=True, origins=allowed)))

    typist = capability(
        type_secret,
        name=name,
        provider="browser",
        untrusted=True,
        risk="medium",
        secret={"secret": secrets},
        target=" ".join(allowed),
    )
    typist.reconciler(_ask_the_broker)
    return typist


def _ask_the_broker(*_: Any, **__: Any) -> Applied[Page] | NotApplied | None:
    found = Visit().recall()
    if found.report:
        return Applied(page_of(found.report), "The browser's broker carried it out, and kept its result.")
    if found.state == "barred":
        return NotApplied("The browser's broker was running, did not carry it out, and now refuses it.")
    return None


def _listed(given: str | list[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else given or []


for _write in (browser_click, browser_type, browser_select, browser_press, browser_dialog, browser_upload):
    _write.reconciler(_ask_the_broker)
