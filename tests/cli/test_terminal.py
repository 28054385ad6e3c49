"""`run` at a terminal."""

import json
from pathlib import Path

import pytest


def test_an_approval_is_asked_in_place_and_only_yes_grants_it(cli, app, shop):
    terminal = cli.terminal("run", "app.py:refunding", "A\u202e1")
    terminal.reply("Approve?", "")
    terminal.reply("Approve?", "okay")
    terminal.expect_exact("Approve?")
    assert shop.names == []
    terminal.sendline("y")
    assert terminal.finish() == 0
    assert r'name  "A\u202e1"' in terminal.text
    assert shop.names == ["A\u202e1"]


def test_keys_typed_before_the_question_do_not_answer_it(cli, app, shop):
    terminal = cli.terminal("run", "app.py:refunding")
    terminal.sendline("y")
    terminal.reply("Approve?", "comment")
    terminal.reply("Why not?", "Not today.")
    assert terminal.finish() == 1
    assert "was not started. Not today." in terminal.text
    assert shop.names == []


@pytest.mark.parametrize(("keys", "code"), [("later\n", 3), ("\x04", 3), ("\x03", 130)])
def test_leaving_a_question_keeps_it_open(cli, app, shop, keys, code):
    terminal = cli.terminal("run", "app.py:refunding")
    terminal.expect_exact("Approve?")
    terminal.send(keys)
    assert terminal.finish() == code
    (wait,) = cli.json("inbox")
    assert f"interlock approve {wait['id']}" in terminal.text
    assert shop.names == []


def test_an_answer_from_elsewhere_withdraws_the_question(cli, app, shop):
    terminal = cli.terminal("run", "app.py:refunding")
    terminal.expect_exact("Approve?")
    cli.run("approve", cli.json("inbox")[0]["id"])
    assert terminal.finish() == 0
    assert shop.names == ["a"]


def test_json_never_asks(cli, app):
    terminal = cli.terminal("run", "app.py:refunding", "--json")
    assert terminal.finish() == 3
    assert json.loads(terminal.raw)["reason"] == "approval"


def test_every_form_of_question(cli, app):
    app("""
        import enum
        from dataclasses import dataclass
        from datetime import date

        class Speed(enum.Enum):
            SLOW = "slow"
            FAST = "fast"

        @dataclass
        class Address:
            zip: str

        @dataclass
        class Delivery:
            day: date
            boxes: int
            fragile: bool
            speed: Speed
            to: Address
            floor: int = 0

        @workflow
        def survey() -> list:
            answers = [
                ask("Your name?"),
                choosing(),
                ask("Numbers?", options=["2", "1", "7"], multiple=True),
                ask("Details", questions={"city": "City?", "size": Question("Size?", ["S", "M"])}),
                ask("Delivery", form=Delivery),
                confirm(),
            ]
            try:
                ask("Anything else?")
            except Denied:
                return answers
    """)
    terminal = cli.terminal("run", "app.py:survey")
    for prompt, line in [
        ("Answer", "Zoë [b]"),
        ("Answer", "pink"),
        ("Answer", "3"),
        ("Answer (several", "1, 7"),
        ("1/2 City?", "Oslo"),
        ("2/2 Size?", "m"),
        ("day (date)", "31.12.2026"),
        ("day (date)", "2026-12-31"),
        ("boxes (integer)", "two"),
        ("boxes (integer)", "2"),
        ("fragile (yes or no)", "no"),
        ("speed", "2"),
        ("to.zip", "0150"),
        ("floor (integer; Enter for 0)", ""),
        ("Answer", "1234"),
        ("Answer", "/skip"),
    ]:
        terminal.reply(prompt, line)
    assert terminal.finish() == 0
    delivery = {"day": "2026-12-31", "boxes": 2, "fragile": False, "speed": "fast", "to": {"zip": "0150"}, "floor": 0}
    assert cli.json("ls")[0]["result"] == [
        "Zoë [b]",
        "dark, blue",
        ["1", "7"],
        {"city": "Oslo", "size": "M"},
        delivery,
        "1234",
    ]


@pytest.mark.parametrize(
    ("replies", "result", "names"),
    [
        ([("Did it happen?", "yes"), ("Its result", "seen-1")], ["seen-1"], ["a"]),
        ([("Did it happen?", "no")], ["receipt-2"], ["a", "a"]),
        ([("Did it happen?", "check"), ("Type one of yes, no, abandon, later", "abandon")], None, ["a"]),
    ],
)
def test_an_unknown_write_is_settled_in_place(cli, app, shop, replies, result, names):
    shop.drop_next_reply()
    terminal = cli.terminal("run", "app.py:payroll", "a")
    terminal.expect_exact("may still be in flight")
    for prompt, line in replies:
        terminal.reply(prompt, line)
    assert terminal.finish() == (0 if result else 1)
    assert (cli.json("ls")[0]["result"], shop.names) == (result, names)


def test_a_takeover_and_a_budget_are_settled_in_place(cli, app, shop):
    app("""
        @capability(requires_human=True)
        def sign(paper: str) -> int: ...

        @workflow
        def paperwork() -> int:
            payroll("a", "b")
            return sign("lease")
    """)
    terminal = cli.terminal("run", "app.py:paperwork", "--budget", "effects=1")
    for prompt, line in [("Go on?", "raise"), ("New limit", "9"), ("Have you done it?", "y"), ("Its result", "7")]:
        terminal.reply(prompt, line)
    assert terminal.finish() == 0
    assert (cli.json("ls")[0]["result"], shop.names) == (7, ["a", "b"])


def test_a_childs_approval_is_asked_with_its_origin(cli, app, shop):
    app("""
        @workflow
        def parent() -> str:
            return spawn(refunding).result()
    """)
    terminal = cli.terminal("run", "app.py:parent")
    terminal.expect_exact("app:parent > app:refunding")
    terminal.reply("Approve?", "y")
    assert (terminal.finish(), shop.names) == (0, ["a"])


def test_text_is_shown_while_it_streams_and_cannot_drive_the_terminal(cli, app):
    app("""
        import time

        @step(operation="query")
        def speak() -> None:
            current().emit("first half \\x1b")
            current().emit("]0;owned\\x07")
            while not Path("seen").exists():
                time.sleep(0.01)
            current().emit(" [red]second[/red]")

        @workflow
        def speaking() -> None:
            speak()
    """)
    terminal = cli.terminal("run", "app.py:speaking")
    terminal.expect_exact("owned")
    Path("seen").touch()
    assert terminal.finish() == 0
    assert "first half \\x1b]0;owned\\x07 [red]second[/red]\n" in terminal.text
    assert "\x07" not in terminal.raw
