"""An execution finishes on the code that it started with."""

import contextlib

import apsw
import pytest
from support.executions import events

from interlock import CommandRejected

sqlite_only = pytest.mark.store("sqlite")

APP = """
import os
from dataclasses import dataclass
from interlock import Applied, ask, capability, current, spawn, step, workflow
from support import shop

URL = os.environ["SHOP"]
BONUS = "old"

@dataclass
class Slip:
    name: str

def label(name):
    return f"{name}-{BONUS}"

@step
def pay(name: str) -> Slip:
    shop.pay(URL, label(name), current().idempotency_key)
    return Slip(name)

@workflow
def main() -> list[str]:
    first = pay("a")
    ask("Go on?")
    return [first.name, pay("b").name]
"""


@pytest.fixture
def deployment(deployment, shop):
    deployment.variables["SHOP"] = shop.url
    deployment.write(app=APP)
    return deployment


def test_the_original_finishes_on_the_old_code_and_show_gives_the_difference(deployment, shop, cli):
    old = deployment.start()
    deployment.edit("app", '"old"', '"new"', "{name}-", "{name}+")
    deployment.work()
    shown = cli.run("show", old.id).stdout
    assert "-'old'" in shown and "+'new'" in shown and "@@ app:label" in shown
    assert deployment.finish(old) == ["a", "b"]
    assert deployment.finish(deployment.start()) == ["a", "b"]
    assert shop.names == ["a-old", "b-old", "a+new", "b+new"]


def test_a_deleted_workflow_finishes_although_its_steps_and_imports_are_gone_too(deployment, shop):
    handle = deployment.start()
    deployment.write(app=APP[: APP.index("def label")].replace("from interlock", "#").replace("from support", "#"))
    deployment.work()
    assert handle.snapshot().code_difference == "app no longer defines app:main."
    handle.use_code("latest")
    assert deployment.go_on(handle).reason == "missing_code"
    handle.use_code("keep")
    handle.resume()
    assert deployment.finish(handle) == ["a", "b"]
    assert shop.names == ["a-old", "b-old"]


@sqlite_only
def test_a_value_that_is_gone_pauses_until_it_is_back(deployment, shop):
    handle = deployment.start()
    deployment.edit("app", "URL", "ADDRESS")
    paused = deployment.go_on(handle)
    assert paused.reason == "missing_code" and "app:URL" in paused.explanation
    handle.resume()
    assert deployment.go_on(handle).reason == "missing_code"
    assert shop.names == ["a-old"]
    deployment.edit("app", "BONUS =", "URL = ADDRESS\nBONUS =")
    handle.resume()
    assert deployment.finish(handle) == ["a", "b"]


def test_a_changed_class_pauses_until_a_person_accepts_exactly_that_change(deployment, shop):
    handle = deployment.start()
    deployment.edit("app", "    name: str\n", "    name: str\n    cents: int = 0\n")
    paused = deployment.go_on(handle)
    assert paused.reason == "code_changed" and "+    cents: int = 0" in paused.explanation
    handle.resume()
    deployment.edit("app", "int = 0", "int = 1")
    assert deployment.go_on(handle).reason == "code_changed"
    assert shop.names == ["a-old"]
    handle.resume()
    assert deployment.finish(handle) == ["a", "b"]
    assert len(events(handle, "code_accepted")) == 1


@sqlite_only
@pytest.mark.parametrize(("version", "reason"), [("1.3", None), ("2.0", "code_changed"), (None, "missing_code")])
def test_a_package_may_change_within_its_major_version(deployment, processes, version, reason):
    processes.write("site-packages/acme.py", "def word():\n    return 'acme'\n")
    metadata = processes.write("site-packages/acme.dist-info/METADATA", "Name: acme\nVersion: 1.2\n")
    deployment.edit("app", "import os", "import os, sys\nsys.path.append('site-packages')\nimport acme")
    deployment.edit("app", "first.name", "acme.word()")
    handle = deployment.start()
    if version:
        metadata.write_text(f"Name: acme\nVersion: {version}\n")
    else:
        metadata.unlink()
        metadata.parent.rmdir()
    after = deployment.go_on(handle)
    assert after.reason == reason
    if reason:
        assert "acme" in after.explanation
    else:
        assert after.result == ["acme", "b"] and len(events(handle, "packages_changed")) == 1


