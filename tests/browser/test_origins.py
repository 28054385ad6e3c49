"""Every server here is one that the test starts on loopback. Address ranges are checked without a connection."""

import socket

import pytest
from support.browsing import folders_of, ref
from support.site import Response, redirect
from support.waiting import until

from interlock.broker import own_servers
from interlock.broker.boundary import objection_to
from interlock.core.errors import SettingsError
from interlock.core.origins import origin_of, pattern_of, plain_address
from interlock.settings import load_settings
from interlock.tools import browser


def test_only_web_addresses_are_opened_and_a_refusal_leaves_the_page(agent, site, tmp_path):
    (private := tmp_path / "private.txt").write_text("private words")
    page = agent.visit(url := site.page(f"<a href={private.as_uri()}>File</a><button>Stay</button>"))
    for refused in (
        *(private.as_uri(), f" FILE://{private}", str(private), f"view-source:{url}", "chrome://version"),
        *("javascript:document.write(1)", "data:text/html,x", "about:blank", f"blob:{url}", "", "http://", "http://[x"),
    ):
        with pytest.raises(browser.OffLimits, match="Only http:// and https://"):
            agent.open(refused)
    with pytest.raises(browser.OffLimits, match="may not hold a user"):
        agent.open(url.replace("//", "//ada:word@"))
    assert agent.click(ref(page, "Stay")).url == url
    agent.click(ref(page, "File"))
    assert "private words" not in agent.snapshot().text


@pytest.mark.parametrize("setting", ["browser_denied_origins", "browser_allowed_origins"])
def test_navigations_and_redirects_to_an_origin_that_is_off_limits_are_refused(start, site, elsewhere, setting):
    agent = start(**{setting: [elsewhere.url if "denied" in setting else site.url]})
    away = site.page(redirect(elsewhere.url))
    with pytest.raises(browser.OffLimits, match=setting):
        agent.open(away)
    assert agent.tabs().tabs == []
    links = f"<a href={elsewhere.url}>Direct</a><a href={away}>Redirect</a>"
    page = agent.visit(
        home := site.page(f"{links}<form method=post action={elsewhere.url}><button>Post</button></form>")
    )
    for url in (elsewhere.url, away):
        with pytest.raises(browser.OffLimits, match=f"{elsewhere.url} is off limits: the setting {setting}"):
            agent.open(url)
    for name in ("Direct", "Redirect", "Post"):
        after = agent.click(ref(page, name))
        assert after.url == home and f"A navigation was blocked. {elsewhere.url} is off limits" in after.text
    assert elsewhere.connections == 0


REACHING_OUT = """<button onclick="reach()">Reach</button><script>
const settled = (target, ...types) =>
  new Promise((done) => types.forEach((type) => target.addEventListener(type, done)));
const added = (tag, src) =>
  settled(document.body.appendChild(Object.assign(document.createElement(tag), {src})), "load", "error");
async function reach() {
  const far = "FAR", popup = open(far + "/popup", "_blank", "noopener");
  await Promise.allSettled([
    added("img", far + "/image"), added("script", far + "/script"),
    fetch(far + "/fetch", {mode: "no-cors", method: "POST"}), fetch("/bounce", {mode: "no-cors"}),
    settled(new WebSocket(far.replace("http", "ws") + "/socket"), "close"),
    settled(new Worker("/worker.js"), "message"),
  ]);
  added("iframe", far + "/frame");
  document.body.append("All tried");
}</script>"""


@pytest.mark.parametrize("denied", [False, True])
def test_no_part_of_a_page_reaches_an_origin_that_is_off_limits(start, site, elsewhere, denied):
    """The page names the server `localhost`, and the setting names its address."""
    agent, far = start(browser_denied_origins=[elsewhere.url] * denied), elsewhere.other_site
    source = f"fetch('{far}/worker', {{mode: 'no-cors'}}).catch(() => 0).then(() => postMessage(1))"
    site.page(Response(source, headers={"Content-Type": "text/javascript"}), "/worker.js")
    site.page(redirect(f"{far}/redirected"), "/bounce")
    said = [agent.click(ref(agent.visit(site.page(REACHING_OUT.replace("FAR", far))), "Reach")).text]
    said.append((waited := agent.wait("All tried")).text)
    assert waited.met
    if denied:
        notices = ("A navigation was blocked", "A navigation of a frame was blocked", "A request was blocked")
        until(lambda: said.append(agent.tabs().text) or all(each in "".join(said) for each in notices), 20)
        assert elsewhere.requests == []
    else:
        ways = "popup image script fetch redirected socket worker frame"
        until(lambda: all(elsewhere.got(f"/{each}") for each in ways.split()), 20)


