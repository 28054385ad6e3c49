"""`Conversation`: turns of agents, as a graph of messages that can be read, watched and added to."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from ..agents import Agent, Message
from ..agents.transcript import Turn, turns_up_to
from ..core import records
from ..core.attachments import Attachable, File, StoredFile, checked
from ..core.errors import NotFound, UsageError
from ..core.failures import for_log
from ..core.paging import Listing, cursor_at, place_of
from ..core.records import Effect, Execution, Status
from ..core.text import visible
from ..core.transitions import TERMINAL
from ..core.values import Codec
from ..engine.admission import Placement
from ..engine.context import current
from ..engine.programs import Program
from ..evidence.absences import refuse_if_erased
from ..governance import directory
from ..journal.reader import Reader
from .handle import Handle
from .parts import Parts
from .starting import Starter
from .threads import Thread, ThreadReader, WhenBusy, members_of
from .withholding import shown_to

T = TypeVar("T")


class ConversationBranch(msgspec.Struct, frozen=True):
    """One path through the graph, from its first turn to one that nothing follows."""

    id: str
    """Its last turn's execution."""
    turns: list[str]
    status: Status
    """Of its first unfinished turn, or else of its last."""
    last_turn_at: float


class Chunk(msgspec.Struct, frozen=True):
    """Some text of a reply that is being written."""

    execution_id: str
    message_id: str
    dispatch: int
    """When this rises, the reply has started over: drop the text so far."""
    text: str


