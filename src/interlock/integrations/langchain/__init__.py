"""LangChain agents and LangGraph graphs as programs: `protect(graph, tools={"refund": Terms(risk="high")})`."""

from ...extras import importing

with importing("langchain"):
    from .program import protect

from ..terms import Terms

__all__ = ["Terms", "protect"]