@sqlite_only
def test_old_code_needs_the_approval_that_todays_needs(deployment, shop):
    handle = deployment.start()
    deployment.edit("app", "@step", "@capability(risk='high')", '"old"', '"new"')
    [wait] = deployment.go_on(handle).waits
    assert wait.kind == "approval" and shop.names == ["a-old"]
    deployment.runtime.approve(wait.id)
    deployment.finish(handle)
    assert shop.names == ["a-old", "b-old"]


@sqlite_only
def test_todays_policy_decides_for_old_code(deployment, processes, shop):
    handle = deployment.start()
    deployment.edit("app", '"old"', '"new"')
    rule = """[[rule]]\nname = "no more"\ndecision = "deny"\nwhen = 'capability.name == "pay"'"""
    failed = deployment.go_on(handle, INTERLOCK_POLICY=str(processes.write("policy.toml", rule)))
    assert (failed.reason, failed.effects[-1].revision, shop.names) == ("denied", failed.effects[0].revision, ["a-old"])


@sqlite_only
def test_old_code_needs_the_entitlement_that_todays_needs(deployment, shop):
    deployment.runtime.principals.create("ann", allow=("control", "content"))
    deployment.edit("app", "@step", "@capability(operation='query')")
    token = deployment.runtime.principals.create_token("ann").token
    script = f"""
        import app, interlock
        with interlock.Runtime() as runtime:
            print(runtime.acting_as({token!r}).start(app.main).wait().id)
    """
    handle = deployment.runtime.handle(deployment.script(script))
    deployment.edit("app", "'query'", "'query', scope='payments'", '"old"', '"new"')
    failed = deployment.go_on(handle)
    assert (failed.reason, "'payments'" in failed.traceback, shop.names) == ("denied", True, ["a-old"])


RECONCILER = """
@pay.reconciler
def find(name: str):
    return Applied(Slip("found " + BONUS)) if shop.find(URL, current().idempotency_key) else None

@workflow"""


@sqlite_only
def test_the_old_reconciler_settles_the_old_step(deployment, shop):
    deployment.edit("app", "\n@workflow", RECONCILER)
    handle = deployment.start()
    deployment.edit("app", '"old"', '"new"')
    shop.drop_next_reply()
    assert deployment.finish(handle) == ["a", "found old"]
    assert shop.names == ["a-old", "b-old"]


@sqlite_only
def test_a_reconciler_that_is_written_later_is_used(deployment, shop):
    handle = deployment.start()
    deployment.edit("app", "\n@workflow", RECONCILER)
    shop.drop_next_reply()
    assert deployment.finish(handle) == ["a", "found old"]


FAMILY = """
from interlock import ask, capability, spawn, workflow

@workflow
def child() -> str:
    ask("Child?")
    return "old"

tool = capability(child, operation="query")

@workflow
def main() -> list[str]:
    return [spawn(child).result(), tool(), "old"]
"""


def test_an_old_parent_starts_old_children_and_each_keeps_its_own_revision(deployment):
    deployment.write(app=FAMILY)
    parent, alone = deployment.start(), deployment.start("child")
    deployment.edit("app", '"old"', '"new"')
    first = deployment.runtime.handle(parent.snapshot().children[0])
    first.use_code("latest")
    second = deployment.runtime.handle(deployment.go_on(parent).children[1])
    assert second.snapshot().revision == alone.snapshot().revision != first.snapshot().revision
    assert deployment.finish(parent) == ["new", "old", "old"]