def test_no_part_of_a_page_has_service_workers_or_shared_workers(agent, site):
    tell = """const tell = (who, it) =>
      fetch(`/has?${who}=${isSecureContext && !("serviceWorker" in it.navigator || "SharedWorker" in it)}`);"""
    site.page(Response(f"{tell} tell('worker', self)", headers={"Content-Type": "text/javascript"}), "/worker.js")
    site.page(f"<script>{tell} tell(location.search.slice(1), self)</script>", "/part")
    page = f"""<iframe></iframe><iframe src=/part?near></iframe><iframe src={site.other_site}/part?far></iframe>
      <script>{tell} tell('page', self); tell('blank', frames[0]); new Worker('/worker.js')</script>
      <button onclick="window.open('/part?popup')">Open</button>"""
    agent.click(ref(agent.visit(site.page(page)), "Open"))
    until(lambda: len(site.got("/has")) == 6, 20)
    lacks_them = {who: said for each in site.got("/has") for who, said in each.query.items()}
    assert lacks_them == dict.fromkeys(["page", "blank", "near", "far", "popup", "worker"], "true")


def test_an_origin_is_allowed_under_its_own_scheme_only(start, site, elsewhere):
    agent = start(browser_allowed_origins=[site.url, elsewhere.url.replace("http", "https")])
    agent.open(site.page(f"<img src={elsewhere.url}/image onerror=\"document.body.append('Failed')\">"))
    assert agent.wait("Failed").met and elsewhere.requests == []


def spellings_of(port):
    hosts = ("127.0.0.1", "localhost", "LOCALHOST.", "app.localhost", "127.1", "2130706433", "0x7f.0.0.1", "0.0.0.0")
    return [f"http://{host}:{port}/" for host in (*hosts, "[::ffff:127.0.0.1]")]


def test_a_server_of_this_store_is_off_limits_under_any_spelling_for_as_long_as_it_runs(agent, site, elsewhere):
    home = agent.open(site.page("Home")).url
    with own_servers.recorded(folders_of(agent.runtime).shared, elsewhere.port, elsewhere.url):
        for url in spellings_of(elsewhere.port):
            for way in (url, site.page(redirect(url))):
                with pytest.raises(browser.OffLimits, match="Interlock's own servers"):
                    agent.open(way)
        assert (agent.snapshot().url, elsewhere.connections) == (home, 0)
    assert agent.open(elsewhere.page("<title>Another's now</title>")).title == "Another's now"


def test_the_gateway_setting_is_off_limits(start, elsewhere):
    agent = start(gateway=elsewhere.other_site)
    for url in spellings_of(elsewhere.port):
        with pytest.raises(browser.OffLimits, match="Interlock's own servers"):
            agent.open(url)
    assert elsewhere.connections == 0


def test_serve_closes_itself_to_pages_until_it_is_killed(own_store, server, start):
    server.start()
    agent = start()
    shared = folders_of(agent.runtime).shared
    assert [each.port for each in own_servers.running(shared)] == [server.port]
    with pytest.raises(browser.OffLimits, match="Interlock's own servers"):
        agent.open(f"http://localhost:{server.port}/api/v1/executions")
    server.kill()
    assert own_servers.running(shared) == []


