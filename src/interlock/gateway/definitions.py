"""A tool's definition, as far as it bears on what a call means."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

from ..core.text import suggestion
from ..core.validating import validator_of
from ..core.values import canonical
from .link import Json, Refused

_PINNED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")


def pinned_part(tool: Json) -> Json:
    return {field: tool[field] for field in _PINNED if tool.get(field) is not None}


def digest_of(tool: Json) -> str:
    return hashlib.sha256(canonical(pinned_part(tool))).hexdigest()


class Definition:
    """One for as long as the server defines the tool in the same way, so that it is hashed and compiled once."""

    def __init__(self, tool: Json) -> None:
        self.tool = tool
        self.digest = digest_of(tool)
        self.text = canonical(tool)
        """To compare, since for == true is 1."""

    @staticmethod
    def of(tool: Json, earlier: "Definition | None") -> "Definition":
        return earlier if earlier and earlier.text == canonical(tool) else Definition(tool)

    @staticmethod
    def among(definitions: Mapping[str, "Definition"], route: str, tool: str) -> "Definition":
        if tool not in definitions:
            raise Refused(
                f"The MCP server {route!r} has no tool {tool!r}.{suggestion(tool, definitions)}", "unknown_tool"
            )
        return definitions[tool]

    def check(self, route: str, pin: str, arguments: Json) -> None:
        if pin != self.digest:
            raise Refused(
                f"The definition of {route}.{self.tool['name']} is not the one under which this call was authorized, "
                "so nothing was sent. Review the change with `interlock routes`.",
                "definition_changed",
            )
        self.check_arguments(route, arguments)

    def check_arguments(self, route: str, arguments: Json) -> None:
        name = f"{route}.{self.tool['name']}"
        try:
            error = next(self._validator.iter_errors(arguments), None)
        except Exception as fault:  # A server's schema can fail in any way: a $ref elsewhere, a pattern, a wrong type.
            raise Refused(
                f"The inputSchema of {name} cannot be checked ({type(fault).__name__}), so nothing was sent. It must "
                "be valid JSON Schema, with no $ref to another document.",
                "bad_schema",
            ) from None
        if error:
            where = "".join(f"{step}: " for step in error.absolute_path)
            problem = (
                error.message if len(error.message) <= 300 else f"{error.message[:150]} ... {error.message[-150:]}"
            )
            raise Refused(
                f"The arguments do not fit {name}, so nothing was sent: {where}{problem}.", "invalid_arguments"
            )

    @functools.cached_property
    def _validator(self) -> Any:
        schema = self.tool.get("inputSchema", {})
        return validator_of({"allOf": [schema]} if isinstance(schema, bool) else schema, formats=False)
