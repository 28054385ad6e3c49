"""What can be asked of a person, and which answers fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from .errors import UsageError
from .validating import schema_problem
from .values import Codec

_TEXT = {"type": "string"}


class Question(msgspec.Struct, frozen=True, omit_defaults=True):
    """One question of a group: free text, or one or many of `options`."""

    prompt: str
    options: Sequence[str] | None = None
    multiple: bool = False


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """The content of a wait."""

    prompt: str = ""
    options: list[str] | None = None
    multiple: bool = False
    questions: dict[str, Question] | None = None
    schema: dict[str, Any] | None = None
    """Every answer is checked against this JSON Schema."""
    note: str | None = None
    has_validators: bool = False
    """Only the worker can tell whether an answer fits, so its command stays accepted until then."""


decode_request = msgspec.json.Decoder(Request).decode


def build_request(
    prompt: str,
    options: Sequence[str] | None,
    multiple: bool,
    questions: Mapping[str, Question | str] | None,
    form: Codec | None,
) -> Request:
    if not isinstance(prompt, str):
        raise UsageError(f"ask() needs its prompt as text, not {type(prompt).__name__}.")
    if sum(kind is not None for kind in (options, questions, form)) > 1:
        raise UsageError("ask() takes only one of options=, questions= and form=.")
    if form is not None:
        return Request(prompt, schema=form.schema)
    if questions is None:
        schema = _schema(Question(prompt, options, multiple))
        return Request(prompt, None if options is None else list(options), multiple, schema=schema)
    if not questions:
        raise UsageError("ask() got an empty group. Give questions= at least one question.")
    group = {name: Question(item) if isinstance(item, str) else item for name, item in questions.items()}
    schema = {
        "type": "object",
        "properties": {name: _schema(question) for name, question in group.items()},
        "required": list(group),
        "additionalProperties": False,
    }
    return Request(prompt, questions=group, schema=schema)


def _schema(question: Question) -> dict[str, Any]:
    options = question.options
    if options is None and not question.multiple:
        return _TEXT
    if isinstance(options, str) or not options or not all(isinstance(option, str) for option in options):
        raise UsageError(f"The options of {question.prompt!r} must be a list of one or more strings.")
    one = {"type": "string", "enum": list(options)}
    return {"type": "array", "items": one, "uniqueItems": True} if question.multiple else one


def answer_problem(request: Request, value: Any) -> str | None:
    # The common answers need no validator, which is slow to import.
    if (
        isinstance(value, str)
        and not request.multiple
        and (value in (request.options or ()) or request.schema == _TEXT)
    ):
        return None
    return schema_problem(request.schema or {}, value)
