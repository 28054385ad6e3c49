"""The steps that act on a page."""

from pathlib import Path

from ..core.origins import origin_of, pattern_of
from ..core.text import counted
from . import keys, pointing, scripts
from .concealment import quoted
from .errors import BrowserRefused, OffLimits
from .messages import Answer, Click, Press, Select, Type, Upload
from .references import Target, check_has_looked, stale
from .roles import states_of
from .tabs import Session
from .turns import Turn

_CHOOSER_SECONDS = 3.0
_PROBLEMS = {
    "disabled": "is disabled",
    "readonly": "is read-only",
    "not_text": "takes no text. Use browser_click or browser_select",
    "unfocused": "does not take the focus",
    "malformed": "does not take that value. Write a date as 2026-12-31, a time as 13:45 and a colour as #ff8800",
    "not_select": "is not a list of options. Click it, take a new snapshot, and click the option",
    "only_one": "takes exactly one option",
    "no_option": "has no such option, or that is disabled. Give it as the snapshot lists it",
}


async def click(turn: Turn, step: Click) -> None:
    tab, target = turn.seat.tab, turn.aim(step.ref)
    _check_not_file_field(target)
    if "disabled" in states_of(target.document, target.node, target.document.attributes(target.node)):
        await _check_enabled_by_now(target)
    tab.file_chooser = None
    turn.said.append(f"{'Double-clicked' if step.double else 'Clicked'} the {target.shown_as}.")
    await pointing.click(turn, target, 1 + step.double)
    await turn.settle(tab, target.document)
    if tab.file_chooser:
        turn.said.append("It asks for a file. Give it one with browser_upload and the same reference.")


async def type_text(turn: Turn, step: Type) -> None:
    tab, target = turn.seat.tab, turn.aim(step.ref)
    document, session = target.document, target.document.session
    origin = origin_of(document.url)
    if step.origins and not (origin and any(pattern_of(each).matches(origin) for each in step.origins)):
        raise OffLimits(f"That secret may be typed only at {', '.join(step.origins)}, and the field is elsewhere.")
    readiness = await turn.run_script(document, target.id, scripts.FOCUS, True)
    _check(turn, target, readiness)
    if step.secret or target.node in document.secret:
        tab.secret_nodes.add(document.identity(target.node))
        turn.context.concealment.typed(object(), step.text)
    turn.said.append(f"Typed into the {target.shown_as}.")
    if readiness == "set":
        _check(turn, target, await turn.run_script(document, target.id, scripts.SET_VALUE, step.text, commits=True))
    elif step.text:
        await turn.commit(session, "Input.insertText", [{"text": step.text}], last=not step.submit)
    else:
        await turn.commit(session, "Input.dispatchKeyEvent", keys.events("Delete"), last=not step.submit)
    if step.submit and not document.is_current:
        turn.complete = True
        turn.said.append("The page moved on at that, so Enter was not pressed.")
    elif step.submit:
        turn.said.append("Pressed Enter.")
        await turn.commit(session, "Input.dispatchKeyEvent", keys.events("Enter"))
    await turn.settle(tab, document)


async def select(turn: Turn, step: Select) -> None:
    tab, target = turn.seat.tab, turn.aim(step.ref)
    turn.said.append(f"Chose in the {target.shown_as}.")
    _check(turn, target, await turn.run_script(target.document, target.id, scripts.CHOOSE, step.options, commits=True))
    await turn.settle(tab, target.document)


async def press(turn: Turn, step: Press) -> None:
    tab, (key, modifiers) = turn.seat.tab, keys.parse(step.key)
    check_has_looked(tab)
    target = turn.aim(step.ref) if step.ref else None
    if target:
        _check(turn, target, await turn.run_script(target.document, target.id, scripts.FOCUS, False))
    named = "+".join([*modifiers, key]) if modifiers or len(key) > 1 else "a key"  # It may be part of a password.
    turn.said.append(f"Pressed {named}{f' in the {target.shown_as}' if target else ''}.")
    await turn.commit(
        target.document.session if target else tab.main, "Input.dispatchKeyEvent", keys.events(key, modifiers)
    )
    await turn.settle(tab, target.document if target else None)


