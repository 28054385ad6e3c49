"""Refusing what would need erased content, or would do a pruned execution's work again."""

from ..core.errors import CommandRejected
from ..core.retention import Erased, Erasure, SpentId, Tombstone
from ..journal.reader import Reader


def refuse_if_erased(reader: Reader, conversation_id: str) -> None:
    if erasure := reader.lookup(Erasure, conversation_id):
        raise Erased(f"{erasure.notice} Nothing can go on from it. Start a new conversation.")


def refuse_if_spent(reader: Reader, tenant: str, spent_id: str, what: str) -> None:
    """`what` names the key or the command id as its sender knows it."""
    if spent := reader.lookup(SpentId, tenant, spent_id):
        notice = reader.get(Tombstone, spent.execution_id).notice
        raise CommandRejected(
            "pruned",
            f"Nothing was done, because {what} was used before. {notice} Under another, the work would be done again.",
        )
