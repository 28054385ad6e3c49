"""What a row of Activity says of its work, and whether a search finds it."""

import itertools
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ..core.activity import Branch
from ..core.text import shorten
from ..core.values import dump, load
from ..journal.reader import Reader, listed

_READ_BYTES = 4096
"""Of each input. A page costs the same however long its messages are."""
_SHOWN_LENGTH = 200


def inputs_of(reader: Reader, found: Sequence[Branch]) -> dict[str, str | None]:
    """The start of each first and latest input, by execution. None if it was erased."""
    wanted = {each for branch in found for each in (branch.executions[0], branch.id)}
    rows = reader.rows("activity_inputs", ids=listed(wanted), bytes=_READ_BYTES) if wanted else []
    return {execution_id: _wording(_beginning(body)) if body else None for execution_id, body in rows}


def with_texts(reader: Reader, found: Sequence[Branch]) -> list[Branch]:
    inputs, failed = inputs_of(reader, found), [each.id for each in found if each.status == "failed"]
    errors = dict(reader.rows("activity_errors", ids=listed(failed), bytes=_READ_BYTES)) if failed else {}

    def described(branch: Branch) -> Branch:
        first, latest = inputs.get(branch.executions[0], ""), inputs.get(branch.id, "")
        if first is None or latest is None:
            return replace(branch, title="Its content was erased.", erased=True, commands=[])
        failure = _beginning(errors.get(branch.id) or b"{}")
        error = ": ".join(filter(None, [failure.get("type"), failure.get("message")]))
        return replace(
            branch,
            title=shorten(first, _SHOWN_LENGTH),
            latest_message=None if latest == first else shorten(latest, _SHOWN_LENGTH),
            error=shorten(error, _SHOWN_LENGTH) or None,
        )

    return [described(branch) for branch in found]


def is_named(branch: Branch, typed: str, keys: dict[str, str]) -> bool:
    """Whether its conversation, or the id or key of one of its executions, starts so."""
    as_id = typed.lower()
    return branch.conversation_id.startswith(typed) or any(
        each.startswith(as_id) or keys.get(each, "").startswith(typed)
        for each in (*branch.executions, *branch.children)
    )


def has_words(branch: Branch, typed: str, inputs: dict[str, str | None]) -> bool:
    """Whether each word is in its program's name, or in its first or latest input."""
    text = f"{branch.program} {inputs.get(branch.executions[0]) or ''} {inputs.get(branch.id) or ''}".casefold()
    return all(word in text for word in typed.casefold().split())


def _beginning(body: bytes) -> dict[str, Any]:
    if len(body) < _READ_BYTES:
        return load(body) or {}
    from pydantic_core import from_json

    try:
        return dict(from_json(body.decode(errors="ignore"), allow_partial="trailing-strings"))
    except ValueError:  # It is nested deeper than this parser goes.
        return {}


def _wording(given: dict[str, Any]) -> str:
    if isinstance(prompt := given.get("prompt"), str):
        return prompt
    return ", ".join(f"{name}={dump(value).decode()}" for name, value in itertools.islice(given.items(), 10))
