"""Keys, as the events that Chromium takes."""

from collections.abc import Collection
from typing import Any

from ..core.text import shorten, suggestion
from .errors import BrowserRefused

_MODIFIERS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": 8}
_CODES = {
    **{"Backspace": 8, "Tab": 9, "Enter": 13, "Shift": 16, "Control": 17, "Alt": 18, "Escape": 27, "PageUp": 33},
    **{"PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40},
    **{"Insert": 45, "Delete": 46, "Meta": 91},
    **{f"F{number}": 111 + number for number in range(1, 13)},
}
_NAMES = {name.lower(): name for name in _CODES} | {"space": " ", "ctrl": "Control", "cmd": "Meta", "esc": "Escape"}


def parse(chord: str) -> tuple[str, list[str]]:
    """`Control+a` as its key and its modifiers."""
    held, _, last = chord[:-1].rpartition("+")
    key, *modifiers = (_NAMES.get(each.lower(), each) for each in (last + chord[-1:], *filter(None, held.split("+"))))
    if not is_known(key) or not _MODIFIERS.keys() >= set(modifiers):
        raise BrowserRefused(
            f"{shorten(chord, 40)!r} is not a key.{suggestion(key, _CODES)} Give one character or a name such as "
            "Enter, Tab, Escape or ArrowDown, perhaps after modifiers, as in Control+a."
        )
    if uses_clipboard(key, modifiers):
        raise BrowserRefused("The clipboard is off limits, as all conversations would share it. Type the text instead.")
    return key, modifiers


def is_known(key: str) -> bool:
    return key in _CODES or (len(key) == 1 and key.isprintable())


def uses_clipboard(key: str, modifiers: Collection[str]) -> bool:
    command = "Control" in modifiers or "Meta" in modifiers
    return (command and key.lower() in ("c", "v", "x", "insert")) or (
        "Shift" in modifiers and key in ("Insert", "Delete")
    )


def bits(modifiers: Collection[str]) -> int:
    return sum(_MODIFIERS[each] for each in set(modifiers))


def events(key: str, modifiers: Collection[str] = (), action: str = "press") -> list[dict[str, Any]]:
    code, number = key, _CODES.get(key, 0)
    if key == " ":
        code, number = "Space", 32
    elif len(key) == 1:
        plain = key.isascii() and key.isalnum()
        code, number = (f"{'Digit' if key.isdigit() else 'Key'}{key.upper()}", ord(key.upper())) if plain else ("", 0)
    text = "" if set(modifiers) - {"Shift"} else "\r" if key == "Enter" else key * (len(key) == 1)
    common = {"key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": bits(modifiers)}
    down = {**common, "type": "keyDown" if text else "rawKeyDown", "text": text}
    return [down] * (action != "up") + [{**common, "type": "keyUp"}] * (action != "down")
