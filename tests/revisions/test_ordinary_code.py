"""Each kind of application code is edited on disk while an execution waits."""

import pytest

pytestmark = pytest.mark.store("sqlite")

KINDS = """
from __future__ import annotations

import contextlib
import functools
import http.client
import os
import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING

import pydantic

import helpers
import shop.prices
from helpers import fee as imported_fee
from interlock import ask, step, workflow
from starred import *

if TYPE_CHECKING:
    from nowhere import Ghost

print("top level", file=open("imports.log", "a"))

WORD = "old"
DERIVED = f"{WORD}!".upper()
FIRST, SECOND = "old", 2
TABLE = {"word": "old", "rate": Decimal("1.5"), "delay": timedelta(days=1)}
PATTERN = re.compile("old")
RULES = {"a": lambda: "old"}
PAIR = [lambda: "same", lambda: "old"]
one, other = (lambda: "same"), (lambda: "old")
client = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))


class Colour(Enum):
    RED = "red"


@dataclass(frozen=True)
class Terms:
    word: str


class Order(pydantic.BaseModel):
    terms: Terms
    colour: Colour = Colour.RED


class Greeter:
    def greet(self, word: str) -> str:
        return word


TERMS = Terms("old")
greet = step(Greeter().greet)


def suffixed(suffix):
    def decorate(fn):
        @functools.wraps(fn)
        def wrapper(*args, **kwargs):
            return fn(*args, **kwargs) + suffix + "-old"

        return wrapper

    return decorate


class counted:
    def __init__(self, fn):
        self.fn = fn

    def __call__(self):
        return self.fn()


def make(word):
    local = "old"
    return lambda: [word, local]


def join(left, right):
    return left + right + "old"


closure = make("old")
by_constant = make(WORD)
bound = functools.partial(join, "old", right=WORD)


@suffixed("-old")
def decorated():
    return "old"


@counted
def wrapped_by_class():
    return "old"


@functools.lru_cache(maxsize=2)
def cached():
    return "old"


@contextlib.contextmanager
def managed():
    yield "old"


def defaults(a="old", *, b=WORD, ghost: Ghost = None):
    def inner(unused: Ghost = None):
        return a + b

    return inner()


def even(n):
    return "old" if n == 0 else odd(n - 1)


def odd(n):
    return even(n - 1)


def lazily():
    import late
    from late import word

    return word() + late.WORD


def handler():
    return "old"


HANDLERS = {"x": handler}


@step(operation="query")
@suffixed("")
def stacked() -> str:
    return "old"


@step(operation="query")
def order(terms: Terms) -> Order:
    return Order(terms=Terms(terms.word + "old"))


@workflow
def nested() -> str:
    return "old"


@workflow
def main() -> dict:
    before = order(TERMS)
    ask("Go on?")
    with managed() as inside:
        pass
    return {
        "constants": [WORD, DERIVED, FIRST, TABLE["word"], PATTERN.pattern, TERMS.word],
        "lambdas": [RULES["a"](), PAIR[1](), other(), one()],
        "modules": [helpers.fee(), helpers.WORD, imported_fee(), shop.prices.price(), star(), lazily()],
        "closures": [closure(), by_constant(), bound()],
        "decorators": [decorated(), wrapped_by_class(), cached(), inside, stacked()],
        "functions": [defaults(), even(4), HANDLERS["x"](), nested(), greet("old"), [WORD for _ in "a"]],
        "classes": [isinstance(before, Order), before.terms.word, order(TERMS).terms.word, before.colour.name],
        "client": client.port,
    }
"""

MODULES = {
    "helpers": 'WORD = "old"\ndef fee():\n    return _inner()\ndef _inner():\n    return WORD + "old"\n',
    "shop__prices": 'from .rates import RATE\ndef price():\n    return RATE + "old"\n',
    "shop__rates": 'RATE = "old"\n',
    "starred": 'def star():\n    return "old"\n',
    "late": 'WORD = "old"\ndef word():\n    return "old"\n',
}


def expected(word, port):
    two = word * 2
    return {
        "constants": [word, f"{word}!".upper(), word, word, word, word],
        "lambdas": [word, word, word, "same"],
        "modules": [two, word, two, two, word, two],
        "closures": [[word, word], [word, word], word * 3],
        "decorators": [f"{word}-{word}-{word}", word, word, word, f"{word}-{word}"],
        "functions": [two, word, word, word, word, [word]],
        "classes": [True, two, two, "RED"],
        "client": port,
    }


def test_every_kind_of_code_is_kept_and_a_new_execution_takes_the_new(deployment, tmp_path):
    deployment.write(app=KINDS, **MODULES)
    old = deployment.start(PORT="1")
    assert deployment.stderr == ""
    assert old.snapshot().not_retained == []
    for module in ("app", *MODULES):
        deployment.edit(module, 'old"', 'new"')
    new = deployment.start(PORT="2")
    assert deployment.finish(old, new, PORT="2") == [expected("old", 2), expected("new", 2)]
    assert (tmp_path / "imports.log").read_text().count("top level") == 3, "once for each process"


