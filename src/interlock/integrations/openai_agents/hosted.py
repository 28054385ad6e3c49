"""The tools whose calls never reach the effect path."""

from collections.abc import Collection
from typing import Any

from agents import (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ProgrammaticToolCallingTool,
    ShellTool,
    ToolSearchTool,
    WebSearchTool,
)

from ...core.errors import UsageError
from ..surveys import HOSTED, refusal_of_hosted


def judged(tool: Any, allowed: Collection[str]) -> dict[str, str]:
    """Why it is unprotected, by its name. Refuses one that may write."""
    if isinstance(tool, ToolSearchTool | ProgrammaticToolCallingTool):  # They only lead to calls of other tools.
        return {}
    if isinstance(tool, WebSearchTool | FileSearchTool | CodeInterpreterTool | ImageGenerationTool):
        return {tool.name: HOSTED}
    if not isinstance(tool, HostedMCPTool | ShellTool):
        raise UsageError(
            f"Interlock cannot protect a {type(tool).__name__}, and each replay would do its actions again. Offer "
            "them as function tools instead."
        )
    name = tool.tool_config["server_label"] if isinstance(tool, HostedMCPTool) else tool.name
    if name not in allowed:
        raise UsageError(refusal_of_hosted(name, "Let it run here"))
    return {name: HOSTED}
