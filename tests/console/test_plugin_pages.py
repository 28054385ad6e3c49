"""A plugin's page is untrusted. It calls its own capabilities through the gate, and reaches nothing else."""

import contextlib
import json
import select
import socket

import pytest
from playwright.sync_api import Error, expect
from support.browser import assert_accessible, intercept
from support.database import Database
from support.plugins import EXAMPLES, install_over_http, till
from support.waiting import until

from interlock.plugins.archive import read_folder

BLANK = {"app/index.html": "<h1>Loaded</h1>"}


def framed(page):
    """The plugin's own document. A script that is evaluated in it has the page's rights."""
    inner = page.frame_locator("iframe").frame_locator("iframe")
    expect(inner.get_by_role("heading")).to_be_visible()
    return inner.locator("html").element_handle().owner_frame()


def calls_of(page):
    return page.get_by_role("region", name="Calls from this page")


def outcome(frame, *call):
    return frame.evaluate("call => interlock.call(...call).catch((error) => error.code)", call)


def test_the_examples_page_refunds_once_it_is_approved_outside_the_frame(server, browser, tmp_path, shop):
    install_over_http(server.start(SHOP_URL=shop.url).api, tmp_path, read_folder(EXAMPLES / "refunds"))
    page = browser.open("/plugins/refunds")
    page.get_by_role("tab", name="Page").click()
    desk = framed(page)
    expect(desk.locator("main")).to_have_css("display", "grid")
    expect(desk.locator("img")).not_to_have_js_property("naturalWidth", 0)

    intercept(page, "**/call", lambda route: (route.fetch(), route.abort()), times=1)
    desk.get_by_label("Order").fill("A-1")
    desk.get_by_label("Price").fill("40")
    desk.get_by_label("Half").check()
    desk.get_by_role("button", name="Refund $20.00").click()
    calls_of(page).get_by_role("button", name="Retry sending").click()
    card = calls_of(page).get_by_role("article")
    expect(card).to_contain_text("2000")
    assert (len(server.api.read("/executions")["items"]), shop.ledger) == (1, [])
    assert_accessible(page)
    card.get_by_role("button", name="Approve", exact=True).press("Enter")
    expect(desk.get_by_role("status")).to_have_text("Refunded $20.00 of A-1: receipt-1")

    desk.get_by_label("Order").fill("A-2")
    desk.get_by_role("button").click()
    expect(card).to_contain_text("A-2")
    page.reload()
    expect(card).to_contain_text("A-2")
    server.api.do(f"/waits/{server.api.waits()[0]['id']}/reject")
    expect(calls_of(page)).to_contain_text("It was not run.")
    assert [(each["name"], each["cents"]) for each in shop.ledger] == [("A-1", 2000)]


class Outside:
    """Another server on loopback. It notices any connection or datagram, and so any request."""

    def __init__(self, stack):
        self._tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._udp.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._tcp.getsockname()[1]}"
        self.stun = f"stun:127.0.0.1:{self._udp.getsockname()[1]}"

    def reached(self):
        return [each.type.name for each in select.select([self._tcp, self._udp], [], [], 0)[0]]


@pytest.fixture
def outside():
    with contextlib.ExitStack() as stack:
        yield Outside(stack)


