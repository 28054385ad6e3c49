"""On whose behalf a call is made. It is judged as each of them, so a child, a handoff or a fork gains nothing."""

from typing import Literal, NamedTuple

from ..core.records import DEFAULT_TENANT, Execution
from ..journal.reader import Reader

CallerKind = Literal["workflow", "agent", "app"]

APP_CALL = "plugin-call"
"""The program that a plugin's button starts."""
_CALLERS: dict[str, CallerKind] = {"workflow": "workflow", "agent": "agent", "call": "app"}


class Actor(NamedTuple):
    principal: str
    source: str
    agent: str
    caller: CallerKind
    tenant: str = DEFAULT_TENANT


def actors_of(reader: Reader, execution: Execution, caller: CallerKind | None = None) -> tuple[Actor, ...]:
    """Those of the execution, of all above it, and of all that any of these was forked or retried from."""
    line, known = [execution], {execution.id}
    for each in line:
        for above in (each.parent_id, each.origin_id):
            if above and above not in known:
                known.add(above)
                line.append(reader.get(Execution, above))
    roles = [(_agent(each), "app" if each.program == APP_CALL else _CALLERS[each.kind]) for each in line]
    roles[0] = (roles[0][0], caller or roles[0][1])
    # A workflow is the author's own code, so it takes nothing away.
    roles = [role for role in roles if role[1] != "workflow"] or roles[:1]
    return tuple(
        dict.fromkeys(Actor(each.principal, each.source, *role, each.tenant) for each in line for role in roles)
    )


def _agent(execution: Execution) -> str:
    return {"workflow": "", "agent": execution.program, "call": execution.program.rpartition("/")[0]}[execution.kind]
