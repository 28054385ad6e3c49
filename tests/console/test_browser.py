"""Watching the agent's browser and taking it over: one Chromium drives the console, which drives another."""

import json
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import leaks, signing_in
from support.browser import PHONE, assert_accessible, intercept
from support.database import Database
from support.hands import ALLOW_ALL
from support.signing_in import PASSWORD, REASON, SUBMIT, USER_FIELD, with_sign_in
from support.site import Site
from support.waiting import until

VIEW = "/browser?conversation=c"
REPORTING = """<title>Pad</title><body style="margin:0;height:4000px">
<textarea id=pad style="position:fixed;left:0;top:0;width:600px;height:200px"></textarea>
<input id=slider type=range value=0 style="position:fixed;left:0;top:300px;width:600px;height:60px;margin:0">
<script>
let doubles = 0, menus = 0, count = 0;
ondblclick = () => doubles++;
oncontextmenu = (event) => { menus++; event.preventDefault() };
setInterval(() => {
  const seen = JSON.stringify({text: pad.value, slider: +slider.value, scrolled: scrollY, doubles, menus});
  if (seen !== window.last) fetch(`/seen?n=${count++}`, {method: "POST", body: window.last = seen});
}, 20);
</script>"""


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def api(server):
    Path("app.py").write_text(signing_in.APP)
    Path("policy.toml").write_text(ALLOW_ALL)
    yield server.start("app.py", INTERLOCK_POLICY="policy.toml").api
    signing_in.end_broker()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def control(page):
    return page.get_by_role("status", name="Control")


def picture(page, url=""):
    return page.get_by_role("img", name=f"Live picture of {url}")


def spot(page, x, y):
    """Where a point of the agent's page is in the console."""
    box = picture(page).bounding_box()
    return box["x"] + x * box["width"] / 1280, box["y"] + y * box["height"] / 800


def taken_over(page):
    button(page, "Take over").click()
    expect(control(page)).to_contain_text("You are in control.")
    expect(picture(page)).to_be_visible()
    return page


def visiting(api, url):
    return api.reaches(api.start("visit", {"url": url}, conversation="c"), "waiting")


def reports(site, **wanted):
    def latest():
        newest = max(site.got("/seen"), key=lambda each: int(each.query["n"]), default=None)
        return json.loads(newest.body) if newest else {}

    fits = {name: value if callable(value) else value.__eq__ for name, value in wanted.items()}
    until(lambda: (seen := latest()) and all(fit(seen[name]) for name, fit in fits.items()))


def test_a_person_signs_in_for_the_agent_and_the_password_is_nowhere(api, browser, server, site):
    turn = api.do("/conversations/c/messages", agent="shopper", prompt=with_sign_in(site))
    page = browser.open("/inbox")
    card = page.get_by_role("article").filter(has_text="The agent asks you to take over the browser")
    expect(card).to_contain_text(REASON)
    assert_accessible(page)
    card.get_by_role("link", name="Open the live view").click()
    expect(page.get_by_role("note")).to_contain_text(REASON)
    expect(control(page)).to_contain_text("The agent is in control.")
    expect(picture(page, f"{site.url}/login")).to_be_visible()
    expect(page.get_by_role("textbox", name="Address")).to_have_value(f"{site.url}/login")
    button(page, "Start recording").click()
    expect(page.get_by_role("status", name="Recording")).to_contain_text("Recording, started by")

    page.mouse.click(*spot(page, *SUBMIT))  # Only watching, so it goes nowhere.
    taken_over(page).mouse.click(*spot(page, *USER_FIELD))
    page.keyboard.type("ada")
    page.keyboard.press("Tab")
    page.keyboard.type(PASSWORD)
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect(picture(page, f"{site.url}/account")).to_be_visible()
    assert [each.form for each in site.writes] == [{"user": "ada", "word": PASSWORD}]
    button(page, "Hand back").click()
    expect(control(page)).to_contain_text("Its request is answered")
    assert "Ada has 3 orders" in api.reaches(turn, "completed")["result"]

    button(page, "Stop recording").click()
    with page.expect_download() as saved:
        button(page.get_by_role("list", name="Recordings"), "Download").click()
    expect(page.get_by_role("status", name="Recording")).to_be_empty()
    with zipfile.ZipFile(saved.value.path()) as archive:
        places = {name: archive.read(name) for name in archive.namelist()}
    assert any(name.endswith(".jpg") for name in places)
    places |= {"log": server.log, "export": api.get("/audit/export").raise_for_status().content}
    places["tab"] = page.evaluate("JSON.stringify([localStorage, sessionStorage, history.state])") + page.content()
    assert leaks.holding(leaks.forms(PASSWORD), places | leaks.whole_store()) == []
    with Database() as database:
        logged = database.execute("select type from governance_log where subject = 'c' order by seq")
    kinds = ["recording_started", "taken_over", "handed_back", "recording_stopped"]
    assert logged == [(f"browser_{each}",) for each in kinds]


