import io
import json
import zipfile

import pytest
from PIL import Image
from support.browsing import folders_of, ref
from support.executions import only_wait
from support.site import Response, redirect
from support.waiting import until

from interlock import NotFound
from interlock.broker.errors import NoBrowser, NotInControl
from interlock.broker.messages import Key, Mouse, Text, Wheel
from interlock.broker.viewing import Viewer
from interlock.tools import browser

LOGIN = """<form method=post action=/login><input name=user aria-label=User style="position:fixed;left:0;top:0">
<input type=password name=password aria-label=Password style="position:fixed;left:0;top:50px">
<button style="position:fixed;left:0;top:100px">Sign in</button></form>"""
BUY = "<form method=post action=/buy><button>Buy</button></form>"


@pytest.fixture
def shop(site):
    site.page(lambda request: redirect("/", Set_Cookie=f"user={request.form['user']}"), "/login")
    site.page(lambda request: f"{request.headers['Cookie']} {BUY}" if request.headers["Cookie"] else LOGIN, "/")
    return site


def sign_in(people):
    typing = [Mouse("click", 10, 10), *map(Key, "ada"), Key("Tab"), Text("s3cret-words"), Key("Enter")]
    people.send("Ada", typing)


def test_a_person_signs_in_while_the_agents_writes_are_refused(agent, shop):
    before, people = agent.visit(shop.url), agent.people
    assert people.take_control("Ada").control.person == "Ada"
    for call in (
        lambda: agent.click(ref(before, "Sign in")),
        lambda: agent.press("Enter"),
        lambda: agent.open(shop.url + "/away"),
        lambda: agent.scroll(),
        lambda: agent.tabs(close=people.state().tabs[0].id),
    ):
        with pytest.raises(browser.PersonInControl, match="A person has taken control"):
            call()
    assert (shop.writes, shop.got("/away")) == ([], [])
    sign_in(people)
    assert agent.wait("user=ada").met
    assert shop.writes[0].form == {"user": "ada", "password": "s3cret-words"}
    meanwhile = agent.snapshot()
    assert "A person has control" in meanwhile.text
    assert people.hand_back("Ada").control is None
    for call in (lambda: agent.click(ref(meanwhile, "Buy")), lambda: agent.press("Enter")):
        with pytest.raises(browser.StaleReference, match="a person has had control"):
            call()
    agent.click(ref(agent.snapshot(), "Buy"))
    assert [each.headers["Cookie"] for each in shop.got("/buy")] == ["user=ada"]


def test_a_takeover_in_the_middle_of_an_action_stops_it(agent, site):
    cover = "<div style='position:fixed;inset:0' onmouseover=\"fetch('/hovered').then(() => this.remove())\"></div>"

    def take_control(_):
        agent.people.take_control("Ada")
        return ""

    site.page(take_control, "/hovered")
    page = agent.visit(site.page(BUY + cover))
    with pytest.raises(browser.PersonInControl):
        agent.click(ref(page, "Buy"))
    assert site.got("/hovered") and site.writes == []


@pytest.mark.store("sqlite", "postgres")
def test_answering_the_agents_request_hands_back_for_a_person_who_forgot(own_store, agent, shop):
    agent.open(shop.url)
    done = agent.begin(browser.takeover, "Please sign in.")
    wait = only_wait(agent.handle, "takeover")
    assert wait.arguments == {"reason": "Please sign in."}
    agent.people.take_control("Ada")
    sign_in(agent.people)
    until(lambda: len(shop.got("/")) == 2)
    agent.runtime.answer(wait.id, None)
    assert done() is None
    agent.wait("Buy")
    page = agent.snapshot()
    assert agent.people.state().control is None
    agent.people.take_control("Ada")  # Later than the answer, which therefore says nothing of it.
    with pytest.raises(browser.PersonInControl):
        agent.click(ref(page, "Buy"))
    agent.people.hand_back()
    agent.click(ref(agent.snapshot(), "Buy"))
    assert len(shop.got("/buy")) == 1


def test_only_whoever_has_control_can_act(agent, shop):
    people, tab = agent.people, agent.visit(shop.url) and agent.people.state().tabs[0].id
    actions = (
        lambda: people.send("Bob", [Mouse("click", 10, 110)]),
        lambda: people.go_to("Bob", shop.url + "/away"),
        lambda: people.choose_tab("Bob", tab),
        lambda: people.answer_dialog("Bob", True),
    )
    for action in actions:
        with pytest.raises(NotInControl, match="The agent has control"):
            action()
    people.take_control("Ada")
    for action in (*actions, lambda: people.hand_back("Bob")):
        with pytest.raises(NotInControl, match="Ada has control"):
            action()
    with pytest.raises(browser.PersonInControl, match="Ada has control"):
        people.take_control("Bob")
    assert (shop.writes, shop.got("/away")) == ([], [])
    assert people.take_control("Bob", force=True).control.person == "Bob"
    with pytest.raises(browser.OffLimits):
        people.go_to("Bob", "file:///")
    with pytest.raises(browser.BrowserRefused, match="do not fit"):
        people.send("Bob", [Mouse("click", float("nan"), 0)])


