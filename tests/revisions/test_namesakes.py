"""One process may hold several programs of one name. After a restart each execution finds its own, or pauses."""

import pytest

FACTORY = """
import os
from dataclasses import dataclass
from interlock import ask, spawn, step, workflow

@dataclass(frozen=True)
class Account:
    name: str

class Client:
    def __init__(self, name):
        self.name = name

    def run(self) -> str:
        ask("Go on?")
        return self.name + " old"

def name_of(account):
    return account["name"] if isinstance(account, dict) else getattr(account, "name", account)

def make(account):
    calls = []

    @step
    def pay() -> str:
        calls.append(1)
        return name_of(account) + " old"

    @workflow
    def payout() -> str:
        pay()
        ask("Go on?")
        return pay()

    return payout

def first():
    return FLOWS[0]
"""

START_FIRST = """
import app, interlock
with interlock.Runtime() as runtime:
    print(runtime.start(app.first()).wait(60).id)
"""

sqlite_only = pytest.mark.store("sqlite")


def start_first(deployment, made):
    deployment.write(app=FACTORY + made)
    return deployment.runtime.handle(deployment.script(START_FIRST))


@sqlite_only
@pytest.mark.parametrize(
    "made",
    [
        'FLOWS = [make(each) for each in ("eu", "us")]',
        'FLOWS = [make({"name": each}) for each in ("eu", "us")]',
        'FLOWS = [make(Account(each)) for each in ("eu", "us")]',
        'FLOWS = {i: make(Client(each)) for i, each in enumerate(["eu", "us"])}',
        'eu = make("eu"); us = make("us"); FLOWS = [eu]',
        'eu = make(Client("eu")); us = make(Client("us")); FLOWS = [eu]',
        'eu = workflow(Client("eu").run); us = workflow(Client("us").run); FLOWS = [eu]',
    ],
)
def test_each_execution_finds_its_own_program(deployment, made):
    assert deployment.finish(start_first(deployment, made)) == "eu old"


def test_so_do_old_code_the_latest_code_and_a_fork_and_no_value_is_stored(deployment):
    deployment.variables["EU"] = "eu-secret"
    made = 'FLOWS = [make(each) for each in (os.environ["EU"], "us")]'
    kept, updated = start_first(deployment, made), start_first(deployment, made)
    deployment.edit("app", 'name_of(account) + " old"', 'name_of(account) + " new"')
    updated.use_code("latest")
    assert deployment.finish(kept, updated) == ["eu-secret old", "eu-secret new"]
    fork = deployment.runtime.handle(updated.fork().execution_id)
    assert deployment.finish(fork) == "eu-secret new"


@sqlite_only
def test_a_captured_secret_is_not_stored(deployment, tmp_path):
    deployment.variables["KEY"] = "captured-secret"
    deployment.write(app=FACTORY.replace("name_of(account) +", "account[:2] +") + 'main = make(os.environ["KEY"])')
    assert deployment.finish(deployment.start()) == "ca old"
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".interlock").iterdir() if path.is_file())
    assert b"payout" in stored and b"captured-secret" not in stored


@sqlite_only
def test_a_child_finds_its_own_program(deployment):
    parent = "\n@workflow\ndef main() -> str:\n    return spawn(FLOWS[0]).result()"
    deployment.write(app=FACTORY + 'FLOWS = [make(each) for each in ("eu", "us")]' + parent)
    handle = deployment.start()
    assert deployment.finish(handle, deployment.runtime.handle(handle.snapshot().children[0])) == ["eu old"] * 2


@sqlite_only
def test_it_pauses_while_its_own_is_not_among_them(deployment):
    handle = start_first(deployment, 'FLOWS = [make(each) for each in ("eu", "us")]')
    deployment.edit("app", '"eu"', '"uk"')
    paused = deployment.go_on(handle)
    assert paused.reason == "missing_code" and "none holds the values" in paused.explanation
    deployment.edit("app", '"us"', '"eu", "us"')
    handle.resume()
    assert deployment.finish(handle) == "eu old"


@sqlite_only
def test_it_pauses_if_nothing_tells_them_apart(deployment):
    handle = start_first(deployment, 'FLOWS = [make(Client(each)) for each in ("eu", "us")]')
    paused = deployment.go_on(handle)
    assert paused.reason == "missing_code" and "name=" in paused.explanation
    deployment.edit("app", '"eu", "us"', '"eu",')
    handle.resume()
    assert deployment.finish(handle) == "eu old"


@sqlite_only
@pytest.mark.parametrize(
    ("made", "removed"),
    [
        ('FLOWS = [make(each) for each in ("eu", "us",)]', '"eu", '),
        ('eu = make(Client("eu")); FLOWS = [eu]\nus = make(Client("us"))', 'eu = make(Client("eu")); FLOWS = [eu]'),
    ],
)
def test_the_only_one_left_stands_in_only_once_a_person_accepts_it(deployment, made, removed):
    handle = start_first(deployment, made)
    deployment.edit("app", removed, "")
    assert deployment.go_on(handle).reason == "code_changed"
    handle.resume()
    assert deployment.finish(handle) == "us old"


@sqlite_only
def test_a_repeated_key_does_not_hand_the_execution_to_another_closure(deployment):
    deployment.write(app=FACTORY + 'FLOWS = [make(each) for each in ("eu", "us")]')
    start = START_FIRST.replace("runtime.start(app.first())", "runtime.options(key='k').start(app.FLOWS[{}])")
    handle = deployment.runtime.handle(deployment.script(start.format(0)))
    answer = "    runtime.answer(runtime.handle({0!r}).snapshot().waits[0].id, 'yes')\n    runtime.until_idle(60)\n"
    deployment.script(start.format(1) + answer.format(handle.id))
    assert handle.snapshot().result == "eu old"