@pytest.mark.parametrize(
    ("address", "refused"),
    [
        *[(each, True) for each in ("169.254.0.1", "169.254.255.254", "fe80::1", "febf::1%eth0", "fd00:ec2::254")],
        *[(each, True) for each in ("::ffff:169.254.7.7", "64:ff9b::a9fe:707", "2002:a9fe:707::1")],
        *[(each, False) for each in ("169.253.255.255", "169.255.0.0", "127.0.0.1", "10.0.0.1", "::1", "2001:db8::1")],
    ],
)
def test_link_local_ranges(address, refused):
    assert bool(objection_to(plain_address(address))) is refused


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("https://example.com", "https://EXAMPLE.com.:443/x", True),
        ("https://example.com", "https://example.com:8443", False),
        ("https://example.com", "http://example.com:443", False),
        ("https://example.com", "https://example.com.evil.test", False),
        ("example.com", "http://example.com:8080", True),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://example.com", False),
        ("*.example.com", "https://badexample.com", False),
        ("http://localhost:*", "http://localhost:3000", True),
        ("https://*", "http://example.com", False),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("http://[0:0::1]:80", "http://[::1]", True),
    ],
)
def test_patterns(pattern, url, matches):
    assert pattern_of(pattern).matches(origin_of(url)) is matches


@pytest.mark.parametrize("bad", ["https://a.example/path", "ftp://a.example", "a*.example", "a.example:0", "a..b", ""])
def test_a_bad_pattern_is_refused_with_examples(bad):
    with pytest.raises(SettingsError, match=r"browser_denied_origins cannot hold .* such as https://example\.com"):
        load_settings(browser_denied_origins=[bad])


def test_devices_the_clipboard_and_local_files_are_denied_to_pages(agent, site):
    asking = """<button onclick="ask()">Ask</button><script>
    const say = (text) => document.body.appendChild(document.createElement("p")).append(text);
    async function ask() {
      const tries = {
        screen: () => navigator.mediaDevices.getDisplayMedia(),
        camera: () => navigator.mediaDevices.getUserMedia({video: true}),
        place: () => new Promise((yes, no) => navigator.geolocation.getCurrentPosition(yes, no)),
        paste: () => navigator.clipboard.readText(), copy: () => navigator.clipboard.writeText("x"),
        folder: () => showDirectoryPicker(), file: () => showOpenFilePicker(),
      };
      await Promise.all(Object.entries(tries).map(async ([name, run]) => {
        try { await run(); say(`${name} was given`) } catch { say(`${name} failed`) }
      }));
      for (const name of ["camera", "microphone", "geolocation", "clipboard-read", "display-capture"])
        say(`${name} is ${(await navigator.permissions.query({name})).state}`);
      say("Finished");
    }</script>"""
    agent.click(ref(agent.visit(site.page(asking)), "Ask"))
    assert agent.wait("Finished").met, agent.snapshot().text
    text = agent.snapshot().text
    assert (text.count(" failed"), text.count(" is denied"), "was given" in text) == (7, 5, False)


def test_chromium_itself_asks_for_nothing_and_a_page_sends_no_udp(start, site):
    """With one origin allowed, any other request through the page's proxy would be reported as blocked."""
    agent = start(browser_allowed_origins=[site.url])
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        calling = f"""<script>const peer = new RTCPeerConnection(
            {{iceServers: [{{urls: "stun:127.0.0.1:{listener.getsockname()[1]}"}}]}});
        peer.onicegatheringstatechange = () => document.body.append(peer.iceGatheringState);
        peer.createDataChannel("x"); peer.setLocalDescription()</script>"""
        form = "<form method=post><input name=email aria-label=Mail><input type=password aria-label=Word><button>"
        said = [agent.open(site.page(form + calling)), waited := agent.wait("complete"), page := agent.snapshot()]
        said += [agent.type(ref(page, "Mail"), "ada@example.com"), agent.type(ref(page, "Word"), "words", submit=True)]
        said.append(agent.wait(seconds=0.5))
        with pytest.raises(BlockingIOError):
            listener.recv(1)
    assert waited.met and [each.text for each in said if "blocked" in each.text] == []


def test_a_page_that_opens_and_then_tries_to_leave_for_a_refused_origin_stays(start, site, elsewhere):
    agent = start(browser_denied_origins=[elsewhere.url])
    opened = agent.open(url := site.page(f"<script>location = '{elsewhere.url}'</script>"))
    assert (opened.url, elsewhere.connections) == (url, 0)
    assert "A navigation was blocked" in opened.text + agent.snapshot().text
