"""When each conversation last changed. A cursor is a moment on this clock, so it tells nothing of others' work."""

import secrets
import time
from collections import OrderedDict
from collections.abc import Iterator

from ...core.approvals import Grant
from ...core.identity import LogEntry
from ...core.values import load
from ...governance import log
from ...journal.reader import Reader

_MAX_CONVERSATIONS = 20_000
_MAX_ENTRIES = 1000


class Recent:
    def __init__(self) -> None:
        self.now = 0
        self.floor = 0
        """What happened up to this moment is forgotten."""
        self.news_at = 0
        """Of anything but a step."""
        self.log_at = 0
        """Of the last entry in a governance log, after which everyone's access is in doubt."""
        self.governance_at: dict[str, int] = {}
        self.plugins_at: dict[str, int] = {}
        self.access_at: dict[tuple[str, str], int] = {}
        """By tenant and principal."""
        self._epoch = secrets.token_hex(6)
        self._began = time.monotonic_ns()
        self._conversations: OrderedDict[str, tuple[int, int]] = OrderedDict()
        """The moments of the last change and of the last news, the latest change last."""
        self._log_heads: dict[str, int] = {}

    def tick(self) -> None:
        self.now = max(self.now + 1, (time.monotonic_ns() - self._began) // 1000)

    def cursor(self) -> str:
        return f"{self._epoch}-{self.now}"

    def moment_of(self, cursor: str | None) -> int:
        """One that this process did not give out is before everything."""
        epoch, _, moment = (cursor or "").partition("-")
        ours = epoch == self._epoch and moment.isdecimal() and len(moment) < 20 and int(moment) <= self.now
        return int(moment) if ours else -1

    def changed_at(self, conversation_id: str) -> int:
        return self._conversations.get(conversation_id, (self.floor, 0))[0]

    def news_since(self, moment: int) -> Iterator[str]:
        for conversation_id, (changed_at, news_at) in reversed(self._conversations.items()):
            if changed_at <= moment:
                return
            if news_at > moment:
                yield conversation_id

    def note(self, changed: dict[str, bool] | None) -> None:
        """Takes what `Heads` found."""
        if changed is None:
            self.floor = self.now
            self._conversations.clear()
            return
        for conversation_id, is_news in changed.items():
            _, news_at = self._conversations.pop(conversation_id, (0, 0))
            self._conversations[conversation_id] = (self.now, self.now if is_news else news_at)
            self.news_at = self.now if is_news else self.news_at
        while len(self._conversations) > _MAX_CONVERSATIONS:
            self.floor = max(self.floor, self._conversations.popitem(last=False)[1][0])

    def read_log(self, reader: Reader, tenant: str) -> None:
        """A tenant's entries are written under one lock, so they do commit in order."""
        head, known = (last.seq if (last := log.head(reader, tenant)) else 0), self._log_heads.get(tenant)
        if known not in (None, head):
            self.log_at = self.news_at = self.now
            if 0 < head - known <= _MAX_ENTRIES:
                for entry in log.page(reader, tenant, known, _MAX_ENTRIES):
                    self._note_entry(reader, entry)
            else:
                self.note(None)
        self._log_heads[tenant] = head

    def _note_entry(self, reader: Reader, entry: LogEntry) -> None:
        tenant, subject = entry.tenant, entry.subject or ""
        if entry.type in ("executions_pruned", "store_restored"):
            self.note(None)
        elif entry.type in ("conversation_shared", "share_removed", "content_erased"):
            self.note({subject: True})
        elif entry.type.startswith("grant_") and (grant := reader.lookup(Grant, subject)):
            self.note({grant.conversation_id: True})
        elif entry.type.startswith(("plugin_", "tool_", "trigger_")):
            self.plugins_at[tenant] = self.now
        if entry.type == "share_removed":
            self.access_at[tenant, load(entry.data)["member"]] = self.now
        elif entry.type.startswith("principal_"):
            self.access_at[tenant, subject] = self.now
        self.governance_at[tenant] = self.now