def test_a_fork_and_a_retry_keep_the_revision_unless_told_otherwise(deployment, shop):
    deployment.edit("app", "    return [first", '    assert BONUS == "new"\n    return [first')
    failed = deployment.start()
    assert deployment.go_on(failed).status == "failed"
    deployment.edit("app", 'BONUS = "old"', 'BONUS = "new"')
    receipts = [failed.retry(), failed.fork(), failed.retry(code="latest")]
    retry, fork, fixed = (deployment.runtime.handle(each.execution_id) for each in receipts)
    assert deployment.finish(fixed) == ["a", "b"]
    assert [each.snapshot().status for each in (retry, fork)] == ["failed", "failed"]
    assert "assert BONUS == 'new'" in retry.snapshot().traceback
    assert retry.snapshot().revision == failed.snapshot().revision != fixed.snapshot().revision
    assert shop.names == ["a-old", "b-new"]


def refusal(handle, **options):
    with pytest.raises(CommandRejected) as refused:
        handle.fork(**options)
    assert refused.value.code == "missing_code"
    return str(refused.value)


def test_a_fork_is_refused_the_latest_code_of_a_deleted_program(deployment):
    handle = deployment.start()
    deployment.write(app=APP[: APP.index("@workflow")])
    deployment.work()
    assert "no latest code" in refusal(handle, code="latest")
    assert len(deployment.runtime.executions()) == 1
    kept = deployment.runtime.handle(handle.fork(code="keep").execution_id)
    assert deployment.go_on(kept).reason == "question"


@sqlite_only
def test_a_fork_is_refused_old_code_that_was_not_retained_and_has_changed(deployment):
    deployment.edit("app", 'def label(name):\n    return f"{name}-{BONUS}"', 'exec("def label(name): return name")')
    handle = deployment.start()
    deployment.edit("app", "Go on?", "Sure?")
    deployment.work()
    assert handle.fork(code="keep").state == "applied"
    deployment.edit("app", "return name", "return name * 2")
    deployment.work()
    assert "app:label could not be retained" in refusal(handle, code="keep")
    assert handle.fork(code="latest").state == "applied"


@sqlite_only
def test_a_fork_is_refused_a_revision_that_the_store_has_lost(deployment):
    handle = deployment.start()
    revision = handle.snapshot().revision
    with contextlib.closing(apsw.Connection(".interlock/interlock.db")) as store:
        store.execute("delete from documents where id = ?", (revision,))
    assert f"no longer has revision {revision}" in refusal(handle)


AGENT = """
from interlock import Agent, ask, capability, workflow
from support.models import Strict, call

@capability(operation="query")
def look() -> str:
    return "old tool"

@workflow
def confirm() -> str:
    ask("Sure?")
    return "old workflow"

def respond(messages):
    results = [part.content for message in messages for part in message.parts if part.part_kind == "tool-return"]
    return [call("confirm"), call("look"), " | ".join([messages[-1].instructions, *results])][len(results)]

model = Strict(respond)
confirming = capability(confirm, operation="query")
main = Agent("helper", model=model, instructions="old words", capabilities=[look, confirming])
"""


@sqlite_only
@pytest.mark.parametrize("deleted", [False, True])
def test_an_agent_keeps_its_instructions_and_tools(deployment, deleted):
    deployment.write(app=AGENT)
    handle = deployment.start("main", "Hello")
    deployment.edit("app", '"old ', '"new ', "main =", "# main =" if deleted else "main =")
    result = deployment.finish(handle)
    assert "new" not in result and all(f"old {each}" in result for each in ("words", "workflow", "tool"))


ASYNC = """
from interlock import aio, capability, workflow

@capability(operation=lambda action: "query" if action in ("list", "purge") else "mutation")
async def files(action: str) -> str:
    return action + " old"

@workflow
async def main() -> list[str]:
    await aio.ask("Go on?")
    return [await files("list"), await files("purge")]
"""


@sqlite_only
def test_old_async_code_is_a_query_only_where_todays_classifier_agrees(deployment):
    deployment.write(app=ASYNC)
    handle = deployment.start()
    deployment.edit("app", ' old"', ' new"', '("list", "purge")', '("list",)')
    [wait] = deployment.go_on(handle).waits
    assert (wait.kind, wait.arguments) == ("approval", {"action": "purge"})
    deployment.runtime.approve(wait.id)
    assert deployment.finish(handle) == ["list old", "purge old"]
