"""A server's programs, and words from the command line as their arguments. Only a JSON Schema says what those are."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import InvalidArguments, UsageError
from ..core.text import shorten, suggestion
from ..core.validating import schema_problem
from ..engine.secrets import takes_handles
from .arguments import NO_DATE, NO_JSON, NOT_JSON, json_of, no_option, sort_words, untyped
from .shapes import Schema, in_words, resolved

if TYPE_CHECKING:
    from ..client import Client
    from ..runtime.catalog import ProgramView


def served_program(client: "Client", target: str) -> "ProgramView":
    app, _, name = target.partition(".py:")
    if name or target.endswith(".py"):
        raise UsageError(
            f"A server runs its own code, and not {app.removesuffix('.py')}.py here. Name its program alone"
            + (f", as in {name}." if name else ".")
        )
    return client.program(target)


def tool_parameters(agent: "ProgramView", tool: str) -> "Parameters":
    tools = {each.name: each for each in agent.tools}
    if tool not in tools:
        hint = suggestion(tool, tools) or f" It has: {', '.join(tools) or 'none'}."
        raise InvalidArguments(
            f"The agent {agent.name} has no tool {shorten(tool, 80)!r} that a person may call.{hint}"
        )
    return Parameters(tool, tools[tool].parameters, tools[tool].positional)


class Parameters(NamedTuple):
    name: str
    schema: Schema
    """Of an object with a property for each."""
    positional: Sequence[str]
    rest: str | None = None
    extra: str | None = None

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        """JSON data by parameter name. The server has the last word on whether it fits."""
        fields = self._properties
        plain = [name for name in fields if name not in (self.rest, self.extra)]
        needing_values = [name for name in plain if fields[name].get("type") != "boolean"]
        positional, named = sort_words(list(words), needing_values, self._misfit)
        found = {
            name: self._value(name, fields.get(name, {}), word)
            for name, word in zip(self.positional, positional, strict=False)
        }
        if more := positional[len(self.positional) :]:
            if self.rest is None:
                raise self._misfit("too many arguments. Put quotes around text that has spaces")
            found[self.rest] = [self._value(self.rest, self._part(self.rest, "items"), word) for word in more]
        for name, word in named.items():
            if name in plain and name in found:
                raise self._misfit(f"multiple values for argument {name!r}")
            if name in plain:
                found[name] = self._value(name, fields[name], word)
            elif self.extra:
                value = self._value(name, self._part(self.extra, "additionalProperties"), word)
                found.setdefault(self.extra, {})[name] = value
            else:
                raise no_option(name, plain, self._takes)
        return found

    @property
    def _properties(self) -> dict[str, Schema]:
        return {name: resolved(field, self.schema) for name, field in self.schema.get("properties", {}).items()}

    def _part(self, name: str, keyword: str) -> Schema:
        part = self._properties.get(name, {}).get(keyword)
        return resolved(part, self.schema) if isinstance(part, dict) else {}

    def _value(self, name: str, schema: Schema, word: str) -> Any:
        if not schema.keys() - {"title", "description", "default", "$defs"}:
            return word if isinstance(schema.get("default"), str) else untyped(word)
        choices = list(_choices(schema, schema))
        formats, value = {each.get("format") for each in choices}, json_of(word)
        if "base64url" in formats:
            return base64.urlsafe_b64encode(os.fsencode(word)).decode()
        if any(each.get("type") == "string" and not each.keys() & {"format", "enum", "const"} for each in choices):
            return word
        problem = None
        if formats & {"date", "date-time"} and re.fullmatch(r"-?[\d.]+", word) and schema_problem(schema, value):
            problem = NO_DATE
        elif not schema_problem(schema, word):
            return word
        elif value is NOT_JSON and word.lstrip().startswith(("{", "[")):
            problem = NO_JSON
        elif any(takes_handles({**each, "$defs": {}}) for each in choices) and not isinstance(value, dict):
            problem = 'it takes the name of a secret, as {"secret": "NAME"}'  # This may be its value.
            word = ""
        if problem:
            raise self._misfit(f"argument {name!r} cannot be {repr(shorten(word, 80)) if word else 'that'}: {problem}")
        # `true` would pass for 1. The server reads yes and no.
        return word if value is NOT_JSON or (isinstance(value, bool) and schema_problem(schema, value)) else value

    def _misfit(self, problem: str) -> InvalidArguments:
        return InvalidArguments(f"{self.name}(): {problem}. {self._takes}")

    @property
    def _takes(self) -> str:
        stars = {self.rest: "*", self.extra: "**"}
        listed = (f"{stars.get(name, '')}{name}: {in_words(it, self.schema)}" for name, it in self._properties.items())
        return f"{self.name} takes ({', '.join(listed)})."


def _choices(part: Schema, whole: Schema) -> Iterator[Schema]:
    return (resolved(each, whole) for each in part.get("anyOf", [part]))
