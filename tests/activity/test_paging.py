"""Pages, filters and search, on both stores."""

import itertools
import random

import pytest
from activity.ordering import branches
from support.executions import PATIENCE, only_wait, reaches
from support.models import Scripted
from support.waiting import until

from interlock import Agent, Runtime, UsageError, ask, sleep, spawn, workflow
from interlock.core.activity import GROUPS, Records
from interlock.core.paging import BadCursor, cursor_at
from interlock.core.records import Command, Effect, Execution, Wait
from interlock.evidence import activity
from interlock.journal import statements

pytestmark = pytest.mark.store("sqlite", "postgres")


@workflow(name="echo")
def echo(text: str) -> str:
    return text


@workflow(name="asking")
def asking() -> str:
    return ask("Well?")


@workflow(name="dozing")
def dozing() -> None:
    sleep(86_400)


@workflow(name="failing")
def failing() -> None:
    raise ValueError("Out of tea.")


@workflow(name="parent")
def parent(asks: bool, waits: bool) -> None:
    children = [spawn(asking if asks else dozing) for _ in range(2)]
    for child in children if waits else ():
        child.result()


def pages(read, limit, **filters):
    page = read(limit=limit, **filters)
    yield from page
    while page.next:
        yield from (page := read(limit=limit, cursor=page.next, **filters))


def ids(rows):
    return [each.id for each in rows]


def ended(handle):
    handle.wait(PATIENCE)
    return handle


def holder(runtime, name, *allow, **options):
    runtime.principals.create(name, allow=allow, **options)
    return runtime.acting_as(runtime.principals.create_token(name).token, source="http")


def by_the_rules(runtime):
    """The branches of all records at once."""

    def read(reader):
        orders = {Execution: "rowid", Effect: "planned_seq", Wait: "opened_at, opened_seq", Command: "accepted_seq"}
        queries = {kind: f"select * from {kind.table} order by {order}" for kind, order in orders.items()}
        return Records(*([kind(*row) for row in reader._execute(query, ())] for kind, query in queries.items()))

    return branches(runtime._parts.journal.read(read))


