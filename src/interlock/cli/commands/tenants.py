"""Tenants and their quotas."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from rich.text import Text
from typer import Argument, Option

from ...core.errors import UsageError
from ...runtime.tenants import TenantView
from ..arguments import limit_of
from ..invocation import Backend, Invocation
from ..screen import Part, table, text
from .options import Group

Name = Annotated[str, Argument(metavar="NAME")]
Running = Annotated[str | None, Option(metavar="N", help="Executions that run at once, or none.")]
Unfinished = Annotated[str | None, Option(metavar="N", help="Executions that have not ended, or none.")]


def list_tenants(cli: Invocation) -> None:
    """List tenants, with their quotas and what they use."""
    found = cli.listed(lambda runtime: runtime.tenants.all())
    cli.report(found, lambda: _table(found) if found else [text("No tenants but the default one.")])


def create(cli: Invocation, name: Name, max_running: Running = None, max_unfinished: Unfinished = None) -> None:
    """Add a tenant. With INTERLOCK_TENANT=NAME, other commands then act in it."""
    quotas = _quotas(max_running, max_unfinished)
    _report(cli, lambda runtime: runtime.tenants.create(name, **quotas), create=True)


def change(cli: Invocation, name: Name, max_running: Running = None, max_unfinished: Unfinished = None) -> None:
    """Set or lift its quotas."""
    if not (quotas := _quotas(max_running, max_unfinished)):
        raise UsageError("Name a quota to change, such as --max-running 20.")
    _report(cli, lambda runtime: runtime.tenants.change(name, **quotas))


def disable(cli: Invocation, name: Name) -> None:
    """Stop its tokens and triggers, and pause its executions before their next effect."""
    _report(cli, lambda runtime: runtime.tenants.disable(name))


def enable(cli: Invocation, name: Name) -> None:
    """Let it work again."""
    _report(cli, lambda runtime: runtime.tenants.enable(name))


def _quotas(max_running: str | None, max_unfinished: str | None) -> dict[str, Any]:
    given = {"max_running": max_running, "max_unfinished": max_unfinished}
    return {name: limit_of(word) for name, word in given.items() if word is not None}


def _report(cli: Invocation, work: Callable[[Backend], TenantView], *, create: bool = False) -> None:
    with cli.runtime(create=create) as runtime:
        tenant = work(runtime)
    cli.report(tenant, lambda: _table([tenant]))


def _table(found: Sequence[TenantView]) -> list[Text]:
    rows: list[list[Part]] = [
        [
            each.name,
            ("disabled", "yellow") if each.disabled else "active",
            _of(each.running, each.max_running),
            _of(each.unfinished, each.max_unfinished),
            "its own too" if each.has_policy else "",
        ]
        for each in found
    ]
    return table(rows, ["NAME", "STATE", "RUNNING", "UNFINISHED", "POLICY"])


def _of(used: int, quota: int | None) -> str:
    return f"{used:,}" if quota is None else f"{used:,} of {quota:,}"


GROUP = Group(
    "tenants",
    "Share the store among tenants.",
    {"list": list_tenants, "create": create, "change": change, "disable": disable, "enable": enable},
    list_tenants,
)