def test_the_live_picture_follows_the_page_and_the_chosen_tab(agent, site):
    def shows(colour, after=0):
        def look():
            nonlocal after
            if picture := people.picture(after, timeout=1):
                after, image = picture.number, Image.open(io.BytesIO(picture.jpeg))
                assert image.size == (1280, 800)
                return all(abs(a - b) < 20 for a, b in zip(image.getpixel((600, 790)), colour, strict=True)) and picture
            return None

        return until(look, 20)

    people = agent.people
    agent.open(site.page("<body bgcolor=red><div style=height:900px></div><div style=height:2000px;background:lime>"))
    first = shows((255, 0, 0))
    agent.open(site.page("<body bgcolor=blue>"), new_tab=True)
    second = shows((0, 0, 255), first.number)
    assert second.tab != first.tab
    until(lambda: (latest := people.picture()) and people.picture(latest.number, timeout=0.2) is None)
    people.take_control("Ada")
    people.choose_tab("Ada", first.tab)
    people.send("Ada", [Wheel(100, 100, delta_y=1000)])
    assert (third := shows((0, 255, 0), second.number)).tab == first.tab
    site.page("<body bgcolor=yellow>", "/popup")
    people.go_to("Ada", site.page("<body onclick=\"window.open('/popup', '', 'width=300,height=200')\">Sign in"))
    people.send("Ada", [Mouse("click", 15, 15)])
    assert shows((255, 255, 0), third.number).tab not in (first.tab, second.tab)


def test_a_person_navigates_answers_dialogs_and_types_into_a_frame_from_another_site(agent, site):
    people = agent.people
    site.page(LOGIN, "/frame")
    agent.open(site.page("Start"))
    people.take_control("Ada")
    url = site.page(f"""<title>Ask</title><script>fetch('/said?' + confirm('Sure?'))</script>
        <iframe src={site.other_site}/frame style="position:fixed;left:300px;top:200px;border:0"></iframe>""")
    assert people.go_to("Ada", url).dialog.message == "Sure?"
    assert people.answer_dialog("Ada", True).dialog is None
    assert agent.wait("Sign in").met
    until(
        lambda: (
            people.send("Ada", [Mouse("click", 310, 210), Key("a", modifiers=("Control",)), Text("ada")])
            or '"ada"' in agent.snapshot().text
        )
    )
    people.send("Ada", [Key("Enter")])
    assert until(lambda: site.writes)[0].form == {"user": "ada"}


def test_a_recording_runs_only_on_request_and_ends_as_one_file(agent, site):
    people = agent.people
    agent.open(site.page("Before"))
    assert (people.recordings(), people.state().recording) == ([], None)
    running = people.start_recording("Ada")
    assert [(each.id, each.ended_at) for each in people.recordings()] == [(running.id, None)]
    with pytest.raises(NotFound):
        people.recording_file(running.id)
    agent.click(ref(agent.visit(site.page(BUY)), "Buy"))
    ended = people.stop_recording()
    assert (people.recordings(), ended.ended_because, people.state().recording) == ([ended], "stopped", None)
    assert list((people.folder / "recordings").iterdir()) == [people.recording_file(ended.id)]
    with zipfile.ZipFile(people.recording_file(ended.id)) as archive:
        log = [json.loads(line) for line in archive.read("log.jsonl").splitlines()]
        frames = [Image.open(archive.open(each["file"])).size for each in log if each["event"] == "frame"]
    assert frames == [(1280, 800)] * ended.frames != []
    assert [each["text"] for each in log if each["event"] == "click"] == ['Clicked the button "Buy".']
    assert [each["url"] for each in log if each["event"] == "navigated"][-1] == f"{site.url}/buy"
    with pytest.raises(NotFound):
        people.recording_file(f"../recordings/{ended.id}")


def test_a_recording_stops_at_its_limit(start, site):
    agent = start(browser_max_recording_bytes=20_000)
    agent.open(site.page("<h1 id=n></h1><script>setInterval(() => n.textContent = Date.now(), 50)</script>"))
    agent.people.start_recording("Ada")
    [full] = until(lambda: [each for each in agent.people.recordings() if each.ended_at], pause=0.05)
    assert full.ended_because == "full" and full.frames and full.size_bytes < 22_000


def test_closing_a_conversations_browser_drops_its_cookies_and_ends_its_recording(agent, shop):
    people, viewer = agent.people, Viewer(folders_of(agent.runtime))
    page = agent.visit(shop.url)
    agent.type(ref(page, "User"), "ada", submit=True)
    people.start_recording("Ada")
    assert people.conversation.id in [each.conversation_id for each in viewer.states()]
    assert people.close()
    assert (people.state(), people.close()) == (None, False)
    assert [each.ended_because for each in people.recordings()] == ["closed"]
    with pytest.raises(NoBrowser):
        people.take_control("Ada")
    with pytest.raises(browser.NoPage):
        agent.snapshot()
    assert ref(agent.visit(shop.url), "Sign in")


def test_titles_follow_the_page_while_a_person_has_control(agent, site):
    agent.open(site.page("<title>First</title>"))
    agent.people.take_control("Ada")
    second = site.page("<title>Second</title><body onkeydown=\"document.title = 'Third'\">")
    assert agent.people.go_to("Ada", second).tabs[0].title == "Second"
    agent.people.send("Ada", [Key("a")])
    until(lambda: agent.people.state().tabs[0].title == "Third", 5)


def test_a_plea_to_stay_that_crosses_a_takeover_is_the_persons_to_answer(agent, site):
    plea = "navigator.sendBeacon('/leaving'); while (!document.cookie); event.preventDefault()"
    site.page(lambda _: site.released.wait() and Response(headers={"Set-Cookie": "go=1"}), "/leaving")
    agent.click(ref(agent.visit(site.page(f'<body onbeforeunload="{plea}"><button>Edit</button>')), "Edit"))
    opened = agent.begin(browser.open, away := site.page("Away"))
    until(lambda: site.got("/leaving"))
    agent.people.take_control("ada")
    site.released.set()
    assert until(lambda: agent.people.state().dialog).kind == "beforeunload"
    assert "A person has control" in opened().text
    agent.people.answer_dialog("ada", accept=True)
    until(lambda: agent.people.state().tabs[0].url == away)
