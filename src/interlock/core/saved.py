"""Files that people save, and what their editors and shells put into them unasked."""

import re
import tomllib
from typing import Any

_STRAYS = {
    "\0": "UTF-16 in it, as PowerShell's >> writes. Save it as UTF-8",
    "[\u2018\u2019\u201c-\u201e]": "a curly quote. Type a straight one in its place",
    "[\xa0\u202f]": "a no-break space. Type an ordinary one in its place",
}


def stray_in(text: str, line: int) -> str:
    """What is hard to see on a line that did not parse, to follow the parser's message, or nothing."""
    written = "".join(text.split("\n")[line - 1 : line])
    return next((f". That line has {what}" for stray, what in _STRAYS.items() if re.search(stray, written)), "")


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{error}{stray_in(text, line_of(error) or 0)}") from None


def line_of(error: ValueError) -> int | None:
    """Where `parse_toml` failed."""
    found = re.search(r"\(at line (\d+), [^(]*$", str(error))
    return int(found[1]) if found else None
