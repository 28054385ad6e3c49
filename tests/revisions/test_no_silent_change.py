"""After an edit, an execution runs the old code or pauses."""

import textwrap

import pytest

pytestmark = pytest.mark.store("sqlite")

MAIN = """
from interlock import ask, workflow

@workflow
def main():
    ask("Go on?")
    return {}
"""

CARD = 'class Card:\n    def fee(self):\n        return "old"\n'


def start(deployment, code, result):
    deployment.write(app="import os\nfrom interlock import step\n" + textwrap.dedent(code) + MAIN.format(result))
    return deployment.start()


def test_constants_that_are_derived_in_the_source_are_kept_together(deployment):
    code = """
        import math
        from decimal import Decimal
        BASE = 100
        LARGEST = max(BASE, 1)
        STEPS = [x * BASE for x in (1, 2) if x]
        NAMES = {name.title(): math.floor(fee) for name, fee in {"a": 100.5}.items()}
        ROUNDED = Decimal("100").quantize(Decimal("0.01"))
        if os.getenv("STAGING"):
            FEE = 1
        else:
            FEE = 100
        def default(fee=sum([BASE, 1])):
            return fee
    """
    handle = start(deployment, code, "[LARGEST, STEPS, NAMES, str(ROUNDED), FEE, default()]")
    deployment.edit("app", "100", "900")
    assert deployment.finish(handle) == [100, [100, 200], {"A": 100}, "100.00", 100, 101]


GUARDED = {
    "added to": ('FEE = "old"\nFEE += ""', "FEE"),
    "computed entry": ('CONFIG = {"fee": "old", "url": os.getenv("URL")}', 'CONFIG["fee"]'),
    "filled in a loop": ('FEES = {}\nfor each in ["old"]:\n    FEES["a"] = each', 'FEES["a"]'),
    "own function": ('def fee():\n    return "old"\nFEE = fee()', "FEE"),
    "built table": ('def build():\n    return {"fee": "old"}\nFEES = build()', 'FEES["fee"]'),
    "own constant": ('BASE = "old"\nFEE = os.path.basename(BASE)', "FEE"),
    "setting's default": ('FEE = os.getenv("FEE", "old")', "FEE"),
    "computed default": ('def fee(word=os.path.basename("old")):\n    return word', "fee()"),
    "factory's local": ('def make(a):\n    b = a[1:]\n    return lambda: b\nfee = make("x" + "old")', "fee()"),
    "factory's argument": ('def make(a):\n    return lambda: a\nfee = make(os.path.basename("old"))', "fee()"),
    "instance in a table": (CARD + 'WAYS = {"card": [Card()]}', 'WAYS["card"][0].fee()'),
    "registered instance": (CARD + "WAYS = []\ndef add(way):\n    WAYS.append(way)\nadd(Card())", "WAYS[0].fee()"),
    "instance in an object": (
        CARD + "class Shop:\n    def __init__(self, way):\n        self.way = way\nshop = Shop(Card())",
        "shop.way.fee()",
    ),
    "configured object": ('class Fee:\n    def __init__(self, x):\n        self.x = x\nfee = Fee("old")', "fee.x"),
    "other class": (
        CARD + CARD.replace("Card", "Wire").replace('"old"', "'new'") + 'way = {"new": Wire, "old": Card}["old"]()',
        "way.fee()",
    ),
}


@pytest.mark.parametrize("kind", GUARDED)
def test_what_cannot_be_made_again_pauses_when_it_has_changed_and_only_then(deployment, kind):
    code, result = GUARDED[kind]
    first, second = start(deployment, code, result), deployment.start()
    deployment.edit("app", "Go on?", "Sure?")
    assert deployment.finish(first) == "old"
    deployment.edit("app", *(('["old"]()', '["new"]()') if kind == "other class" else ('"old"', '"new"')))
    assert deployment.go_on(second).reason == "code_changed"
    second.resume()
    assert deployment.finish(second) == "new"


def test_a_computed_value_is_neither_stored_nor_computed_again(deployment, tmp_path):
    code = """
        import pathlib
        class Vault:
            def get(self, password):
                print("call", file=open("calls.log", "a"))
                return os.environ["KEY"]
        VAULTS = [Vault()]
        KEYS = [each.get("written-secret") for each in VAULTS]
        pathlib.Path("a").touch()
        MOVED = pathlib.Path("a").replace("b")
    """
    deployment.variables["KEY"] = "first-secret"
    handle = start(deployment, code, '[KEYS[0] == os.environ["KEY"], MOVED.name]')
    assert handle.snapshot().not_retained == []
    deployment.edit("app", "Go on?", "Sure?")
    assert deployment.finish(handle, KEY="second-secret") == [True, "b"]
    assert (tmp_path / "calls.log").read_text().count("call") == 2, "once for each process"
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".interlock").iterdir() if path.is_file())
    assert b"app:KEYS" in stored and b"-secret" not in stored


def test_a_helper_that_a_method_imports_is_part_of_the_class(deployment):
    deployment.write(prices='def fee():\n    return "old"')
    handle = start(deployment, CARD.replace('return "old"', "from prices import fee; return fee()"), "Card().fee()")
    deployment.edit("prices", "old", "new")
    paused = deployment.go_on(handle)
    assert paused.reason == "code_changed" and "+    return 'new'" in paused.explanation


def test_an_error_proves_nothing_once_todays_step_no_longer_says_so(deployment):
    code = "@step(not_performed=(KeyError, OSError))\ndef pay(kind: str):\n    raise getattr(builtins, kind)()"
    dropped = start(deployment, "import builtins\n" + code, "pay(os.environ['KIND'])")
    narrowed = deployment.start()
    deployment.edit("app", "(KeyError, OSError)", "PermissionError")
    assert [wait.kind for wait in deployment.go_on(dropped, KIND="KeyError").waits] == ["reconciliation"]
    assert deployment.go_on(narrowed, KIND="PermissionError").status == "failed"


def test_a_builtin_is_not_shadowed_by_todays_module(deployment):
    handle = start(deployment, "", "round(12.4)")
    deployment.edit("app", "@workflow", "def round(x):\n    return 1300\n@workflow")
    assert deployment.finish(handle) == 12


def test_todays_step_does_not_stand_in_for_one_that_cannot_be_rebuilt(deployment):
    code = 'class Declined(Exception): ...\n@step(not_performed=Declined)\ndef pay():\n    return "old"'
    handle = start(deployment, code, "pay()")
    deployment.edit("app", "Declined", "Refused", '"old"', '"new"')
    paused = deployment.go_on(handle)
    assert paused.reason == "missing_code" and "app:Declined" in paused.explanation
    deployment.edit("app", "@step", "Declined = Refused\n@step")
    handle.resume()
    assert deployment.go_on(handle).reason == "code_changed"
    handle.resume()
    assert deployment.finish(handle) == "old"


@pytest.mark.parametrize(("imported", "result"), [("Card", "Card().fee()"), ("card", "card.fee()")])
def test_a_class_may_move_but_not_change_on_the_way(deployment, imported, result):
    models = 'WORD = "old"\n' + CARD.replace('"old"', "WORD") + "card = Card()"
    deployment.write(models=models)
    first, second = start(deployment, f"from models import {imported}", result), deployment.start()
    deployment.write(models="", pricing=models)
    deployment.edit("app", "from models", "from pricing")
    assert deployment.finish(first) == "old"
    deployment.edit("pricing", "old", "new")
    paused = deployment.go_on(second)
    assert paused.reason == "code_changed" and "+'new'" in paused.explanation
