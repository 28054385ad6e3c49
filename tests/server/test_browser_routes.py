"""`runtime.browser` through a server, its client and the command line, on a real Chromium."""

import json
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import leaks, signing_in
from support.database import Database
from support.hands import ALLOW_ALL
from support.server import OWNER
from support.signing_in import PASSWORD, PASSWORD_FIELD, SUBMIT, USER_FIELD, with_sign_in
from support.site import Site
from support.waiting import until

from interlock import Client, CommandRejected, Forbidden, NotFound, Runtime, StoreError
from interlock.broker.messages import Key, Mouse, Text
from interlock.broker.viewing import Viewer
from interlock.core.identity import PERMISSIONS
from interlock.governance import log
from interlock.server.long_polls import POLLS_A_CALLER

SIGN_IN = [Mouse("click", *USER_FIELD), *map(Key, "ada"), Mouse("click", *PASSWORD_FIELD), Text(PASSWORD)]


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def turn(server, site):
    """An agent that has opened the sign-in page in conversation `c`, and asks for a takeover."""
    Path("app.py").write_text(signing_in.APP)
    Path("policy.toml").write_text(ALLOW_ALL)
    api = server.start("app.py", INTERLOCK_POLICY="policy.toml").api
    yield api.reaches(api.do("/conversations/c/messages", agent="shopper", prompt=with_sign_in(site)), "waiting")
    with Runtime(worker=False) as runtime:
        Viewer(runtime._parts.folders).shut_down()


@pytest.fixture
def person(server, turn):
    clients = []

    def person(*permissions, all_conversations=True, **options):
        token = server.token(*permissions, all_conversations=all_conversations, **options) if permissions else OWNER
        clients.append(Client(server.url, token=token))
        return clients[-1].browser

    yield person
    for client in clients:
        client.close()


def refusal(act, *arguments):
    with pytest.raises(CommandRejected) as refused:
        act(*arguments)
    return refused.value.code


def logged():
    with Database() as database:
        return database.execute("select type, principal from governance_log where type like 'browser%' order by seq")


@pytest.mark.store("sqlite", "postgres")
def test_an_approver_drives_only_while_asked_and_handing_back_answers(server, turn, person, site):
    approver = person("read", "content", "approve", name="ann")
    assert [(each.conversation_id, each.actions) for each in approver.all()] == [("c", ["take_control"])]
    assert refusal(approver.send, "c", SIGN_IN) == "not_in_control"
    assert approver.hand_back("c").answered == []
    [wait] = approver.take_control("c").takeovers
    approver.take_control("c")
    approver.send("c", [*SIGN_IN, Mouse("click", *SUBMIT)])
    until(lambda: approver.get("c").tabs[0].url == f"{site.url}/account")
    with pytest.raises(Forbidden):
        approver.start_recording("c")
    assert approver.hand_back("c").answered == [wait]
    assert "Ada has 3 orders" in server.api.reaches(turn, "completed")["result"]
    assert server.api.read(f"/waits/{wait}")["settlement"]["by"] == "ann"
    assert approver.get("c").actions == []
    with pytest.raises(Forbidden, match="control"):
        approver.take_control("c")
    assert logged() == [("browser_taken_over", "ann"), ("browser_handed_back", "ann")]
    assert leaks.holding(leaks.forms(PASSWORD), leaks.whole_store() | {"log": server.log}) == []
    assert approver.get("c").state == "open" and person().close("c") and approver.get("c").state == "closed"


def test_only_whoever_has_control_acts_and_a_namesake_of_the_owner_is_someone_else(server, person, site):
    owner, name = person(), server.api.read("/me")["name"]
    namesake = person("read", "content", "control", name=name)
    owner.take_control("c")
    acts = [
        (namesake.send, [Mouse("click", *SUBMIT)]),
        (namesake.go_to, site.page("Elsewhere", "/elsewhere")),
        (namesake.choose_tab, "t1"),
        (namesake.answer_dialog, True),
        (namesake.hand_back,),
    ]
    assert {refusal(act, "c", *rest) for act, *rest in acts} == {"not_in_control"}
    assert refusal(namesake.take_control, "c") == "person_in_control"
    assert site.writes == site.got("/elsewhere") == []
    assert namesake.take_control("c", force=True).control.mine
    assert refusal(owner.send, "c", SIGN_IN) == "not_in_control"
    back = namesake.hand_back("c")
    assert (back.answered, len(back.browser.takeovers), back.browser.control) == ([], 1, None)


def test_an_outsider_learns_nothing(person):
    owner, outsider = person(), person(*PERMISSIONS, all_conversations=False)
    recording = owner.start_recording("c").id
    owner.stop_recording("c")
    before = logged()
    assert outsider.all() == []
    arguments = {"send": [[]], "go_to": [""], "choose_tab": ["t1"], "answer_dialog": [True]}
    arguments["save_recording"] = [recording, "taken.zip"]
    for name in (each for each in vars(type(outsider)) if not each.startswith("_") and each != "all"):
        said = []
        for conversation in ("c", "x"):
            with pytest.raises(NotFound) as refused:
                getattr(outsider, name)(conversation, *arguments.get(name, ()))
            said.append(str(refused.value).replace(repr(conversation), ""))
        assert said[0] == said[1], name
    assert logged() == before and not Path("taken.zip").exists() and owner.get("c").control is None


