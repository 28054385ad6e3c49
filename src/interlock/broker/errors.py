"""What the broker refuses, and what it cannot vouch for. Each error crosses the socket by its code."""

from ..core.errors import InterlockError, NotFound, NotPerformed


class BrowserRefused(NotPerformed):
    """The browser did not do it."""

    code = "browser_refused"


class BrowserUnavailable(BrowserRefused):
    """There is no browser on this machine, or it does not start."""

    code = "browser_unavailable"


class NoBroker(BrowserRefused):
    """No broker took the call."""

    code = "no_broker"


class BrowserLimit(BrowserRefused):
    code = "browser_limit"


class MethodRefused(BrowserRefused):
    """The allow-list does not have this method for this caller."""

    code = "method_refused"


class BadCredential(BrowserRefused):
    """The page belongs to another caller, or to a later attempt."""

    code = "bad_credential"


class OffLimits(BrowserRefused):
    code = "off_limits"


class NoPage(BrowserRefused):
    code = "no_page"

    def __init__(self, message: str = "No page is open. Open one with browser_open.") -> None:
        super().__init__(message)


class StaleReference(BrowserRefused):
    """The page must be looked at again."""

    code = "stale_reference"


class DialogOpen(BrowserRefused):
    code = "dialog_open"


class PersonInControl(BrowserRefused):
    code = "person_in_control"


class NotInControl(BrowserRefused):
    """A person acted without having taken control."""

    code = "not_in_control"


class NoBrowser(NotFound):
    """The conversation has no browser on this machine."""

    code = "no_browser"


class BrowserLost(InterlockError):
    """The call broke off. What it had sent to the page may have taken effect."""

    code = "browser_lost"


_ALL: list[type[InterlockError]] = [BrowserRefused, *BrowserRefused.__subclasses__(), NoBrowser, BrowserLost]
BY_CODE = {each.code: each for each in _ALL}
