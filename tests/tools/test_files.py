"""The file tools, and the workspace that they cannot leave."""

import os
import threading

import pytest
from support.executions import PATIENCE, only_wait
from support.hands import call, start, workspace_of
from support.models import Scripted, results
from support.models import call as tool_call

from interlock import Agent, NotPerformed, Runtime, tools
from interlock.core.errors import SettingsError
from interlock.machine.workspace import Workspace, WorkspaceError
from interlock.tools import files


@pytest.fixture
def home(runtime):
    call(runtime, "list_files")
    return workspace_of(runtime)


def test_files_are_written_read_edited_listed_and_searched(runtime, home):
    call(runtime, "write_file", path="src/app.py", content="name = '工作'\nsize = 1\n")
    call(runtime, "edit_file", path="src/app.py", old="size = 1", new="size = 2")
    assert (home / "src/app.py").read_text() == "name = '工作'\nsize = 2\n"
    assert call(runtime, "read_file", path=str(home / "src/app.py"), first_line=2)["text"] == "size = 2\n"
    assert call(runtime, "list_files")["entries"] == [{"path": "src", "kind": "folder", "size_bytes": 0}]
    for pattern in ("*.py", "**/*.py", "src/*.py", "src/**/*.py"):
        assert [each["path"] for each in call(runtime, "list_files", pattern=pattern)["entries"]] == ["src/app.py"]
    for path in (".", "src/app.py"):
        found = call(runtime, "search_files", expression=r"(?i)SIZE = \d", path=path)["matches"]
        assert found == [{"path": "src/app.py", "line": 2, "text": "size = 2"}]


def test_a_star_stays_within_a_name_and_two_stand_for_folders(runtime, home):
    (home / "a/b").mkdir(parents=True)
    for path in ("latest.py", "test.py", "a/test.py", "a/b/c.py"):
        (home / path).touch()
    for pattern, paths in {
        "**/test.py": ["test.py", "a/test.py"],
        "a/*.py": ["a/test.py"],
        "./*.py": ["latest.py", "test.py"],
        "a/**": ["a/test.py", "a/b/c.py"],
    }.items():
        assert [each["path"] for each in call(runtime, "list_files", pattern=pattern)["entries"]] == paths


def test_conversations_share_no_files(runtime):
    for number, conversation in enumerate(names := ["a/b", "a-b", "A-B", "../a-b"]):
        call(runtime, "write_file", conversation, path=f"{number}.txt", content="")
    for number, conversation in enumerate(names):
        assert [each["path"] for each in call(runtime, "list_files", conversation)["entries"]] == [f"{number}.txt"]
        assert workspace_of(runtime, conversation).parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "path", ["../secret.txt", "a/../../secret.txt", "ABSOLUTE", "link.txt", "out/secret.txt", "new"]
)
def test_a_path_or_link_that_leaves_the_workspace_is_refused_and_changes_nothing(runtime, home, path):
    (secret := home.parent / "secret.txt").write_text("hidden")
    (home / "link.txt").symlink_to(secret)
    (home / "out").symlink_to(home.parent)
    (home / "new").symlink_to(home.parent / "new.txt")
    path, before = path.replace("ABSOLUTE", str(secret)), sorted(home.parent.iterdir())
    for tool, more in {
        "read_file": {},
        "write_file": {"content": "x"},
        "edit_file": {"old": "hidden", "new": "x"},
        "list_files": {},
        "search_files": {"expression": "."},
    }.items():
        with pytest.raises(NotPerformed, match="leads out of the workspace"):
            call(runtime, tool, path=path, **more)
    assert (secret.read_text(), sorted(home.parent.iterdir())) == ("hidden", before)
    assert call(runtime, "search_files", expression="hidden")["matches"] == []
    assert "secret" not in str(call(runtime, "list_files", pattern="*"))


def test_a_link_inside_the_workspace_is_followed_and_stays_a_link(runtime, home):
    (home / "run.sh").write_text("one")
    (home / "run.sh").chmod(0o755)
    (home / "alias").symlink_to("run.sh")
    call(runtime, "edit_file", path="alias", old="one", new="two")
    assert ((home / "run.sh").read_text(), (home / "run.sh").stat().st_mode & 0o777) == ("two", 0o755)
    assert (home / "alias").is_symlink()