def test_comments_formatting_unrelated_code_and_the_environment_change_no_revision(deployment):
    deployment.write(app=KINDS, **MODULES)
    first = deployment.start(PORT="1", PYTHONHASHSEED="1")
    deployment.edit("app", '"old"', "'old'", "\n\n\n", "\n# A remark.\n", "def odd(n):", "def odd(\n  n,\n):")
    deployment.edit("app", "class Greeter:", 'class Greeter:\n    """Greets."""\n')
    deployment.edit("helpers", "def fee", "UNUSED = 1\ndef unused():\n    return 2\ndef fee")
    second = deployment.start(PORT="2", PYTHONHASHSEED="2")
    assert first.snapshot().revision == second.snapshot().revision
    assert first.snapshot().code_difference is None


STATEFUL = """
import os
from interlock import ask, workflow

API_KEY = os.environ["KEY"]
HEADERS = {"Authorization": f"Bearer {API_KEY}"}
SEEN = []
COUNTS = {"calls": 0}
total = 0

def signer(key):
    return lambda: key

sign = signer(os.environ["KEY"])

def note(key=os.environ["KEY"]):
    global total
    total += 1
    COUNTS["calls"] += 1
    SEEN.append("old")
    return key

@workflow
def main() -> bool:
    note()
    ask("Go on?")
    return {API_KEY, HEADERS["Authorization"][7:], sign(), note()} == {os.environ["KEY"]}
"""


def test_secrets_stay_out_of_the_journal_and_state_is_shared_with_todays_module(deployment, tmp_path):
    deployment.write(app=STATEFUL)
    handle = deployment.start(KEY="first-secret")
    deployment.edit("app", '"old"', '"new"', "Go on?", "Sure?", '"calls": 0', '"calls": 10')
    deployment.runtime.answer(handle.snapshot().waits[0].id, "yes")
    deployment.variables["KEY"] = "second-secret"
    seen = deployment.script("""
        import app, interlock
        with interlock.Runtime() as runtime:
            runtime.until_idle(60)
        print(app.SEEN, app.COUNTS, app.total)
    """)
    assert seen == "['old', 'old'] {'calls': 12} 2"
    assert handle.snapshot().result is True
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".interlock").iterdir() if path.is_file())
    assert b"Bearer" in stored
    assert b"first-secret" not in stored and b"second-secret" not in stored


def test_state_that_has_changed_makes_no_new_revision(deployment):
    deployment.write(app=STATEFUL)
    first = deployment.start(KEY="a")
    deployment.variables["KEY"] = "b"
    revision = deployment.script("""
        import app, interlock
        app.note()
        with interlock.Runtime() as runtime:
            print(runtime.start(app.main).wait(60).revision)
    """)
    assert revision == first.snapshot().revision


SMALL = """
from interlock import Runtime, ask, workflow

def word():
    return "öld"

@workflow
def main() -> str:
    ask("Go on?")
    return word()

if __name__ == "__main__":
    with Runtime() as runtime:
        print(runtime.start(main).wait(60).id)
"""


def test_a_script_has_the_revision_of_the_module_and_so_has_a_file_saved_on_windows(deployment, tmp_path):
    deployment.write(app=SMALL)
    as_script = deployment.runtime.handle(deployment.python("app.py"))
    (tmp_path / "app.py").write_bytes(SMALL.replace("\n", "\r\n").encode("utf-8-sig"))
    from_windows = deployment.start()
    assert as_script.snapshot().revision == from_windows.snapshot().revision
    deployment.write(app=SMALL.replace("öld", "new"))
    assert deployment.finish(as_script, from_windows) == ["öld", "öld"]


def test_an_edit_between_the_import_and_the_start_is_not_taken_for_the_running_code(deployment):
    deployment.write(app=SMALL)
    started = deployment.script("""
        import pathlib, app, interlock
        file = pathlib.Path("app.py")
        file.write_text("# More lines.\\n\\n" + file.read_text().replace("öld", "new"))
        with interlock.Runtime() as runtime:
            print(runtime.start(app.main).wait(60).id)
    """)
    assert deployment.finish(deployment.runtime.handle(started)) == "öld"


def test_a_helper_whose_text_was_never_seen_is_reported_and_its_change_needs_accepting(deployment):
    deployment.write(
        helpers='def word():\n    return "old"\n',
        app=SMALL.replace('def word():\n    return "öld"', "from helpers import word"),
    )
    started = deployment.script("""
        import pathlib, helpers
        pathlib.Path("helpers.py").write_text('def word():\\n    return "new"\\n')
        import app, interlock
        with interlock.Runtime() as runtime:
            print(runtime.start(app.main).wait(60).id)
    """)
    assert "helpers:word has no source" in deployment.stderr
    handle = deployment.runtime.handle(started)
    assert deployment.go_on(handle).reason == "code_changed"
    handle.resume()
    assert deployment.finish(handle) == "new"