class Conversation:
    """It exists from its first turn on. Where a method takes `after` or `turn`, the default is the latest turn."""

    def __init__(self, parts: Parts, conversation_id: str | None = None) -> None:
        self.id = parts.access.whole_id(parts.host.new_id() if conversation_id is None else conversation_id)
        self._parts = parts
        Placement(conversation=self.id)  # Refuses an id that no start would take.

    def __repr__(self) -> str:
        return f"<Conversation {self.id}>"

    def send(
        self,
        agent: Program[..., T],
        prompt: str = "",
        *,
        attachments: Sequence[Attachable] = (),
        history: Sequence[Any] = (),
        key: str | None = None,
        after: str | None = None,
        when_busy: WhenBusy | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Handle[T]:
        """A new turn or, if the message is steered in, the turn that the branch is busy with.

        `attachments` are paths or `File`s: images, PDFs and text.
        """
        options = Starter(self._parts, Placement(key, self.id, after, budget=dict(budget or {}), when_busy=when_busy))
        if not (files := checked(attachments, self._parts.settings.max_attachment_bytes)):
            return options.start(_as_partner(agent), prompt, history)
        return options.start_with_files(as_own_agent(agent, "takes no attachments"), prompt, history, files)

    def call(
        self,
        agent: Agent[Any],
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        after: str | None = None,
    ) -> Handle[Any]:
        """Calls one of the agent's tools with no model deciding. It passes the gate, and later turns see it."""
        plain = Codec(Any).to_plain(arguments or {}, self._parts.settings.limits)
        as_own_agent(agent, "calls its tools only itself").check_call(tool, plain)
        return Starter(self._parts, Placement(key, self.id, after)).start(agent.forced_call, tool, plain)

    def compact(self, agent: Agent[Any], *, key: str | None = None, after: str | None = None) -> Handle[str]:
        """Has the agent's model summarize the branch, so that later turns are shown less. Gives the summary."""
        if not self._parts.journal.show(lambda reader: self._branch(reader, after, 1)):
            raise UsageError(f"The conversation {self.id!r} has no messages, so there is nothing to compact.")
        compaction = as_own_agent(agent, "is compacted only by that framework's own means").compaction
        return Starter(self._parts, Placement(key, self.id, after)).start(compaction)

    def thread(self, through: str | None = None, *, limit: int = 20, cursor: str | None = None) -> Thread:
        """One snapshot of the last turns and workflows of the branch that goes through a turn, and of open waits."""
        _check_limit(limit)

        def read(reader: Reader) -> Thread:
            def find_turn(turn: str) -> Execution:
                if (found := self._branch(reader, turn, 1)[0]).message_id is None:
                    raise UsageError(f"Execution {found.id} is a child, not a turn of the conversation {self.id!r}.")
                return found

            if (row := self._row(reader)) is None:
                raise directory.no_conversation(self.id)
            threads = ThreadReader(reader, self._parts.access, row, find_turn)
            return threads.read(through, limit, cursor, self._parts.settings.when_busy)

        return self._parts.journal.show(read)

    def messages(
        self, turn: str | None = None, *, limit: int | None = None, cursor: str | None = None
    ) -> Listing[Message]:
        """The messages of the branch up to the end of a turn, the oldest first. `limit` counts turns, from the end."""
        if limit is not None:
            _check_limit(limit)

        def read(reader: Reader) -> Listing[Message]:
            turns = self._branch(reader, turn if cursor is None else place_of(cursor, tuple[str])[0], limit)
            found = [message for each in turns for message in Turn(reader, each).messages()]
            earlier = cursor_at(turns[0].follows_id) if turns and turns[0].follows_id else None
            return Listing([shown_to(self._parts.access, reader, each) for each in found], earlier)

        return self._parts.journal.show(read)

    def attachment(self, attachment_id: str) -> File:
        """The file that one of its messages refers to."""

        def read(reader: Reader) -> File:
            self._parts.access.require(reader, "content", self.id)
            if self._row(reader):
                refuse_if_erased(reader, self.id)
                if found := reader.lookup(StoredFile, self.id, visible(attachment_id)):
                    return File(found.name, found.body)
            raise NotFound(f"The conversation {self.id!r} has no such attachment. Its messages list their ids.")

        return self._parts.journal.show(read)

    def unfinished(self, turn: str | None = None) -> list[Handle[Any]]:
        """The branch's turns that have not ended: the one that it is busy with, then those queued behind."""
        turns = self._parts.journal.show(lambda reader: self._branch(reader, turn))
        return [Handle(self._parts, each.id, None) for each in turns if each.status not in TERMINAL]

    def branches(self) -> list[ConversationBranch]:
        """The one with the latest turn comes last."""
        executions = self._parts.journal.show(
            lambda reader: (
                reader.all(Execution, "executions_of_conversation", conversation=self.id) if self._seen(reader) else []
            )
        )
        turns = {each.id: each for each in executions if each.message_id and self._is_ours(each)}
        followed = {each.follows_id for each in turns.values()}
        branches = []
        for last in (each for each in turns.values() if each.id not in followed):
            path = [last]
            while path[-1].follows_id:
                path.append(turns[path[-1].follows_id])
            status = next((each.status for each in reversed(path) if each.status not in TERMINAL), last.status)
            branches.append(ConversationBranch(last.id, [each.id for each in reversed(path)], status, last.created_at))
        return branches

    def members(self) -> list[str]:
        """The principal that began it, then those with whom it is shared."""
        return self._parts.journal.show(lambda reader: members_of(reader, row) if (row := self._row(reader)) else [])

    def share(self, principal: str) -> None:
        """Gives a principal access. What it may do here is still up to its own permissions."""
        self._share(principal, shared=True)

    def unshare(self, principal: str) -> None:
        self._share(principal, shared=False)

    def _share(self, name: str, *, shared: bool) -> None:
        access = self._parts.access
        self._parts.journal.write(
            lambda tx: directory.share(tx, access, self.id, name, shared=shared), access.caller.source, flush=True
        )

    @contextlib.contextmanager
    def watch(self, on_text: Callable[[Chunk], None]) -> Iterator[None]:
        """Passes on the text that this runtime's worker streams. `on_text` runs on its thread: do not block."""
        if (worker := self._parts.worker) is None:
            raise UsageError("Only a working runtime streams text. Use `with Runtime() as runtime`, or call work().")

        self._parts.access.require_first(self._parts.journal, "content")
        hear = self._parts.heeding(
            "content", lambda effect, text: on_text(Chunk(effect.execution_id, effect.id, effect.dispatches, text))
        )

        def watcher(effect: Effect, text: str) -> None:
            if effect.kind == "model" and current().conversation_id == self.id:
                try:
                    hear(effect, text)
                except Exception as error:  # A broken display is no reason to fail the reply.
                    logging.getLogger("interlock").error("A watcher of %s failed.\n%s", self.id, for_log(error))

        worker.watchers.append(watcher)
        try:
            yield
        finally:
            worker.watchers.remove(watcher)

    def _branch(self, reader: Reader, turn: str | None, limit: int | None = None) -> list[Execution]:
        if turn is None:
            last = reader.first(Execution, "execution_latest_turn", conversation=self.id)
            return turns_up_to(reader, last, limit) if self._seen(reader) and last and self._is_ours(last) else []
        last = self._parts.access.find(reader, Execution, turn)
        if last.kind == "workflow" or not self._is_ours(last):
            raise UsageError(f"Execution {last.id} is not an agent's in the conversation {self.id!r}.")
        return turns_up_to(reader, last, limit)

    def _row(self, reader: Reader) -> records.Conversation | None:
        row = reader.lookup(records.Conversation, self.id) if self._seen(reader) else None
        return row if row and row.tenant == self._parts.caller.tenant else None

    def _seen(self, reader: Reader) -> bool:
        """One that the caller has no access to reads like one that has not begun."""
        self._parts.access.require(reader, "read")
        return self._parts.access.sees(reader, self.id)

    def _is_ours(self, execution: Execution) -> bool:
        return (execution.conversation_id, execution.tenant) == (self.id, self._parts.caller.tenant)


def _check_limit(limit: Any) -> None:
    if type(limit) is not int or not 0 < limit < 2**31 - 1:
        raise UsageError(f"The limit must be a whole number from 1, not {limit!r}.")


def as_own_agent(given: Any, limit: str) -> Agent[Any]:
    if not isinstance(agent := _as_partner(given), Agent):
        raise UsageError(f"{agent.name} is another framework's agent, which {limit}. Send it a message with text.")
    return agent


def _as_partner(given: Any) -> Program[..., Any]:
    if not isinstance(given, Program) or given.kind != "agent":
        raise UsageError(f"{given!r} is not an Agent. Start a workflow with runtime.options(conversation=...).start().")
    return given