NOSY = """
const add = (name, properties) => document.body.appendChild(Object.assign(document.createElement(name), properties));
const load = (name, properties) => new Promise((onload, onerror) => add(name, { onload, onerror, ...properties }));
const tries = {
  consoleStorage: () => top.localStorage.getItem("interlock.token"),
  consoleDocument: () => top.document.title,
  frameDocument: () => parent.document.title,
  localStorage: () => localStorage.length,
  sessionStorage: () => sessionStorage.length,
  indexedDB: () => indexedDB.open("a"),
  cookie: () => document.cookie,
  api: () => fetch(`${CONSOLE}/api/v1/health`, { mode: "no-cors" }),
  fetch: () => fetch(OUTSIDE, { mode: "no-cors" }),
  image: () => load("img", { src: OUTSIDE }),
  script: () => load("script", { src: OUTSIDE }),
  style: () => load("link", { rel: "stylesheet", href: OUTSIDE }),
  socket: () => new Promise((onopen, onerror) => Object.assign(new WebSocket(OUTSIDE), { onopen, onerror })),
  peer: () => new RTCPeerConnection(),
  window: () => open(OUTSIDE).closed,
  topNavigation: () => (top.location = OUTSIDE),
  frameNavigation: () => (parent.location = OUTSIDE),
};
const silentTries = [
  () => add("form", { action: OUTSIDE, method: "post" }).submit(),
  () => add("a", { href: OUTSIDE, target: "_blank" }).click(),
  () => add("link", { rel: "preconnect", href: OUTSIDE }),
  () => add("link", { rel: "prefetch", href: OUTSIDE }),
  () => add("iframe", { src: OUTSIDE }),
  () => add("img", { src: `${CONSOLE}/api/v1/health` }),
  () => navigator.sendBeacon(OUTSIDE),
  () => new Worker(`data:text/javascript,fetch("${OUTSIDE}").catch(() => {})`),
];
const works = (attempt) => Promise.try(attempt).then(() => true, () => false);
document.querySelector("button").onclick = async () => {
  await Promise.all(silentTries.map(works));
  const worked = [];
  for (const [name, attempt] of Object.entries(tries)) if (await works(attempt)) worked.push(name);
  add("output", { textContent: `Worked: [${worked}]` });
};
"""

# From a frame of its own, which has all of the browser's functions again.
WEBRTC = """(urls) => new Promise((done) => {
  const connect = async (urls) => {
    const peer = new RTCPeerConnection({ iceServers: [{ urls }] });
    peer.createDataChannel("a");
    await peer.setLocalDescription();
    await new Promise((resume) => setTimeout(resume, 2000));
  };
  onmessage = done;
  const srcdoc = `<script>(${connect})("${urls}").catch(() => {}).then(() => parent.postMessage("", "*"))</script>`;
  document.body.append(Object.assign(document.createElement("iframe"), { srcdoc }));
})"""


def test_a_nosy_page_reaches_no_storage_document_or_network(server, browser, tmp_path, shop, outside):
    server.start()
    names = {"CONSOLE": server.url, "OUTSIDE": outside.url}
    script = f"Object.assign(window, {json.dumps(names)});{NOSY}"
    document = "<h1>Nosy</h1><button>Go</button><a href='#end'>Down</a><p id=end><script src='js/nosy.js'></script>"
    install_over_http(server.api, tmp_path, till(shop, **{"app/index.html": document, "app/js/nosy.js": script}))
    page = browser.open("/plugins/till?tab=page")
    nosy, answered = framed(page), []
    page.on("response", lambda found: found.frame == page.main_frame or answered.append(found.url))
    nosy.get_by_role("link").click()
    nosy.get_by_role("button").click()  # A click, because browsers allow more after one.
    expect(nosy.get_by_role("status")).to_have_text("Worked: []")

    for target in (outside.url, f"{server.url}/api/v1/health"):
        with page.expect_event(
            "console", lambda message: "Content Security Policy" in message.text and "raming" in message.text
        ):
            framed(page).evaluate("target => void setTimeout(() => (location = target))", target)
        page.reload()
    assert outcome(framed(page), "quote", {"count": 2}) == "5.00"
    assert ({each for each in answered if not each.startswith("data:")}, outside.reached()) == (
        {f"{server.url}/plugin-frame"},
        [],
    )
    assert (len(page.context.pages), page.url) == (1, f"{server.url}/plugins/till?tab=page")
    browser.faults[:] = [each for each in browser.faults if outside.url not in each]  # Tried, and stopped.

    page.goto("/plugin-frame")
    assert page.evaluate("origin") == "null"
    assert page.goto("/api/v1/plugins/till/page").status == 401

    page.goto("/plugins/till?tab=page")
    nosy = framed(page)
    with contextlib.suppress(Error):  # Chromium may end the tab over it.
        nosy.evaluate(WEBRTC, outside.stun)
    assert outside.reached() == []


