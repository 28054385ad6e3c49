"""A page's requests: judging its navigations, and following each write until it has an answer."""

from ..core.origins import origin_of
from . import scripts
from .chromium import Json
from .errors import OffLimits
from .tabs import Session
from .tunnels import STAND_IN, UNANSWERED

_PAUSED = [{"resourceType": kind} for kind in ("Document", "XHR", "Fetch", "Ping")]
"""Navigations, to be judged, and whatever may be a write."""


def watch(session: Session) -> None:
    session.send("Fetch.enable", patterns=_PAUSED, handleAuthRequests=True)
    session.send("Network.enable", maxTotalBufferSize=1, maxResourceBufferSize=1, maxPostDataSize=1)
    session.send("Page.addScriptToEvaluateOnNewDocument", source=scripts.HIDE_WORKERS, runImmediately=True)


def begun(session: Session, event: Json) -> None:
    """Unlike a pause, this comes from the page itself, and so ahead of its answer to any later command."""
    ended(session, event)  # A redirect is an answer, and keeps the id.
    awaited = session.tab.script_writes.get(event.get("frameId", ""))
    if awaited is not None and event.get("type") in ("XHR", "Fetch") and _is_write(event["request"]):
        awaited.add(event["requestId"])
        session.tab.sent_from[event["requestId"]] = event["frameId"]


def ended(session: Session, event: Json) -> None:
    for awaited in session.tab.script_writes.values():
        awaited.discard(event["requestId"])


def paused(session: Session, event: Json) -> None:
    if "responseStatusCode" in event or "responseErrorReason" in event:
        _write_ended(session, event)
    elif event["resourceType"] == "Document":
        session.tab.seat.context.browser.spawn(_judge_navigation(session, event))
    else:
        _let_go(session, event)


def _is_write(request: Json) -> bool:
    return request["method"] not in ("GET", "HEAD", "OPTIONS")


async def _judge_navigation(session: Session, event: Json) -> None:
    tab, context = session.tab, session.tab.seat.context
    is_main = not session.parent and event["frameId"] == session.frame_id
    try:
        await context.tunnels.boundary.check_url(event["request"]["url"])
    except OffLimits as refusal:
        reason = context.concealment.clean(str(refusal), 300)
        if is_main and tab.leaving:
            tab.refusal = OffLimits(reason)
        else:
            tab.seat.note(f"A navigation{'' if is_main else ' of a frame'} was blocked. {reason}")
        context.log("blocked", tab=tab.id, reason=reason)
        # Unlike any other failure, this one leaves the present page in place.
        session.tell("Fetch.failRequest", requestId=event["requestId"], errorReason="Aborted")
    else:
        if is_main:
            tab.posting = event["request"]["method"] != "GET"
        _let_go(session, event)


def _let_go(session: Session, event: Json) -> None:
    """A write is paused again at its answer."""
    tab, request_id, origin = session.tab, event["requestId"], origin_of(event["request"]["url"])
    if not origin or not _is_write(event["request"]):
        session.tell("Fetch.continueRequest", requestId=request_id)
        return
    if origin.scheme == "https":
        tab.seat.context.tunnels.writes.begin(request_id, origin)
    if event["resourceType"] == "Document":
        tab.unanswered_forms[event["frameId"]] = request_id
    session.tell("Fetch.continueRequest", requestId=request_id, interceptResponse=True)


def _write_ended(session: Session, event: Json) -> None:
    tab, tunnels, failed = session.tab, session.tab.seat.context.tunnels, "responseErrorReason" in event
    cut_off = (tunnels.writes.end(event["requestId"]) and failed) or event.get("responseStatusText") == STAND_IN
    if cut_off:
        tab.seat.note(UNANSWERED)
    if cut_off or (failed and origin_of(event["request"]["url"]) not in tunnels.failures):
        tab.lost_writes.add(event.get("networkId", ""))
    elif tab.unanswered_forms.get(event["frameId"]) == event["requestId"]:
        del tab.unanswered_forms[event["frameId"]]
    session.tell("Fetch.continueRequest", requestId=event["requestId"])


def decline_authentication(session: Session, event: Json) -> None:
    session.tab.seat.note("The site asked for HTTP authentication, which this browser does not offer.")
    session.tell(
        "Fetch.continueWithAuth", requestId=event["requestId"], authChallengeResponse={"response": "CancelAuth"}
    )
