"""Agents of the OpenAI Agents SDK as programs: `protect(agent, tools={"refund": Terms(risk="high")})`."""

from ...extras import importing

with importing("openai-agents"):
    from .program import protect

from ..terms import Terms

__all__ = ["Terms", "protect"]