async def answer(turn: Turn, step: Answer) -> None:
    if not (dialog := turn.seat.dialog):
        raise BrowserRefused("No dialog is open. One that the page draws itself is in its snapshot, with buttons.")
    tab = turn.seat.tab_named(dialog.tab)
    check_has_looked(tab)
    turn.said.append(f"{'Accepted' if step.accept else 'Dismissed'} the {dialog.kind} dialog {quoted(dialog.message)}.")
    await turn.commit(tab.main, "Page.handleJavaScriptDialog", [{"accept": step.accept, "promptText": step.text}])
    if tab.dialog is dialog:
        tab.dialog = None
    await turn.settle(tab)


async def upload(turn: Turn, step: Upload) -> None:
    tab, target = turn.seat.tab, turn.aim(step.ref)
    files = _staged_files(turn, step.staged)
    session, field_id = target.document.session, target.id
    if _is_file_field(target):
        await _check_enabled_by_now(target)
        takes_many = "multiple" in target.document.attributes(target.node)
    else:
        if not (chooser := await _open_chooser(turn, target)):
            turn.complete = True
            turn.said.append(f"Clicked the {target.shown_as}, but it asked for no file, so nothing was uploaded.")
            return await turn.settle(tab, target.document)
        session, field_id, takes_many = chooser
    if len(files) > 1 and not takes_many:
        if not turn.committed:
            raise BrowserRefused(f"The {target.shown_as} takes one file at a time.")
        turn.complete = True
        turn.said.append(f"Clicked the {target.shown_as}, but it takes one file at a time, so nothing was uploaded.")
        return None
    turn.said.append(f"Gave {counted(len(files), 'file')} to the {target.shown_as}. A form sends them when submitted.")
    await turn.commit(session, "DOM.setFileInputFiles", [{"files": files, "backendNodeId": field_id}])
    return await turn.settle(tab, target.document)


async def _open_chooser(turn: Turn, target: Target) -> tuple[Session, int, bool] | None:
    tab = turn.seat.tab
    tab.file_chooser = None
    await pointing.click(turn, target, last=False)
    await turn.context.changes.until(lambda: tab.file_chooser or not target.document.is_current, _CHOOSER_SECONDS)
    opened: tuple[Session, dict[str, object]] | None = tab.file_chooser
    if not opened or not isinstance(field_id := opened[1].get("backendNodeId"), int):
        return None
    return opened[0], field_id, opened[1]["mode"] == "selectMultiple"


def _staged_files(turn: Turn, staged: list[str]) -> list[str]:
    """Chromium would take any path at all."""
    own = (turn.context.browser.place.uploads / turn.context.home.key).resolve()
    files = [Path(own, each).resolve() for each in staged]
    if not files or not all(each.is_relative_to(own) and each.is_file() for each in files):
        raise OffLimits("Only files from the conversation's workspace, or its attachments, can be uploaded.")
    return [str(each) for each in files]


def _is_file_field(target: Target) -> bool:
    kind = target.document.attributes(target.node).get("type", "")
    return target.document.tags[target.node] == "INPUT" and kind.lower() == "file"


def _check_not_file_field(target: Target) -> None:
    if _is_file_field(target):
        raise BrowserRefused(f"The {target.shown_as} asks for a file. Give it one with browser_upload.")


async def _check_enabled_by_now(target: Target) -> None:
    """A button is often enabled by what was typed since the snapshot."""
    document = target.document
    for node in (target.node, *_groups_around(target)):
        flat = (await document.session.send("DOM.describeNode", backendNodeId=document.ids[node]))["node"]["attributes"]
        attributes = dict(zip(flat[::2], flat[1::2], strict=True))
        if "disabled" in attributes or attributes.get("aria-disabled") == "true":
            raise BrowserRefused(f"Nothing was done: the {target.shown_as} is disabled.")


def _groups_around(target: Target) -> list[int]:
    document = target.document
    return [
        each for each in range(target.node) if document.tags[each] == "FIELDSET" and document.ends[each] > target.node
    ]


def _check(turn: Turn, target: Target, outcome: str) -> None:
    """A script that names a problem has changed nothing."""
    if outcome == "gone" or outcome in _PROBLEMS:
        turn.committed = False
        if outcome == "gone":
            raise stale("The element is no longer on the page.")
        raise BrowserRefused(f"Nothing was done: the {target.shown_as} {_PROBLEMS[outcome]}.")