def test_no_refusal_quotes_what_was_typed(server, person, site):
    person().take_control("c")
    word = "made-up-word"
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        bodies = [
            ("address", {"url": word}),
            ("address", {"url": f"{word}://a"}),
            ("address", {"url": f"http://ada:{word}@127.0.0.1:{site.port}/"}),
            ("address", {"url": f"http://127.0.0.1:{unheard.getsockname()[1]}/{word}"}),
            ("dialog", {"accept": True, "text": word}),
            ("input", {"events": [{"type": "text", "text": [word]}]}),
            ("input", {"events": [{"type": "text", "text": word}] * 501}),
            ("input", {"events": [{"type": "text", "text": word}, {"type": "mouse"}]}),
        ]
        for route, body in bodies:
            response = server.api.post(f"/conversations/c/browser/{route}", json=body)
            assert response.status_code in (409, 422) and word not in response.text, response.text
    assert leaks.holding(leaks.forms(word), leaks.whole_store() | {"log": server.log}) == []


def test_long_polls_leave_the_callers_other_requests_their_threads(server, person):
    owner, together = person(), threading.Barrier(POLLS_A_CALLER + 5)
    assert until(lambda: owner.watch("c").picture).jpeg.startswith(b"\xff\xd8")
    never = {"after": 2**53, "timeout": 5}

    def poll():
        together.wait()
        return server.api.get("/conversations/c/browser/picture", params=never).status_code

    with ThreadPoolExecutor(POLLS_A_CALLER + 4) as pool:
        polls = [pool.submit(poll) for _ in range(POLLS_A_CALLER + 4)]
        together.wait()
        until(lambda: sum(each.done() for each in polls) >= 4)
        assert owner.take_control("c").control.mine
        assert sum(each.done() for each in polls) == 4
    assert sorted(each.result() for each in polls) == [200] * POLLS_A_CALLER + [429] * 4


def test_a_watcher_who_loses_access_while_waiting_gets_nothing(server, turn, monkeypatch):
    token = server.token("read", "content", name="guest")
    with Runtime(worker=False) as runtime:
        runtime.conversation("c").share("guest")
        picture = Viewer.picture

        def unshared_meanwhile(*arguments):
            runtime.conversation("c").unshare("guest")
            return picture(*arguments)

        monkeypatch.setattr(Viewer, "picture", unshared_meanwhile)
        with pytest.raises(NotFound):
            runtime.acting_as(token).browser.watch("c")


def test_without_an_entry_in_the_log_nobody_has_control_and_nothing_is_recorded(turn, monkeypatch):
    def fail(*arguments, **facts):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(log, "record", fail)
    with Runtime(worker=False) as runtime:
        for act in (runtime.browser.take_control, runtime.browser.start_recording):
            with pytest.raises(StoreError):
                act("c")
        assert ((view := runtime.browser.get("c")).control, view.recording) == (None, None) and view.tabs


@pytest.mark.store("sqlite", "postgres")
def test_a_browser_on_another_machine_is_named(turn, tmp_path, monkeypatch):
    monkeypatch.setattr("interlock.runtime.browser_views.HOST", "the-server")
    with Runtime(worker=False, files_dir=str(tmp_path / "its-own-files")) as runtime:
        view = runtime.browser.watch("c").browser
        assert (view.state, view.host, view.actions) == ("elsewhere", socket.gethostname(), [])
        acts = (runtime.browser.take_control, runtime.browser.hand_back, runtime.browser.close)
        assert {refusal(act, "c") for act in acts} == {"other_machine"}


@pytest.mark.parametrize("how", ["erase", "prune"])
def test_erasing_or_pruning_closes_the_browser_and_leaves_no_recording(server, turn, person, how):
    owner = person()
    owner.start_recording("c")
    assert server.api.post("/retention/erase", json={"conversations": ["c"], "preview": False}).status_code == 409
    owner.take_control("c")
    owner.hand_back("c")
    server.api.reaches(turn, "completed")
    body = {"conversations": ["c"]} if how == "erase" else {"older_than": 0}
    server.api.do(f"/retention/{how}", **body, preview=True)
    assert owner.get("c").recording
    server.api.do(f"/retention/{how}", **body, preview=False)
    with Runtime(worker=False) as runtime:
        assert Viewer(runtime._parts.folders).states() == []
    assert [*Path(".interlock/conversations").iterdir()] == []


def test_the_command_line_lists_records_saves_and_closes(turn, cli, site):
    assert f"{site.url}/login" in cli.run("browser").stdout
    started = json.loads(cli.run("browser", "recording", "start", "c", "--json").stdout)["id"]
    assert "no such recording" in cli.run("browser", "recording", "save", "c", "early.zip", code=1).stderr
    assert f"{started} has stopped" in cli.run("browser", "recording", "stop", "c").stdout
    assert "Closed the browser" in cli.run("browser", "close", "c").stdout
    assert "No browser is open" in cli.run("browser", "list").stdout
    assert started in cli.run("browser", "recording", "list", "c").stdout
    cli.run("browser", "recording", "save", "c", "kept.zip", "--recording", started[:6])
    with zipfile.ZipFile("kept.zip") as archive:
        assert json.loads(archive.read("recording.json"))["frames"] > 0
    kept = Path("kept.zip").read_bytes()
    assert "Name a new file" in cli.run("browser", "recording", "save", "c", "kept.zip", code=2).stderr
    assert Path("kept.zip").read_bytes() == kept