def test_pages_of_any_size_give_what_the_rules_make_of_the_whole_store(runtime, monkeypatch):
    chance, other = random.Random(7), holder(runtime, "other", "read", "control", "content")
    agent = Agent("support", model=Scripted("Fine."))
    for number in range(3):
        turns = [
            ended((first := chance.choice([runtime, other])).options(conversation=f"c{number}").start(agent, "hi"))
        ]
        for _ in range(3):
            sender = chance.choice([runtime, first])
            turns.append(ended(sender.options(after=chance.choice(turns).id).start(agent, "more")))
    turns[0].fork()  # It starts paused.
    runtime.options(conversation="c0").start(echo, "outside the messages")
    ended(other.start(failing)).retry()
    ended(other.start(echo, "twice")).fork()
    for asks, waits in itertools.product([True, False], repeat=2):
        chance.choice([runtime, other]).start(parent, asks, waits)
    reaches(paused := other.start(dozing), "waiting")
    paused.pause()
    runtime.start(dozing), other.start(asking)
    resting = ("waiting", "paused", "completed", "failed")
    until(lambda: all(each.status in resting for each in runtime.executions()))

    everything = by_the_rules(runtime)
    assert {each.group for each in everything} == set(GROUPS)
    assert [each.program for each in everything if not each.linked] == ["echo"]
    monkeypatch.setattr(activity, "MAX_LEADS", 2)
    monkeypatch.setattr(activity, "MAX_LOOKED_UP", 2)
    for limit in (1, 3, 100):
        assert [
            (each.id, each.reasons, each.linked, each.executions, each.children)
            for each in pages(runtime.activity, limit)
        ] == [(each.id, each.reasons, each.linked, each.executions, each.children) for each in everything]
    for name in ("program", "status", "principal", "source", "conversation_id", "group"):
        for value in {getattr(each, name) for each in everything}:
            found = pages(runtime.activity, 4, **{name.removesuffix("_id"): value})
            assert ids(found) == [each.id for each in everything if getattr(each, name) == value], (name, value)
    middle = sorted(each.since for each in everything)[len(everything) // 2]
    assert ids(pages(runtime.activity, 4, since=middle)) == [each.id for each in everything if each.since >= middle]
    assert ids(pages(runtime.activity, 4, until=middle)) == [each.id for each in everything if each.since < middle]
    seen = {each.conversation_id for each in other.executions()}
    assert ids(pages(other.activity, 2)) == [each.id for each in everything if each.conversation_id in seen]
    counts = runtime.activity_counts()
    for group in GROUPS:
        assert getattr(counts, group) == activity.BranchCount(sum(each.group == group for each in everything), False)
    assert runtime.activity_counts(up_to=2).history == activity.BranchCount(2, True)


@pytest.mark.parametrize("listing", ["executions", "activity"])
def test_no_row_is_skipped_or_repeated_while_others_are_added_and_pruned(runtime, listing):
    started = [ended(runtime.start(echo, str(number))).id for number in range(6)]
    first = getattr(runtime, listing)(limit=2)
    ended(runtime.start(echo, "newer"))
    assert ids(first) + ids(getattr(runtime, listing)(cursor=first.next)) == started[::-1]

    reaches(kept := runtime.start(dozing), "waiting")
    ended(runtime.start(echo, "newest"))
    only = {"group": "history"} if listing == "activity" else {}
    first = getattr(runtime, listing)(limit=1, **only)
    runtime.retention.prune(older_than=0)
    assert ids(getattr(runtime, listing)(cursor=first.next, **only)) == ([] if only else [kept.id])


def test_the_inbox_goes_on_from_a_wait_that_was_settled(runtime):
    waits = [only_wait(runtime.options(conversation=f"c{n % 2}").start(asking), "question").id for n in range(5)]
    first = runtime.inbox(2)
    for wait in first:
        runtime.answer(wait.id, "yes")
    waits.append(only_wait(runtime.start(asking), "question").id)
    assert ids(first) + ids(runtime.inbox(cursor=first.next)) == waits
    assert ids(pages(runtime.inbox, 1, conversation="c0", kind="question")) == [waits[2], waits[4]]
    assert runtime.inbox(kind="approval") == holder(runtime, "other", "read").inbox(conversation="c0") == []


def test_executions_by_status_program_and_conversation(runtime):
    one, two, failed = (
        ended(runtime.options(conversation="c").start(*call)) for call in [(echo, "1"), (echo, "2"), (failing,)]
    )
    elsewhere = ended(runtime.start(echo, "3"))
    assert ids(pages(runtime.executions, 1, program="echo")) == [elsewhere.id, two.id, one.id]
    assert ids(pages(runtime.executions, 1, conversation="c", status="completed")) == [two.id, one.id]
    assert ids(runtime.executions(status="failed")) == [failed.id]
    assert runtime.activity(status="failed")[0].error == "ValueError: Out of tea."


def test_a_search_finds_names_and_words_but_no_text_that_is_withheld(runtime):
    agent, chat = Agent("support", model=Scripted("Fine.")), runtime.conversation("case-7")
    turns = [ended(chat.send(agent, text)) for text in ("My Teapot broke " + "é" * 9000, "in between", "100% 谢谢")]
    job = ended(runtime.options(key="invoice-12").start(echo, "kettle"))
    reader = holder(runtime, "reader", "read", all_conversations=True)
    stranger = holder(runtime, "stranger", "read", "content")

    names = {turns[0].id[:9].upper(): turns[2], "case-": turns[2], "supp": turns[2], "invoice-1": job, "ECHO": job}
    words = {"broke teapot": turns[2], "谢谢": turns[2], "%": turns[2], " kettle ": job}
    for typed, handle in (names | words).items():
        assert ids(runtime.activity(search=typed)) == [handle.id], typed
        assert ids(reader.activity(search=typed)) == [handle.id] * (typed in names), typed
        assert reader.activity_counts(search=typed).history.count == (typed in names)
        assert stranger.activity(search=typed) == []
    assert runtime.activity(search="between") == runtime.activity(search="teapot kettle") == []
    assert runtime.activity(search="teapot")[0].title.startswith("My Teapot broke éé")
    [hidden] = reader.activity(search="case-7")
    assert (hidden.withheld, hidden.title, hidden.latest_message) == (True, "<withheld>", "<withheld>")


def test_a_search_stops_and_says_how_far_it_looked_but_finds_a_key_however_old(monkeypatch):
    monkeypatch.setattr(activity, "MAX_LEADS", 5)
    with Runtime(worker=False) as runtime:
        needle = runtime.options(key="hay-1").start(echo, "needle")
        straws = [runtime.start(echo, "straw") for _ in range(30)]
        worded = runtime.start(echo, "about hay-1")

        stopped = runtime.activity(search="needle", limit=1)
        assert stopped == []
        assert straws[0].snapshot().created_at < stopped.searched_to < straws[-1].snapshot().created_at
        assert ids(pages(runtime.activity, 1, search="needle")) == [needle.id]
        assert ids(runtime.activity(search="hay-1", limit=1)) == [needle.id]
        assert ids(pages(runtime.activity, 1, search="hay-1")) == [needle.id, worded.id]
        assert runtime.activity_counts(search="needle", up_to=1).in_progress == activity.BranchCount(0, True)


def test_a_page_takes_as_many_statements_whatever_its_size(monkeypatch):
    with Runtime(worker=False) as runtime:
        for number in range(40):
            runtime.start(echo, str(number))
        asked, named = [], statements.named
        monkeypatch.setattr(statements, "named", lambda name: asked.append(name) or named(name))

        def cost(limit):
            asked.clear()
            assert len(runtime.activity(group="in_progress", limit=limit)) == limit
            return len(asked)

        cost(1)
        assert cost(2) == cost(30)


def test_text_that_no_store_can_hold_matches_nothing_and_a_bad_cursor_is_refused(runtime):
    ended(runtime.start(echo, "a"))
    for text in ("\0", "\ud800", "\U0010ffff", "' or 1=1 --"):
        for name in ("search", "program", "principal", "source", "conversation"):
            assert runtime.activity(**{name: text}) == []
        assert runtime.executions(program=text) == runtime.executions(conversation=text) == []
        assert runtime.inbox(conversation=text) == []
    forged = [cursor_at(1.0, 2**70), cursor_at(1.0, 1, "\0"), cursor_at("history", None, 1.0, "\0", ""), "?"]
    for read, cursor in itertools.product([runtime.executions, runtime.inbox, runtime.activity], forged):
        with pytest.raises(BadCursor):
            read(cursor=cursor)
    with pytest.raises(BadCursor):
        runtime.activity(group="history", cursor=cursor_at("in_progress", None, 1.0, "a", "a"))
    with pytest.raises(UsageError, match="limit"):
        runtime.activity(limit=0)
