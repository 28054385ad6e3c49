"""Taking the latest code, and the migrations that make old records fit it."""

import pytest
from support.executions import events

from interlock import CommandRejected, UsageError, step, workflow

sqlite_only = pytest.mark.store("sqlite")

APP = """
import os
from interlock import Applied, ask, step, workflow
from support import shop

@step
def pay(name: str) -> int:
    shop.pay(os.environ["SHOP"], name)
    return 1

@workflow
def main(who: str = "a") -> list:
    first = pay(who)
    ask("Go on?")
    second = pay("old")
    ask("Again?")
    return [first, second, "old"]
"""

TO_CENTS = """
@main.converts_result(pay)
def to_cents(dollars):
    return dollars * 100
"""


@pytest.fixture
def waiting(deployment, shop):
    deployment.variables["SHOP"] = shop.url
    deployment.write(app=APP)
    return deployment.start()


def test_the_latest_is_adopted_once_it_works_and_later_restarts_keep_it(deployment, waiting, shop):
    original = waiting.snapshot().revision
    deployment.edit("app", '"old"', '"new"')
    waiting.use_code("latest")
    deployment.work()
    assert waiting.snapshot().revision == original, "it has done no work yet"
    adopted = deployment.go_on(waiting)
    assert [effect.revision for effect in adopted.effects] == [original, adopted.revision]
    assert adopted.revision != original and len(events(waiting, "revision_adopted")) == 1
    deployment.edit("app", '"new"]', '"newest"]')
    assert deployment.finish(waiting) == [1, 1, "new"]
    assert shop.names == ["a", "new"]


@sqlite_only
def test_a_choice_that_was_made_on_an_old_snapshot_is_refused(waiting):
    version = waiting.snapshot().version
    waiting.use_code("keep", expected_version=version)
    with pytest.raises(CommandRejected, match="at version"):
        waiting.use_code("latest", expected_version=version)
    assert waiting.snapshot().code == "keep"


@sqlite_only
def test_the_setting_chooses_and_the_command_overrides_it(deployment, waiting):
    kept = deployment.start()
    kept.use_code("keep")
    deployment.edit("app", '"old"', '"new"')
    deployment.variables["INTERLOCK_CODE"] = "latest"
    deployment.go_on(waiting, kept)
    assert deployment.finish(waiting, kept) == [[1, 1, "new"], [1, 1, "old"]]


@sqlite_only
@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        (("pay(who)", 'pay("z")'), '"z"'),
        (("def pay", "def send", "= pay(", "= send("), "send"),
        (("-> int", "-> dict"), "does not fit"),
        (("name: str)", "name: str, rush: bool = False)", "pay(who)", "pay(who, True)"), '"rush":true'),
    ],
)
def test_steps_that_do_not_fit_pause_it_and_it_does_not_fall_back(deployment, waiting, shop, edit, shown):
    original = waiting.snapshot().revision
    deployment.edit("app", *edit)
    waiting.use_code("latest")
    paused = deployment.go_on(waiting)
    assert (paused.reason, paused.revision) == ("mismatch", original)
    assert shown in paused.explanation and paused.code_difference
    assert shop.names == ["a"]
    waiting.use_code("keep")
    waiting.resume()
    deployment.go_on(waiting)
    assert shop.names == ["a", "old"]


OPTIONAL = ("name: str)", "name: str, rush: bool = False)")


@sqlite_only
def test_a_new_optional_parameter_fits_the_calls_that_have_finished(deployment, waiting, shop):
    deployment.edit("app", *OPTIONAL, 'pay("old")', 'pay("new", rush=True)')
    waiting.use_code("latest")
    deployment.go_on(waiting)
    assert deployment.finish(waiting) == [1, 1, "old"]
    assert shop.names == ["a", "new"]


@sqlite_only
@pytest.mark.parametrize("verdict", ["not_applied", "abandon"])
def test_a_new_optional_parameter_does_not_fit_a_write_that_could_be_sent_again(deployment, waiting, shop, verdict):
    shop.drop_next_reply()
    [unknown] = deployment.go_on(waiting).waits
    deployment.runtime.resolve(unknown.effect_id, verdict)
    deployment.edit("app", *OPTIONAL)
    waiting.use_code("latest")
    paused = deployment.go_on(waiting)
    assert (paused.reason, 'pay {"name":"old"}' in paused.explanation, shop.names) == ("mismatch", True, ["a", "old"])


RENAMED = ("def pay", "def send", "= pay(", "= send(", '"old"]', '"old"]\nmain.renamed("pay", to=send)')