def test_a_folder_that_becomes_a_link_after_the_check_leads_nowhere(tmp_path, monkeypatch):
    (inside := tmp_path / "home" / "sub").mkdir(parents=True)
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("hidden")
    workspace = Workspace(inside.parent)
    checked = workspace.locate("sub/file")
    inside.rmdir()
    inside.symlink_to(outside)
    monkeypatch.setattr(workspace, "locate", lambda _: checked)
    with pytest.raises(WorkspaceError):
        workspace.open("sub/file")
    with pytest.raises(WorkspaceError), workspace.writing("sub/file") as file:
        file.write(b"changed")
    assert [each.read_text() for each in outside.iterdir()] == ["hidden"]


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("read_file", {"path": "missing"}, "No such file"),
        ("read_file", {"path": "pipe"}, "Not a regular file"),
        ("read_file", {"path": "."}, "Is a directory"),
        ("read_file", {"path": "latin"}, "not text in UTF-8"),
        ("read_file", {"path": "a\0b"}, "NUL"),
        ("read_file", {"path": "x" * 5000}, "too long"),
        ("write_file", {"path": "twice/below", "content": ""}, "Not a directory"),
        ("write_file", {"path": "folder/", "content": ""}, "Is a directory"),
        ("edit_file", {"path": "twice", "old": "a", "new": "b"}, "2 times"),
        ("edit_file", {"path": "twice", "old": "z", "new": "b"}, "does not hold"),
        ("search_files", {"expression": "("}, "no regular expression"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing_unknown(runtime, home, tool, arguments, reason):
    os.mkfifo(home / "pipe")
    (home / "latin").write_bytes(b"caf\xe9")
    (home / "twice").write_text("a a")
    with pytest.raises(NotPerformed, match=reason):
        call(runtime, tool, **arguments)
    assert (sorted(each.name for each in home.iterdir()), runtime.inbox()) == (["latin", "pipe", "twice"], [])


def test_a_file_saved_on_windows_is_edited_like_any_other_and_keeps_its_form(runtime, home):
    (home / "notes").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert call(runtime, "read_file", path="notes")["text"].startswith("one")
    assert len(call(runtime, "search_files", expression="^one$")["matches"]) == 1
    call(runtime, "edit_file", path="notes", old="one\ntwo", new="1\n2\n3")
    assert (home / "notes").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\n"


def test_a_long_file_comes_in_parts_that_make_the_whole(runtime, home):
    (home / "long").write_text(whole := "".join(f"{number} {'x' * 80}\n" for number in range(1500)))
    parts, line = [], 1
    while line:
        parts.append(part := call(runtime, "read_file", path="long", first_line=line))
        line = part["note"] and int(part["note"].rpartition("=")[2].rstrip("."))
    assert (len(parts), "".join(part["text"] for part in parts)) == (3, whole)


def test_a_search_that_would_never_end_is_given_up(runtime, home, monkeypatch):
    monkeypatch.setattr(files, "_SEARCH_SECONDS", 0.2)
    (home / "text").write_text("a" * 5000 + "!")
    assert "given up" in call(runtime, "search_files", expression=r"^(a|aa|a\w)+\1$")["note"]


def test_an_expression_that_would_fill_the_workers_memory_is_refused(runtime, home):
    (home / "text").write_text("on 2026-01-02")
    assert len(call(runtime, "search_files", expression=r"\d{4}(-\d{2}){2}")["matches"]) == 1
    with pytest.raises(NotPerformed, match="no regular expression"):
        call(runtime, "search_files", expression="(a{2}")
    with pytest.raises(NotPerformed, match="repeats too much"):
        call(runtime, "search_files", expression="(a{1000}){1000}")


def test_a_search_is_given_up_also_among_files_that_have_no_lines(runtime, home, monkeypatch):
    monkeypatch.setattr(files, "_SEARCH_SECONDS", 0)
    (home / "binary").write_bytes(b"\0")
    assert "given up" in call(runtime, "search_files", expression="a")["note"]


def test_edits_of_one_file_in_one_turn_all_count(runtime, home):
    (home / "list").write_text(" ".join(f"<{number}>" for number in range(12)))
    edits = [tool_call("edit_file", path="list", old=f"<{number}>", new="done") for number in range(12)]
    agent = Agent("editor", model=(model := Scripted(edits, "Done.")), capabilities=[tools.files])
    runtime.options(conversation="work").start(agent, "Edit.").result(PATIENCE)
    assert ((home / "list").read_text().split(), len(results(model.requests[-1]))) == (["done"] * 12, 12)


@pytest.mark.parametrize("happened", [True, False])
def test_an_edit_that_ends_unknown_is_settled_from_the_file_and_made_once(runtime, home, monkeypatch, happened):
    (home / "count").write_text("old")
    real, failed = tools.edit_file.fn, threading.Event()

    def breaking(*arguments, **more):
        if failed.is_set():
            return real(*arguments, **more)
        failed.set()
        if happened:
            real(*arguments, **more)
        raise MemoryError

    monkeypatch.setattr(tools.edit_file, "fn", breaking)
    assert call(runtime, "edit_file", path="count", old="old", new="new") == "Edited count."
    assert (home / "count").read_text() == "new"


def test_with_no_policy_reading_runs_and_writing_asks(monkeypatch):
    monkeypatch.delenv("INTERLOCK_POLICY")
    with Runtime() as runtime:
        assert call(runtime, "list_files")["entries"] == []
        assert only_wait(start(runtime, "write_file", path="a", content=""), "approval").name == "write_file"


def test_a_chosen_workspace_is_used_and_outlasts_erasure(tmp_path):
    (tmp_path / "project").mkdir()
    with Runtime(workspace="project") as runtime:
        call(runtime, "write_file", path="a", content="kept")
        runtime.retention.erase("work")
    assert (tmp_path / "project" / "a").read_text() == "kept"


@pytest.mark.parametrize(("folder", "reason"), [(".", "no agent may read"), ("missing", "not a folder")])
def test_a_workspace_that_holds_the_store_or_is_missing_refuses_to_start(cli, folder, reason):
    cli.write("app.py", "")
    assert reason in cli.run("worker", "app.py", "--workspace", folder, "--until-idle", code=2).output
    runtime = Runtime(workspace=folder)
    with pytest.raises(SettingsError, match=reason):
        runtime.work()
    runtime.close()
