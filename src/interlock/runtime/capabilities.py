"""Every capability that an application, the store's plugins and the routes offer."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from ..agents import Agent
from ..core.errors import UsageError
from ..engine import project
from ..engine.children import Delegation
from ..engine.operations import Operation
from ..engine.programs import Program
from ..integrations import Protected
from ..plugins.views import CapabilityView, capability_view

if TYPE_CHECKING:
    from .runtime import Runtime


class OfferedCapability(CapabilityView, frozen=True):
    plugin: str | None
    """The plugin that it is from, if it is not the application's."""
    agents: list[str]
    """The agents that offer it to their models."""
    route: str | None = None
    """The route whose tool it is."""
    held: bool = False
    """Its server has changed it, and nobody has accepted that yet."""


def offered_capabilities(runtime: "Runtime", programs: Iterable[Program[..., Any]]) -> list[OfferedCapability]:
    """It needs `read`. Capabilities of one name are listed apart if they differ."""
    plugins = runtime.plugins.all()
    programs = list(programs)
    namespaces = [*project.own_modules(), *(getattr(sys.modules.get(each.module), "__dict__", {}) for each in programs)]
    declared = [value for namespace in namespaces for value in list(namespace.values()) if _is_capability(value)]
    agents = _agents([*programs, *(each.program for each in declared if isinstance(each, Delegation))])
    found: list[tuple[CapabilityView, str | None, set[str]]] = []

    def add(view: CapabilityView, plugin: str | None, offering: Iterable[Program[..., Any]]) -> None:
        names = {each.name for each in offering if "agent" in view.callers}
        if same := next((entry for entry in found if entry[0] == view), None):
            same[2].update(names)
        else:
            found.append((view, plugin, names))

    for agent in agents:
        for tool in agent.tools.values():
            view = capability_view(tool.operation)
            parameters = {name: each for name, each in view.parameters.items() if name in tool.parameters}
            add(replace(view, parameters=parameters, required=tool.definition.schema["required"]), None, [agent])
    delegates = [
        op.program for it in agents for tool in it.tools.values() if isinstance(op := tool.operation, Delegation)
    ]
    for protected in (each for each in (*programs, *delegates) if isinstance(each, Protected)):
        for operation in protected.offered():
            add(replace(capability_view(operation), callers=["agent"]), None, [protected])
    tools = {tool.operation for agent in agents for tool in agent.tools.values()}
    for operation in (each for each in declared if each not in tools):
        try:
            add(capability_view(operation), None, [])
        except UsageError:  # Its annotations cannot be stored, so nothing can call it.
            continue
    for plugin in plugins:
        for view in plugin.capabilities:
            add(view, plugin.name, [each for each in agents if {plugin.name, view.name}.intersection(each.plugins)])
    entries = [OfferedCapability(**asdict(view), plugin=plugin, agents=sorted(names)) for view, plugin, names in found]
    return sorted(entries, key=lambda each: (each.plugin or "", each.name)) + _remote_tools(runtime)


def _remote_tools(runtime: "Runtime") -> list[OfferedCapability]:
    """As they are pinned for the caller's account."""
    return [
        OfferedCapability(
            **{field: getattr(tool, field) for field in CapabilityView.__struct_fields__},
            plugin=None,
            agents=[],
            route=route.name,
            held=tool.state == "held",
        )
        for route in runtime.routes.all()
        if route.enabled
        for tool in runtime.routes.get(route.name).tools
        if tool.state != "withdrawn" and tool.account in (None, runtime.caller.principal)
    ]


def _is_capability(value: object) -> bool:
    """By its type, since `isinstance` would wake an application's lazy objects."""
    return issubclass(type(value), Operation) and vars(value)["contract"].kind == "capability"


def _agents(programs: list[Program[..., Any]]) -> list[Agent[Any]]:
    """Those among the programs, and all that they delegate or hand over to."""
    found: list[Agent[Any]] = []
    while programs:
        if isinstance(agent := programs.pop(), Agent) and agent not in found:
            found.append(agent)
            programs += [op.program for tool in agent.tools.values() if isinstance(op := tool.operation, Delegation)]
    return found
