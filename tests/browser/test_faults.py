"""Pages, Chromium and the broker die. Each test has a broker of its own, and signals only its processes."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from support.browsing import broker_of, crash_pages, family_of, folders_of, have_ended, ref, renderers_of
from support.executions import only_wait
from support.site import Raw, Site, redirect
from support.waiting import until

from interlock import UnknownOutcome
from interlock.broker.link import Link
from interlock.broker.place import Card
from interlock.broker.viewing import Viewer
from interlock.tools import browser

pytestmark = pytest.mark.usefixtures("own_store")

BUY = "<form method=post action=/buy><button>Buy</button></form>"
POST = "fetch('/buy', {method: 'POST'})"


def button(script):
    return f'<button onclick="{script}">Buy</button><p id=out>'


def card_of(runtime):
    return msgspec.json.decode(Link(folders_of(runtime).shared).place.card.read_bytes(), type=Card)


def abandon_unknown(agent):
    wait = only_wait(agent.handle, "reconciliation")
    effect = agent.handle.snapshot().effects[-1]
    assert (effect.name, effect.state) == ("browser_click", "unknown")
    agent.runtime.resolve(wait.effect_id, "abandon")


def test_a_page_that_crashes_during_a_snapshot_is_reopened_and_read_again(agent, site):
    def page(_):
        hangs = "<script>onload = () => setTimeout(() => { navigator.sendBeacon('/busy'); for (;;); })</script>"
        return BUY + hangs * (len(site.got("/shop")) == 1)

    agent.open(site.page(page, "/shop"))
    until(lambda: site.got("/busy"))
    used_at = agent.people.state().used_at
    looked = agent.begin(browser.snapshot)
    until(lambda: agent.people.state().used_at > used_at)
    crash_pages(agent.runtime)
    page = looked()
    assert ref(page, "Buy") and "opened again, because the page crashed" in page.text

    crash_pages(agent.runtime)
    until(lambda: agent.people.state().tabs[0].crashed)
    with pytest.raises(browser.StaleReference, match="the page crashed"):
        agent.click(ref(page, "Buy"))
    agent.click(ref(agent.snapshot(), "Buy"))
    crash_pages(agent.runtime)
    assert agent.snapshot().url == f"{site.url}/shop"
    assert len(site.got("/buy")) == 1


@pytest.mark.parametrize("method", ["post", "get"])
def test_a_crash_just_after_a_click_is_unknown_and_never_replayed(agent, site, method):
    site.page(lambda _: site.released.wait() and "Bought", "/buy")
    before = agent.visit(shop := site.page(BUY.replace("post", method)))
    clicked = agent.begin(browser.click, ref(before, "Buy"))
    until(lambda: site.got("/buy"))
    crash_pages(agent.runtime)
    abandon_unknown(agent)
    site.released.set()
    with pytest.raises(UnknownOutcome):
        clicked()
    with pytest.raises(browser.StaleReference, match="the page crashed"):
        agent.press("Enter")
    after = agent.snapshot()
    assert (after.url, bool(ref(after, "Buy")), len(site.got("/buy"))) == (shop, True, 1)


def test_a_click_whose_form_gets_no_answer_is_unknown_and_chromium_does_not_post_again(agent, site):
    site.page(Raw(), "/buy")
    before = agent.visit(site.page(BUY))
    clicked = agent.begin(browser.click, ref(before, "Buy"))
    abandon_unknown(agent)
    with pytest.raises(UnknownOutcome):
        clicked()
    with pytest.raises(browser.StaleReference, match="left its form unanswered"):
        agent.press("F5")
    assert "may or may not have taken effect" in agent.snapshot().text
    assert len(site.writes) == 1

    site.page("Thanks", "/buy")
    agent.click(ref(agent.visit(site.page("<button>Idle</button>")), "Idle"))
    agent.click(ref(agent.visit(site.page(BUY)), "Buy"))
    assert len(site.writes) == 2


def test_a_click_whose_form_outlasts_the_timeout_is_unknown(start, site):
    agent = start(browser_timeout_seconds=3)
    site.page(lambda _: site.released.wait() and "Bought", "/buy")
    agent.begin(browser.click, ref(agent.visit(site.page(BUY)), "Buy"))
    abandon_unknown(agent)
    assert len(site.writes) == 1


def test_a_write_that_never_left_is_no_doubt_and_a_scripts_later_lost_write_is_told(start, site):
    agent = start(browser_denied_origins=["denied.localhost"])
    with Site() as gone:
        pass
    agent.click(ref(agent.visit(site.page(f"<form method=post action={gone.url}><button>Buy</button></form>")), "Buy"))
    agent.click(ref(agent.visit(site.page(button(f"fetch('{gone.url}', {{method: 'POST'}})"))), "Buy"))
    agent.click(ref(agent.visit(site.page(button(POST.replace("/buy", "http://denied.localhost/")))), "Buy"))
    site.page(Raw(), "/buy")
    gate = site.page(lambda _: site.released.wait() and "Go")
    script = f"fetch('{gate}').then(() => {POST}).then(() => out.append('Over'))"
    agent.click(ref(agent.visit(site.page(button(script))), "Buy"))
    site.released.set()
    assert "may or may not have taken effect" in agent.wait("Over").text
    assert len(site.writes) == 1


def test_a_click_whose_script_gets_no_answer_to_its_write_is_unknown(agent, site, elsewhere):
    for each in (site, elsewhere):
        each.page(Raw(), "/buy")
    site.page(button(POST), "/frame")
    site.page(Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"), "/garbled")
    pages = [
        button(POST),
        button(f"{POST}; for (const at = Date.now(); Date.now() - at < 500;);"),
        button(POST.replace("/buy", "/garbled")),
        button("const call = new XMLHttpRequest(); call.open('POST', '/buy'); call.send()"),
        button(POST.replace("/buy", f"{elsewhere.url}/buy")),
        f"<iframe src={site.other_site}/frame></iframe>",
    ]
    for sent, page in enumerate(pages, 1):
        clicked = agent.begin(browser.click, ref(agent.visit(site.page(page)), "Buy"))
        abandon_unknown(agent)
        with pytest.raises(UnknownOutcome):
            clicked()
        assert len(site.writes + elsewhere.writes) == sent


def test_a_click_waits_for_its_scripts_write_unless_the_page_calls_that_off_or_had_sent_it_before(start, site):
    agent = start(browser_timeout_seconds=3)
    site.page(redirect(site.page("Thanks")), "/buy")
    agent.click(ref(agent.visit(site.page(button(POST))), "Buy"))
    assert len(site.writes) == 1

    site.page(lambda _: site.released.wait() and "Bought", "/buy")
    called_off = POST.replace("}", ", signal: AbortSignal.timeout(50)}")
    moving_on = f"{POST}; location = '{site.page(f'<script>{POST}</script>')}'"
    for page in (button(called_off), button(moving_on), f"{button('')}<script>{POST}</script>"):
        agent.click(ref(agent.visit(site.page(page)), "Buy"))

    agent.begin(browser.click, ref(agent.visit(site.page(button(POST))), "Buy"))
    abandon_unknown(agent)


def test_a_frame_that_crashes_is_left_out_until_its_page_loads_it_again(agent, site):
    site.page(BUY + "<script>onmessage = () => { navigator.sendBeacon('/busy'); for (;;); }</script>", "/frame")
    buttons = (
        """<button onclick="frames[0].postMessage(1, '*')">Hang</button><button onclick="f.src += ''">Load</button>"""
    )
    page = agent.visit(site.page(f"{buttons}<iframe id=f src={site.other_site}/frame></iframe>"))
    agent.click(ref(page, "Hang"))
    until(lambda: site.got("/busy"))
    spent = {each: each.cpu_times().user for each in renderers_of(agent.runtime)}
    [busy] = until(lambda: [each for each, before in spent.items() if each.cpu_times().user > before + 0.5])
    busy.kill()
    page = agent.snapshot()
    assert "iframe (unreadable)" in page.text
    agent.click(ref(page, "Load"))
    assert agent.wait("Buy").met
    agent.click(ref(agent.snapshot(), "Buy"))
    assert len(site.got("/buy")) == 1


def test_a_page_that_stops_responding_is_replaced(start, site):
    agent = start(browser_timeout_seconds=1)
    page = agent.visit(site.page("<button onclick='for (;;);'>Hang</button>"))
    agent.begin(browser.click, ref(page, "Hang"))
    abandon_unknown(agent)
    assert "because the page stopped responding" in agent.snapshot().text


def test_a_dead_chromium_is_started_again_and_the_agent_is_told_what_was_lost(agent, site):
    before = agent.visit(site.page(BUY))
    broker = broker_of(agent.runtime)
    first = [each for each in family_of(broker) if each != broker]
    broker.children()[0].kill()
    until(lambda: have_ended(first))
    with pytest.raises(browser.StaleReference, match="the browser ended"):
        agent.click(ref(before, "Buy"))
    after = agent.snapshot()
    assert "cookies and sign-ins are lost" in after.text
    agent.click(ref(after, "Buy"))
    assert len(site.writes) == 1


def test_a_killed_broker_takes_chromium_with_it_and_its_write_is_unknown(agent, site):
    site.page(lambda _: site.released.wait() and "Bought", "/buy")
    before = agent.visit(url := site.page(BUY))
    agent.people.start_recording("Ada")
    family, card = family_of(broker := broker_of(agent.runtime)), card_of(agent.runtime)
    agent.begin(browser.click, ref(before, "Buy"))
    until(lambda: site.writes)
    broker.kill()
    until(lambda: have_ended(family))
    assert [each.ended_because for each in agent.people.recordings()] == ["interrupted"]
    abandon_unknown(agent)
    with pytest.raises(browser.NoPage):
        agent.snapshot()
    assert ref(agent.visit(url), "Buy") != ref(before, "Buy")
    assert card_of(agent.runtime).token != card.token and not Path(card.scratch).exists()
    assert len(site.writes) == 1


@pytest.mark.parametrize("ending", ["workflow ends", "shut down", "SIGTERM", "folder deleted"])
def test_nothing_is_left_when_the_broker_ends(start, site, ending):
    agent = start(None if ending == "workflow ends" else "named")
    agent.open(site.page("Hello"))
    family, scratch = family_of(broker := broker_of(agent.runtime)), Path(card_of(agent.runtime).scratch)
    assert len(family) > 3 and scratch.exists()
    {
        "workflow ends": agent.end,
        "shut down": Viewer(folders_of(agent.runtime)).shut_down,
        "SIGTERM": lambda: broker.send_signal(signal.SIGTERM),
        "folder deleted": lambda: shutil.rmtree(folders_of(agent.runtime).shared),
    }[ending]()
    until(lambda: have_ended(family), 20)
    assert not scratch.exists()


def test_racing_starts_make_one_broker_with_none_of_the_workers_secrets_and_viewers_start_none(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not for the broker")
    viewer, shared = Viewer(folders := folders_of(agent.runtime)), folders.shared
    assert (viewer.states(), agent.people.state(), viewer.shut_down(), Link(shared).pid()) == ([], None, False, None)

    def start_one(_):
        (link := Link(shared)).start()
        return link.pid()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start_one, range(4)))) == 1
    assert "OPENAI_API_KEY" not in broker_of(agent.runtime).environ()
    assert viewer.shut_down()


@pytest.mark.parametrize("problem", ["not on PATH", "misnamed", "broken"])
def test_a_browser_that_is_missing_or_broken_says_what_to_install(start, site, tmp_path, monkeypatch, problem):
    (broken := tmp_path / "broken").write_text("#!/bin/sh\necho 'libnss3.so: cannot open' >&2\n")
    broken.chmod(0o700)
    if problem == "not on PATH":
        monkeypatch.setenv("PATH", str(tmp_path))
    agent = start(browser={"not on PATH": None, "misnamed": "chromiun", "broken": str(broken)}[problem])
    cause = {"not on PATH": "No browser was found", "misnamed": "names chromiun", "broken": "libnss3"}[problem]
    with pytest.raises(browser.BrowserUnavailable, match=f"{cause}.*Install .*Chromium"):
        agent.open(site.url)