def test_typed_in_code_is_reported_at_the_start_and_runs_while_it_is_the_same(deployment):
    def typed(text):  # From Python 3.13 on, the text that is given to -c can be read back.
        return deployment.script(f"exec(compile({text!r}, '<stdin>', 'exec'))")

    handle = deployment.runtime.handle(typed(SMALL.replace("return word()", "return word() * 1")))
    assert "__main__:word has no source" in deployment.stderr
    assert any("__main__:word" in each for each in handle.snapshot().not_retained)
    deployment.runtime.answer(handle.snapshot().waits[0].id, "yes")
    worker = SMALL.replace("print(runtime.start(main).wait(60).id)", "runtime.until_idle(60)")
    typed(worker.replace("return word()", "return word() * 2"))
    assert handle.snapshot().reason == "code_changed"
    handle.resume()
    typed(worker.replace("return word()", "return word() * 1"))
    assert handle.snapshot().result == "öld"


def test_a_notebook_cell_is_retained(deployment):
    notebook = """
        import linecache, interlock
        def cell(name, text):
            linecache.cache[name] = (len(text), None, text.splitlines(True), name)
            exec(compile(text, name, "exec"), globals())
        cell("<cell 1>", "def word():\\n    return 'old'\\n")
        cell("<cell 2>", "@interlock.workflow\\ndef main():\\n    interlock.ask('Go on?')\\n    return word()\\n")
        with interlock.Runtime() as runtime:
            old = runtime.start(main)
            old.wait(60)
            cell("<cell 3>", "def word():\\n    return 'new'\\n")
            new = runtime.start(main)
            for handle in (old, new):
                runtime.answer(handle.wait(60).waits[0].id, "yes")
            print(old.result(60), new.result(60))
    """
    assert deployment.script(notebook) == "old new"


def test_a_script_that_opens_its_runtime_before_it_defines_its_workflow_runs_the_live_one(deployment):
    deployment.write(
        app="""
        from interlock import Runtime, ask, workflow

        with Runtime() as runtime:
            runtime.until_idle(60)
            seen = []

            @workflow
            def main() -> None:
                seen.append(ask("Go on?"))

            print(runtime.options(key="k").start(main).wait(60).id, seen)
        """
    )
    handle = deployment.runtime.handle(deployment.python("app.py").split()[0])
    deployment.runtime.answer(handle.snapshot().waits[0].id, "yes")
    assert deployment.python("app.py").endswith("['yes']")


def test_a_helper_module_may_be_deleted(deployment, tmp_path):
    deployment.write(
        helpers="""
        import functools
        from decimal import Decimal
        from interlock import step

        RATE = Decimal("0.2")

        def tax(rate: Decimal, cents: Decimal) -> Decimal:
            return rate * cents

        taxed = step(functools.partial(tax, RATE), name="taxed")
        """,
        app="import helpers" + SMALL.replace("return word()", "return str(helpers.taxed(10))"),
    )
    handle = deployment.start()
    (tmp_path / "helpers.py").unlink()
    deployment.write(app=SMALL)
    assert deployment.finish(handle) == "2.0"


def test_an_application_that_is_installed_like_a_library_is_retained(deployment):
    deployment.write(
        app="import sys\nsys.path.append('site-packages')\nfrom shipped.flows import main\n",
        **{
            "site-packages/shipped/flows": SMALL.replace('def word():\n    return "öld"', "from .words import word"),
            "site-packages/shipped/words": "def word():\n    return 'old'\n",
        },
    )
    deployment.processes.write("site-packages/shipped/__init__.py", "")
    handle = deployment.start()
    deployment.edit("site-packages/shipped/words", "old", "new")
    assert deployment.finish(handle) == "old"


def test_a_factory_keeps_its_stated_arguments_and_finds_todays_client(deployment):
    deployment.write(
        app="""
        import os
        from dataclasses import dataclass
        from interlock import ask, step, workflow

        class Client:
            def __init__(self):
                self.token = os.environ["TOKEN"]

        def make(client, word, *, times=2):
            @dataclass
            class Reply:
                text: str

            @step
            def fetch() -> Reply:
                return Reply(word * times + client.token)

            @workflow
            def flow() -> str:
                ask("Go on?")
                return fetch().text + "old"

            return flow

        main = make(Client(), "old")
        """
    )
    handle = deployment.start(TOKEN="-1-")
    deployment.edit("app", '"old"', '"new"', "times=2", "times=3")
    assert deployment.finish(handle, TOKEN="-2-") == "oldold-2-old"


def test_functions_that_a_registry_holds_are_reported(deployment):
    registry = "WORDS = {}\nWORDS['a'] = word\n\n@workflow"
    deployment.write(app=SMALL.replace("@workflow", registry).replace("return word()", "return WORDS['a']()"))
    assert deployment.start().snapshot().not_retained == ["app:WORDS holds functions that were put there at run time."]
