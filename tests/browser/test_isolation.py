import asyncio
import re
import shutil
import stat
from pathlib import Path

import msgspec
import pytest
from support.browsing import broker_of, folders_of, ref
from support.models import Queued, call, results
from support.site import Response
from support.waiting import until

from interlock import Agent
from interlock.broker import link, messages
from interlock.broker.chromium import Chromium
from interlock.broker.errors import BadCredential, BrowserLimit, MethodRefused
from interlock.broker.messages import Credential, Report
from interlock.broker.place import short_folder
from interlock.tools import browser

FORM = "<form method=post action=/send><input name=v aria-label=Value><button>Send</button></form>"


@pytest.fixture
def cookies(site):
    site.page(Response("Set", headers={"Set-Cookie": "who=ada"}), "/set")
    return site.page(lambda request: f"<title>{request.headers['Cookie']}</title>")


def test_conversations_share_no_cookies_and_a_named_one_keeps_its_own(start, site, cookies):
    first, stranger = start("keeps"), start()
    first.open(f"{site.url}/set")
    assert stranger.open(cookies).title == "None"
    first.end(), stranger.end()
    until(lambda: stranger.people.state() is None and first.people.state().tabs == [])
    later = start("keeps")
    with pytest.raises(browser.NoPage):
        later.snapshot()
    assert later.open(cookies).title == "who=ada"


def test_an_idle_conversation_loses_its_browser(start, site):
    agent = start("idle", browser_idle_seconds=2)
    late = "<body onload=\"setTimeout(() => document.body.append('Late'), 5000)\">"
    agent.begin(browser.open, site.page(late))
    assert agent.wait("Late").met, "It is not idle while a call runs."
    until(lambda: agent.people.state() is None, pause=0.05)
    with pytest.raises(browser.NoPage, match="browser_open"):
        agent.snapshot()


@pytest.mark.parametrize("conversations", [("one", "one"), ("one", "two")])
def test_executions_that_run_at_once_never_share_a_page(start, site, conversations):
    agents = dict(zip("ab", map(start, conversations), strict=True))
    pages = {name: agent.visit(site.page(FORM.replace("/send", f"/{name}"))) for name, agent in agents.items()}
    typing = [agent.begin(browser.type, ref(pages[name], "Value"), name * 3) for name, agent in agents.items()]
    for done in typing:
        done()
    with pytest.raises(browser.StaleReference, match="this execution's"):
        agents["a"].click(ref(pages["b"], "Send"))
    with pytest.raises(browser.NoPage, match="has no tab"):
        agents["a"].tabs(switch_to=agents["b"].tabs().tabs[0].id)
    for done in [agent.begin(browser.click, ref(pages[name], "Send")) for name, agent in agents.items()]:
        done()
    assert sorted((each.path, each.form["v"]) for each in site.writes) == [("/a", "aaa"), ("/b", "bbb")]


def test_the_next_turn_of_a_chat_has_the_tabs_and_references_of_those_before(agent, site):
    def send(messages):
        return call("browser_click", ref=re.search(r"\[(\S+)\] button", str(results(messages)[-1]))[1])

    script = (call("browser_open", url=site.page(FORM)), call("browser_snapshot"), "Seen.", "Hi.", send, "Sent.")
    clerk = Agent("clerk", model=Queued(*script), capabilities=browser.CAPABILITIES)
    chat = agent.runtime.conversation(agent.people.conversation.id)
    assert [chat.send(clerk, text).result(60) for text in ("Look.", "Hello.", "Send.")] == ["Seen.", "Hi.", "Sent."]
    assert len(site.writes) == len(agent.people.state().tabs) == 1


def test_at_the_limit_a_resting_conversation_gives_way_and_a_busy_one_does_not(own_store, start, site):
    first, second = start("first", browser_max_conversations=1), start("second")
    first.open(url := site.page("Hello"))
    with pytest.raises(BrowserLimit, match="browser_max_conversations"):
        second.open(url)
    first.end()
    until(lambda: not first.people.state().tabs)
    second.open(url)
    assert first.people.state() is None


class Caller:
    """Speaks to the broker as a worker does, for an execution of its own making."""

    def __init__(self, agent, execution_id, generation=1):
        people, self.link = agent.people, link.Link(folders_of(agent.runtime).shared)
        home = messages.Home(people.folder.name, people.conversation.id, str(people.folder), str(people.workspace))
        terms = messages.Terms(shutil.which("chromium"), [], [], [], 30, 600, 32, 16, 1000, 1000)
        lease = messages.Lease(execution_id, generation, "worker", seq=10)
        self.credential = self.link.call(
            "bind", Credential, home=home, terms=terms, lease=lease, predecessor=None, opening=True
        )

    def read(self, step, credential=None):
        return self.link.call("read", Report, credential=credential or self.credential, step=step)

    def write(self, step, identity, credential=None):
        return self.link.call("write", Report, credential=credential or self.credential, step=step, identity=identity)

    def recall(self, identity, workers=()):
        asked = {"conversation": self.credential.conversation, "execution_id": self.credential.execution_id}
        return self.link.call("recall", messages.Recollection, identity=identity, workers=workers, **asked)