def test_the_agents_click_is_refused_during_a_takeover_and_everyone_sees_who_has_control(api, browser, server, site):
    run = api.reaches(api.start("press_when_told", {"url": with_sign_in(site)}, conversation="c"), "waiting")
    first = taken_over(browser.open(VIEW))
    api.do(f"/executions/{run['id']}/signal", name="press")
    effects = f"/executions/{run['id']}/effects"
    until(
        lambda: [each["state"] for each in api.read(effects)["items"] if each["name"] == "browser_click"] == ["failed"]
    )
    assert site.writes == []
    talk = browser.tab(first, "/conversations/c")
    expect(talk.get_by_text("You are in control of the browser")).to_be_visible()
    talk.close()

    watcher = browser.open(VIEW, token=server.token("read", "content", all_conversations=True))
    second = browser.open(VIEW, token=server.token("read", "content", "control", name="bo", all_conversations=True))
    button(second, "Take over").click()
    button(second.get_by_role("dialog"), "Take over").click()
    for page in (first, watcher):
        expect(control(page)).to_contain_text("bo is in control.")
        expect(button(page, "Keyboard")).to_have_count(0)
    for name in ("Take over", "Start recording", "Close the browser"):
        expect(button(watcher, name)).to_have_count(0)
    assert_accessible(watcher)
    api.do(f"/executions/{run['id']}/signal", name="done")
    assert api.reaches(run, "completed")["result"] == "person_in_control"


