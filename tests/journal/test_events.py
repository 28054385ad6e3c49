"""Events are gapless, chained and free of content."""

import pytest
from support.database import Database
from support.executions import failure_of, only_wait

from interlock import ask, capability, parallel, receive, workflow
from interlock.core.records import Event, Execution

PRIVATE = "zebra-crossing"


@pytest.fixture
def handle(runtime):
    """An execution whose every input, answer, result and error has the private text in it."""

    @capability
    def mail(text: str) -> str:
        raise ValueError(text)

    @workflow
    def chatty(text: str):
        raise LookupError([ask(text, options=[text]), receive(text), parallel({"branch": lambda: mail(text)})])

    handle = runtime.start(chatty, PRIVATE)
    handle.steer(PRIVATE)
    handle.signal(PRIVATE, PRIVATE)
    runtime.answer(only_wait(handle, "question").id, PRIVATE)
    runtime.approve(only_wait(handle, "approval").id)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "applied", result=PRIVATE, evidence=PRIVATE)
    assert PRIVATE in str(failure_of(handle))
    return handle


@pytest.fixture
def database(runtime):
    with Database() as database:
        yield database


def first_break(runtime, handle):
    return runtime._parts.journal.read(
        lambda db: runtime._parts.journal.signer.first_break(
            db.get(Execution, handle.id), db.all(Event, "events_page", execution=handle.id, seq=0, limit=1000)
        )
    )


def test_events_are_gapless_and_say_whose_they_are(runtime, handle):
    events = handle.events()
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert {(event.run_id, event.execution_id) for event in events} == {(handle.id, handle.id)}
    assert {(event.source, event.attempt_id is None) for event in events} == {("library", True), ("worker", False)}
    assert first_break(runtime, handle) is None


def test_content_is_in_one_table_only(handle, database):
    holding = [name for name in database.columns() if PRIVATE in repr(database.execute(f"select * from {name}"))]
    assert holding == ["contents"]


def test_erasing_content_leaves_the_chain_whole(runtime, handle, database):
    database.execute("delete from contents")
    assert first_break(runtime, handle) is None


@pytest.mark.parametrize(
    "change",
    [
        *(f"update events set {column} = 'x' where seq = 5" for column in ("type", "source", "data", "subject_id")),
        "update events set at = at + 1 where seq = 5",
        "update events set attempt_id = 'x' where seq = 5",
        "delete from events where seq = 5",
        "delete from events where seq >= 5",
    ],
)
def test_a_changed_or_missing_event_breaks_the_chain_there(runtime, handle, database, change):
    database.execute("delete from contents")  # They refer to events.
    database.execute(change)
    assert first_break(runtime, handle) == 5