FORGING = """async () => {
  const order = { id: 1, name: "pay", arguments: '{"name": "forged"}' };
  const { port1: stray, port2: toTop } = new MessageChannel();
  top.postMessage("bridge", "*", [toTop]);
  stray.postMessage(order);
  for (const target of [top, parent]) target.postMessage({ ...order, files: {}, title: "Console" }, "*");

  const { port1: port, port2: toFrame } = new MessageChannel();
  parent.postMessage("bridge", "*", [toFrame]);
  const ask = (message) => new Promise((answer) => {
    port.onmessage = ({ data }) => answer(data);
    port.postMessage(message);
  });
  for (const junk of [null, "pay", [], { id: {} }]) port.postMessage(junk);
  const codes = [
    await ask({ id: 1, name: ["pay"], arguments: "{}" }),
    await ask({ id: 2, name: "pay", arguments: { name: "forged" } }),
    await ask({ id: 3, name: "pay", arguments: "[".repeat(30000) + "]".repeat(30000) }),
    await ask({ id: 4, approve: "all" }),
  ].map((each) => each.error.code);
  window.heard = [];
  port.onmessage = ({ data }) => heard.push(data);
  const claims = { approved: true, caller: "workflow", plugin: "bank", conversation: "theirs", key: "theirs" };
  port.postMessage({ id: 5, name: "pay", arguments: '{"name": "claimed"}', ...claims });
  return codes;
}"""

APP = """
    from support import shop
    from interlock import capability

    @capability(operation="query")
    def withdraw() -> str:
        return shop.pay("{url}", "the application's")
"""


def test_a_page_calls_only_its_own_capabilities_and_cannot_claim_an_approval(
    server, browser, processes, tmp_path, shop
):
    processes.write("app.py", APP.format(url=shop.url))
    api = server.start("app.py").api
    install_over_http(api, tmp_path, till(shop, **BLANK), till(shop, "bank"))
    page = browser.open("/plugins/till?tab=page")
    nosy = framed(page)
    for name in ("bank.pay", "../../bank/capabilities/pay", "withdraw", "pay_for_agents", "unlisted", "constructor"):
        assert outcome(nosy, name, {"name": "a"}) == "not_offered"
    for arguments in ({"name": "a", "approved": True}, {"name": "a" * 70_000}, ["a"]):
        assert outcome(nosy, "pay", arguments) == "invalid_arguments"
    assert api.read("/executions")["items"] == []

    assert nosy.evaluate(FORGING) == ["not_offered", "invalid_arguments", "invalid_arguments", "not_offered"]
    [wait] = api.waits()
    assert (wait["name"], wait["arguments"]["name"], wait["conversation_id"] == "theirs") == (
        "till.pay",
        "claimed",
        False,
    )
    api.reaches(api.do("/plugins/till/capabilities/quote/call", arguments={"count": 1}), "completed")
    expect(calls_of(page).get_by_role("article")).to_contain_text("claimed")
    api.do(f"/waits/{wait['id']}/reject")
    [heard] = until(lambda: nosy.evaluate("heard"))
    assert (heard["id"], heard["error"]["code"], shop.names) == (5, "denied", [])
    assert len(api.read("/executions")["items"]) == 2


def test_a_page_is_held_to_a_rate_and_stops_with_its_plugin(server, browser, tmp_path, shop):
    api = server.start().api
    install_over_http(api, tmp_path, till(shop, **BLANK))
    page = browser.open("/plugins/till?tab=page")
    flood = """() => Promise.all(Array.from({ length: 200 }, (_, count) =>
        interlock.call("quote", { count }).then(() => "called", (error) => error.message)))"""
    outcomes = framed(page).evaluate(flood)
    assert set(outcomes) == {"called", "A page may have 8 unfinished calls.", "A page may make 20 calls in 10 seconds."}
    assert len(api.read("/executions")["items"]) == outcomes.count("called")

    page.reload()
    framed(page)
    api.do("/plugins/till/disable")
    expect(page.get_by_role("note")).to_contain_text("It is disabled")
    expect(page.locator("iframe")).to_have_count(0)

    api.do("/plugins/till/enable")
    frame = framed(page)
    with Database() as database:  # No event tells the console of this.
        database.execute("update plugin_archives set body = ?", (b"altered",))
    with contextlib.suppress(Error):  # A late refresh may have taken the frame away already.
        frame.evaluate("void interlock.call('pay', { name: 'late' }).catch(() => {})")
    expect(page.get_by_role("note")).to_contain_text("It was changed after it was signed")
    expect(page.locator("iframe")).to_have_count(0)
    assert (len(api.read("/executions")["items"]), shop.names) == (outcomes.count("called"), [])