def test_mouse_keys_paste_and_an_input_method_reach_the_page_and_escape_leaves_it(api, browser, site):
    visiting(api, site.page(REPORTING))
    page = taken_over(browser.open(VIEW))
    page.mouse.click(*spot(page, 300, 100))
    page.keyboard.type("old")
    page.keyboard.press("Control+a")
    page.keyboard.type("g? x")
    page.keyboard.press("Backspace")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('pasted é')")
    page.keyboard.press("Control+v")
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "ni hao", "selectionStart": 6, "selectionEnd": 6})
    session.send("Input.insertText", {"text": "你好"})
    reports(site, text="g? pasted é你好")

    page.mouse.move(*spot(page, 8, 330))
    page.mouse.down()
    page.mouse.move(*spot(page, 900, 330), steps=5)
    page.mouse.up()
    page.mouse.dblclick(*spot(page, 900, 600))
    page.mouse.click(*spot(page, 700, 500), button="right")
    page.mouse.wheel(0, 300)
    reports(site, slider=100, doubles=1, menus=1, scrolled=300)
    assert page.evaluate("scrollY") == 0

    page.keyboard.press("Escape")
    expect(page.get_by_role("textbox", name="Keys for the page")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(page, "Keyboard")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox", name="Keys for the page")).to_be_focused()


def test_a_phone_taps_swipes_and_types_with_a_keyboard_that_names_no_keys(api, browser, site):
    visiting(api, site.page(REPORTING))
    page = taken_over(browser.open(VIEW, size=PHONE, theme="dark", touch=True))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.touchscreen.tap(*spot(page, 300, 100))
    button(page, "Keyboard").tap()
    for letter in "abc":
        page.keyboard.insert_text(letter)
    page.evaluate("document.execCommand('delete')")
    page.keyboard.insert_text("😀")
    reports(site, text="ab😀")

    session = page.context.new_cdp_session(page)
    for kind, heights in (("touchStart", [700]), ("touchMove", [500]), ("touchMove", [300]), ("touchEnd", [])):
        points = [dict(zip("xy", spot(page, 900, y), strict=True)) for y in heights]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": 1e9})
    reports(site, scrolled=lambda far: 380 < far < 420)
    assert_accessible(page)


def test_dialogs_tabs_and_the_address_are_worked_from_the_console(api, browser, site):
    other = site.page("<title>Other</title>Other")
    start = f"""<title>Start</title><style>button, a {{ position: fixed; left: 0; width: 400px; height: 100px }}</style>
        <button style="top:0" onclick="fetch('/said', {{method: 'POST', body: prompt('<b>Name?</b>')}})">Ask</button>
        <a style="top:200px" href={other} target=_blank>Open</a>"""
    visiting(api, first := site.page(start))
    page = taken_over(browser.open(VIEW))
    page.mouse.click(*spot(page, 100, 50))
    dialog = page.get_by_role("form", name="The page says")
    expect(dialog).to_contain_text("<b>Name?</b>")
    assert_accessible(page)
    dialog.get_by_role("textbox").fill("Grace")
    button(dialog, "OK").click()
    assert until(lambda: site.got("/said"))[0].body == b"Grace"
    expect(dialog).to_have_count(0)

    page.mouse.click(*spot(page, 100, 250))
    tabs = page.get_by_role("group", name="Tabs")
    for place, url in ((1, other), (0, first)):
        tabs.get_by_role("button").nth(place).click()
        expect(picture(page, url)).to_be_visible()
    address = page.get_by_role("textbox", name="Address")
    address.fill("file:///typed-by-a-person")
    address.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("off limits")
    assert "typed-by-a-person" not in page.content()
    address.fill(third := site.page("Third"))
    address.press("Enter")
    expect(picture(page, third)).to_be_visible()

    button(page, "Close the browser").click()
    button(page.get_by_role("dialog"), "Close the browser").click()
    expect(page.get_by_text("No browser is open")).to_be_visible()


def test_the_card_and_the_view_say_when_there_is_no_browser_here(api, browser, site):
    turn = api.reaches(api.do("/conversations/c/messages", agent="shopper", prompt=with_sign_in(site)), "waiting")
    signing_in.end_broker()
    page = browser.open("/conversations/c")
    expect(page.get_by_text("No browser is open, so there is nothing to take over.")).to_be_visible()
    expect(page.get_by_role("link", name="Open the live view")).to_have_count(0)
    view = browser.open(VIEW, language="zh-CN", size=PHONE)
    expect(view.get_by_text("浏览器未打开")).to_be_visible()
    assert_accessible(view)
    button(page, "Reject").press("Enter")
    api.reaches(turn, "completed")


def test_a_drop_down_list_is_worked_with_the_keys(api, browser, site):
    listing = """<select style="position:fixed;left:0;top:0;width:400px;height:100px"
        onchange="fetch('/chose', {method: 'POST', body: this.value})"><option>One<option>Two<option>Three</select>"""
    visiting(api, site.page(listing))
    page = taken_over(browser.open(VIEW))
    page.mouse.click(*spot(page, 100, 50))
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    until(lambda: b"Three" in [each.body for each in site.got("/chose")])


def test_input_that_may_not_have_arrived_is_not_sent_again_and_the_view_says_so(api, browser, site):
    visiting(api, site.page(REPORTING))
    page = taken_over(browser.open(VIEW))
    page.mouse.click(*spot(page, 300, 100))
    page.keyboard.press("a")
    reports(site, text="a")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    intercept(page, "**/browser/input", lose_the_reply, times=1)
    page.keyboard.press("b")
    expect(page.get_by_role("alert")).to_contain_text("may not have reached the page")
    page.keyboard.press("c")
    reports(site, text="abc")
    page.keyboard.press("d")  # It is sent only once the reply to "c" is in.
    reports(site, text="abcd")
    button(page.get_by_role("alert"), "Dismiss").click()
    expect(page.get_by_role("alert")).to_have_count(0)