@pytest.fixture
def caller(agent, site):
    agent.open(url := site.page(FORM))
    caller = Caller(agent, "own")
    caller.read(messages.Open(url))
    caller.click = messages.Click(ref(caller.read(messages.Look()), "Send"))
    return caller


def test_a_page_credential_is_for_one_conversation_one_execution_and_one_attempt(start, agent, site, caller):
    identity, own = messages.WriteId("effect", 1, 11), caller.credential
    for other in (Caller(start(), "own"), Caller(agent, "sibling")):
        with pytest.raises(BadCredential, match="given to another caller"):
            caller.write(caller.click, identity, msgspec.structs.replace(own, secret=other.credential.secret))
    resumed = Caller(agent, "own", generation=2)
    for older in (lambda: caller.write(caller.click, identity), lambda: Caller(agent, "own", generation=1)):
        with pytest.raises(BadCredential, match="a later attempt"):
            older()
    assert resumed.credential.secret != own.secret and site.writes == []
    resumed.write(caller.click, identity)
    assert len(site.writes) == 1


def test_a_write_that_is_declared_not_applied_is_barred_and_none_runs_twice(site, caller):
    first, second = (messages.WriteId("effect", dispatch, 11) for dispatch in (1, 2))
    assert caller.recall(messages.WriteId("from before the broker", 1, 10)).state == "unknown"
    assert caller.recall(first, workers=["on another machine"]).state == "unknown"
    assert caller.recall(first, workers=["worker"]).state == "barred"
    with pytest.raises(browser.BrowserRefused, match="declared not applied"):
        caller.write(caller.click, first)
    assert site.writes == []
    report = caller.write(caller.click, second)
    assert caller.recall(second) == messages.Recollection("finished", report)
    with pytest.raises(browser.BrowserLost, match="not carried out twice"):
        caller.write(caller.click, second)
    assert len(site.writes) == 1


def test_the_socket_takes_only_its_own_operations_token_and_version(agent, site, caller, monkeypatch, tmp_path):
    with pytest.raises(MethodRefused, match="no such operation"):
        caller.link.call("Runtime.evaluate", expression="document.forms[0].submit()")
    with pytest.raises(browser.BrowserRefused, match="wrong class of operation"):
        caller.read(caller.click)
    (private := tmp_path / "private.txt").write_text("private words")
    with pytest.raises(browser.OffLimits, match="Only files from the conversation's workspace"):
        caller.write(messages.Upload(caller.click.ref, [str(private)]), messages.WriteId("upload", 1, 11))
    with monkeypatch.context() as patched:
        patched.setattr(link, "VERSION", messages.VERSION + 1)
        with pytest.raises(browser.BrowserUnavailable, match=f"speaks version {messages.VERSION}"):
            caller.read(messages.Look())
    caller.link._idle[-1].token = "of an earlier start"
    with pytest.raises(BadCredential, match="token is refused"):
        caller.read(messages.Look())
    place = caller.link.place
    assert [stat.S_IMODE(each.stat().st_mode) for each in (place.folder, place.card, place.socket)] == [
        0o700,
        0o600,
        0o600,
    ]
    chromium = broker_of(agent.runtime).children(recursive=True)
    assert not [each for process in chromium for each in process.net_connections() if each.status == "LISTEN"]
    assert site.writes == []


def test_a_debugging_method_outside_the_list_is_refused_with_its_reason():
    class Allowed:
        def check_write(self):
            pass

    async def send_all(scratch):
        await (chromium := Chromium(lambda *_: None, lambda: None)).start(shutil.which("chromium"), scratch)
        try:
            for method, parameters, actor, reason in [
                ("Runtime.evaluate", {"expression": "1"}, Allowed(), "not on the browser's allow-list"),
                ("Network.getAllCookies", {}, None, "not on the browser's allow-list"),
                ("Runtime.callFunctionOn", {"functionDeclaration": "() => 1"}, Allowed(), "broker's own scripts"),
                ("Page.navigate", {"url": "file:///"}, Allowed(), "only to an http"),
                ("Browser.close", {}, Allowed(), "only the broker itself"),
                ("Input.insertText", {"text": "x"}, None, "no agent or person asked"),
            ]:
                with pytest.raises(MethodRefused, match=f"{method} is refused: .*{reason}"):
                    chromium.send(method, parameters, actor=actor)
            return await chromium.send("Browser.getVersion")
        finally:
            await chromium.close()

    with short_folder() as scratch:
        assert "Chrome" in asyncio.run(send_all(Path(scratch)))["product"]
