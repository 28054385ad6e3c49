"""Tenants: those who share a store and its workers, and nothing else."""

import re

from .records import DEFAULT_TENANT, Record

SEPARATOR = "::"
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")


class Tenant(Record, frozen=True):
    """The default tenant is the organization itself. It has no record, and so no quota and no rules of its own."""

    table = "tenants"
    key = ("name",)

    name: str
    created_at: float
    disabled: bool = False
    max_running: int | None = None
    max_unfinished: int | None = None
    policy: str | None = None
    """Its own rules, which only ask and deny."""
    version: int = 1


def within(tenant: str, conversation_id: str) -> str:
    """A conversation's whole id. Each tenant has ids of its own, so none can take another's or find it taken."""
    prefix = "" if tenant == DEFAULT_TENANT else tenant + SEPARATOR
    return conversation_id if conversation_id.startswith(prefix) else prefix + conversation_id


def names_a_tenant(conversation_id: str) -> bool:
    head, separator, _ = conversation_id.partition(SEPARATOR)
    return bool(separator and NAME.fullmatch(head))