@pytest.mark.parametrize("edit", [OPTIONAL, RENAMED, OPTIONAL + RENAMED], ids=["optional", "renamed", "both"])
def test_a_fork_on_changed_code_is_held_where_its_origin_has_paid(deployment, waiting, shop, edit):
    deployment.edit("app", *edit)
    fork = deployment.runtime.handle(waiting.fork(code="latest").execution_id)
    deployment.go_on(waiting)
    [held] = deployment.go_on(fork).waits
    assert (held.reason, shop.names) == ("likely_duplicate", ["a", "old"])


CONVERTED = (
    *("name: str", "to: str", '"SHOP"], name', '"SHOP"], to', '"old"]'),
    '"old"]\n@main.converts_arguments(pay)\ndef name_became_to(old):\n    return {"to": old["name"]}',
)


def test_a_fork_with_converted_arguments_is_held_where_its_origin_has_paid(deployment, waiting, shop):
    deployment.edit("app", *CONVERTED)
    fork = deployment.runtime.handle(waiting.fork(code="latest").execution_id)
    waiting.use_code("keep")
    deployment.go_on(waiting)
    [held] = deployment.go_on(fork).waits
    assert (held.reason, shop.names) == ("likely_duplicate", ["a", "old"])


@pytest.mark.parametrize(
    ("converter", "paid"),
    [('old["name"]', ["b", "a"]), ('old["name"] if old["name"] != "b" else 1 / 0', ["b"])],
    ids=["converts", "fails"],
)
def test_a_repeat_of_an_unknown_write_is_held_after_its_arguments_were_converted(deployment, shop, converter, paid):
    deployment.variables["SHOP"] = shop.url
    deployment.write(app=APP)
    script = "import app, interlock\nwith interlock.Runtime() as runtime:\n"
    script += "    runtime.options(conversation='c').start(app.main, {!r}).wait()"
    shop.drop_next_reply()
    deployment.script(script.format("b"))
    deployment.edit("app", *CONVERTED, 'old["name"]', converter, '    ask("Go on?")', '    pay("b")')
    deployment.script(script.format("a"))
    unknown, held = deployment.runtime.inbox()
    assert (unknown.kind, held.reason, shop.names) == ("reconciliation", "likely_duplicate", paid)


MIGRATED = """
import os
from interlock import ask, step, workflow
from support import shop

@step
def send(to: str) -> int:
    shop.pay(os.environ["SHOP"], to)
    return 100

@workflow
def main(people: list[str]) -> list:
    first = send(people[0])
    ask("Go on?")
    second = send("new")
    ask("Again?")
    return [first, second]

main.renamed("pay", to=send)

@main.converts_result(send)
def to_cents(dollars):
    return dollars * 100

@main.converts_arguments(send)
def name_became_to(old):
    return {"to": old["name"]}

@main.converts_input
def several_people(old):
    return {"people": [old["who"]]}
"""


def test_migrations_apply_to_old_records_only_and_are_kept_with_the_revision(deployment, waiting, shop):
    deployment.write(app=MIGRATED)
    waiting.use_code("latest")
    assert deployment.go_on(waiting).reason == "question"
    deployment.edit("app", "dollars * 100", "dollars * 7")
    assert deployment.finish(waiting) == [100, 100]
    assert shop.names == ["a", "new"]


@sqlite_only
def test_a_converter_that_records_still_need_cannot_be_dropped(deployment, waiting):
    deployment.write(app=APP + TO_CENTS)
    waiting.use_code("latest")
    deployment.go_on(waiting)
    deployment.write(app=APP)
    waiting.use_code("latest")
    paused = deployment.go_on(waiting)
    assert paused.reason == "mismatch" and "to_cents" in paused.explanation


@sqlite_only
def test_a_failing_converter_pauses_it(deployment, waiting, shop):
    deployment.write(app=APP + TO_CENTS.replace("* 100", "/ 0"))
    waiting.use_code("latest")
    paused = deployment.go_on(waiting)
    assert paused.reason == "mismatch" and "ZeroDivisionError" in paused.explanation
    assert shop.names == ["a"]


def test_a_result_that_the_new_reconciler_finds_is_not_converted(deployment, waiting, shop):
    shop.drop_next_reply()
    assert deployment.go_on(waiting).reason == "reconciliation"
    deployment.write(app=APP + TO_CENTS + "@pay.reconciler\ndef find(name):\n    return Applied(100)\n")
    waiting.use_code("latest")
    deployment.work()
    assert deployment.finish(waiting) == [100, 100, "old"]
    assert shop.names == ["a", "old"]


@sqlite_only
def test_a_migration_names_a_step_and_a_converter_has_a_name():
    @step
    def pay() -> None: ...

    @workflow
    def main() -> None: ...

    with pytest.raises(UsageError, match="step or a capability"):
        main.renamed("old", to="pay")
    with pytest.raises(UsageError, match="name of its own"):
        main.converts_result(pay)(lambda old: old)
