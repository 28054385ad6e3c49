"""Secrets in what commands print and files hold."""

import pytest
from support.hands import call, workspace_of

from interlock import Runtime
from interlock.engine.supply import vault

KEY = "zq" * 16


@pytest.fixture(autouse=True)
def declared(allowed, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    vault.unread.add("shop_key")


def test_output_that_is_read_in_pieces_shows_no_part_of_a_secret(runtime):
    call(runtime, "list_files")
    (workspace_of(runtime) / "config").write_text(f"key={KEY};")
    printed = call(runtime, "run_command", command="cat config")
    pieces = [
        call(runtime, "read_output", process_id=printed["id"], start=start, max_bytes=20)["output"] for start in (0, 20)
    ]
    assert (printed["output"], "".join(pieces)) == ("key=<secret>;", f"key={'X' * 32};")
    assert runtime.processes.output(printed["id"], limit=4).text == "XXX;"


def test_a_server_that_has_made_no_call_yet_scrubs_output(runtime):
    call(runtime, "list_files")
    (workspace_of(runtime) / "config").write_text(KEY)
    process = call(runtime, "run_command", command="cat config")["id"]
    runtime.close()
    vault.__init__()
    vault.unread.add("shop_key")
    with Runtime(worker=False) as later:
        assert later.processes.output(process).text == "<secret>"


def test_a_long_line_is_not_cut_through_a_secret(runtime):
    call(runtime, "list_files")
    (workspace_of(runtime) / "read").write_text("." * 49_980 + KEY + "." * 100)
    (workspace_of(runtime) / "found").write_text(f"{KEY}{'.' * 130}here{'.' * 130}{KEY}" * 2)
    assert "zq" not in call(runtime, "read_file", path="read")["text"]
    [match] = call(runtime, "search_files", expression="here")["matches"]
    assert "here" in match["text"] and "zq" not in match["text"]
