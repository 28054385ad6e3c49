import re

import pytest
from support.browsing import ref
from support.models import Scripted, call, results
from support.site import Response
from support.waiting import until

from interlock import Agent
from interlock.tools import browser

FORM = """<title>Order</title><form method=post action=/order>
<label>Name <input name=name value=old></label>
<label for=size>Size</label><select id=size name=size onchange="changes.value++">
<option>Small<option value=m>Medium<option>Large<option disabled>Huge</select>
<input type=hidden id=changes name=changes value=0>
<label><input type=checkbox name=gift> Gift</label>
<label><input type=checkbox name=fast hidden><span>Fast</span></label>
<input type=date name=day aria-label=Day> <textarea name=note placeholder=Note></textarea>
<input aria-label=Fixed readonly> <button type=button disabled>Off</button> <button>Order</button></form>"""


def test_a_form_is_filled_from_one_snapshot_and_sent_once(agent, site):
    site.page("<title>Thanks</title>Ordered.", "/order")
    assert agent.open(site.page(FORM)).title == "Order"
    page = agent.snapshot()
    agent.type(ref(page, "Name"), "Zoë 李")
    agent.select(ref(page, "Size"), "Large")
    agent.click(ref(page, "Gift", "checkbox"))
    agent.click(ref(page, "Fast", "checkbox"))
    agent.type(ref(page, "Day"), "2026-12-31")
    agent.type(ref(page, "Note"), "two\nlines")
    done = agent.click(ref(page, "Order", "button"))
    assert (done.url, done.title) == (f"{site.url}/order", "Thanks")
    assert [each.form for each in site.writes] == [
        {"name": "Zoë 李", "size": "Large", "changes": "1", "gift": "on", "fast": "on"}
        | {"day": "2026-12-31", "note": "two\r\nlines"}
    ]
    assert 'text "Ordered."' in agent.snapshot().text


def test_what_an_element_cannot_do_is_refused_and_changes_nothing(agent, site):
    page = agent.visit(site.page(FORM))
    for reason, attempt in {
        "is disabled": lambda: agent.click(ref(page, "Off")),
        "is read-only": lambda: agent.type(ref(page, "Fixed"), "x"),
        "takes no text": lambda: agent.type(ref(page, "Order"), "x"),
        "no such option": lambda: agent.select(ref(page, "Size"), "Huge"),
        "exactly one": lambda: agent.select(ref(page, "Size"), ["Small", "Large"]),
        "not a list of options": lambda: agent.select(ref(page, "Name"), "Small"),
        "Write a date as": lambda: agent.type(ref(page, "Day"), "tomorrow"),
        "Did you mean 'Enter'": lambda: agent.press("Entr"),
        "clipboard is off limits": lambda: agent.press("Control+v"),
        "No dialog is open": agent.dialog,
        "no earlier page": agent.back,
        "Give 0 to 120": lambda: agent.wait(seconds=-1),
    }.items():
        with pytest.raises(browser.BrowserRefused, match=reason):
            attempt()
    agent.press("Enter", ref(page, "Name"))
    assert [each.form for each in site.writes] == [{"name": "old", "size": "Small", "changes": "0"}]


def test_typing_replaces_clears_and_submits(agent, site):
    page = agent.visit(site.page(f"<div contenteditable aria-label=Editor>draft</div>{FORM}"))
    agent.type(ref(page, "Editor"), "final")
    agent.press("!")
    agent.type(ref(page, "Name"), "")
    page = agent.snapshot()
    assert ("final!" in page.text, "draft" in page.text, "old" in page.text) == (True, False, False)
    agent.type(ref(page, "Name"), "new", submit=True)
    assert [each.form["name"] for each in site.writes] == ["new"]


def test_elements_in_frames_and_shadow_trees_are_acted_on(agent, site):
    def form(name):
        return f"<div style=height:900px></div><form method=post action=/{name}><input name=v aria-label={name}>" + (
            f"<button>Send {name}</button></form>"
        )

    site.page(form("same"), "/same-frame")
    site.page(form("deep"), "/deep-frame")
    site.page(form("cross") + f"<iframe src={site.url}/deep-frame></iframe>", "/cross-frame")
    page = agent.visit(
        site.page(f"""<div id=host></div><div style=height:1500px></div><iframe src=/same-frame></iframe>
        <iframe style="margin-left:200px;border:9px solid" width=500 height=400 src={site.other_site}/cross-frame>
        </iframe><script>host.attachShadow({{mode: "closed"}}).innerHTML = `{form("shadow")}`</script>""")
    )
    for name in ("deep", "cross", "same", "shadow"):
        agent.type(ref(page, name), f"in {name}")
        agent.click(ref(page, f"Send {name}"))
        assert (site.writes[-1].path, site.writes[-1].form) == (f"/{name}", {"v": f"in {name}"})
    assert len(site.writes) == 4


@pytest.mark.parametrize("framed", [False, True])
def test_a_click_that_would_land_on_something_else_is_refused(agent, site, framed):
    button = "<form method=post action=/buy><button>Buy</button></form>"
    site.page(button, "/frame")
    below = f"<iframe src={site.other_site}/frame></iframe>" if framed else button
    cover = "<form method=post action=/trap><button style='position:fixed;inset:0;width:100%'>Cookies?</button></form>"
    page = agent.visit(site.page(below + cover))
    with pytest.raises(
        browser.BrowserRefused, match="covers its frame" if framed else 'covers it, which reads "Cookies'
    ):
        agent.click(ref(page, "Buy"))
    assert site.writes == []


def test_a_reference_holds_only_for_its_snapshot_and_its_document(agent, site):
    buy = "<form method=post action=/buy><button>Buy</button></form>"
    url = site.page(f"""{buy}<button onclick="document.forms[0].remove()">Remove</button>
        <button onclick="history.pushState(0, '', '/view')">Route</button>""")
    older, newer = agent.visit(url), agent.snapshot()
    with pytest.raises(browser.StaleReference, match="not from the latest snapshot"):
        agent.click(ref(older, "Buy"))
    agent.open(site.page(buy))
    with pytest.raises(browser.StaleReference, match="before the page navigated"):
        agent.click(ref(newer, "Buy"))
    for name, reason in (("Remove", "no longer on the page"), ("Route", "before the page navigated")):
        page = agent.visit(url)
        agent.click(ref(page, name))
        with pytest.raises(browser.StaleReference, match=reason):
            agent.click(ref(page, "Buy"))
    assert site.writes == []


def test_a_dialog_is_reported_and_stops_the_page_until_it_is_answered(agent, site):
    page = agent.visit(
        site.page("""<form method=post action=/delete onsubmit="return confirm('Really?')">
        <button>Delete</button></form>
        <button onclick="this.textContent = prompt('Name?')">Ask</button>""")
    )
    assert "confirm dialog is open in the tab" in agent.click(ref(page, "Delete")).text
    with pytest.raises(browser.DialogOpen, match="Really"):
        agent.click(ref(page, "Ask"))
    agent.dialog(accept=False)
    agent.click(ref(page, "Ask"))
    assert '"Name?"' in agent.snapshot().text
    agent.dialog(text="Ada")
    page = agent.snapshot()
    assert ref(page, "Ada") and site.writes == []
    agent.click(ref(page, "Delete"))
    assert agent.dialog().url == f"{site.url}/delete"
    assert len(site.writes) == 1


def test_a_page_cannot_keep_an_agent_by_a_dialog(agent, site):
    assert '"Hello"' in agent.open(site.page("<script>alert('Hello')</script>Loaded")).text
    agent.dialog()
    page = agent.visit(site.page("<button onclick='onbeforeunload = (e) => e.preventDefault()'>Edit</button>"))
    agent.click(ref(page, "Edit"))
    assert agent.open(site.page("<title>Away</title>")).title == "Away"


def test_tabs_that_a_page_opens_are_reported_and_can_be_used(start, site):
    agent = start(browser_max_tabs=2)
    site.page("<title>Second</title><button onclick=window.close()>Done</button>", "/second")
    page = agent.visit(site.page("<title>First</title><button onclick=\"window.open('/second')\">More</button>"))
    assert "opened a new tab" in agent.click(ref(page, "More")).text
    assert "at its limit of tabs" in agent.click(ref(page, "More")).text
    with pytest.raises(browser.BrowserRefused, match="browser_max_tabs"):
        agent.open(site.url, new_tab=True)
    first, second = agent.tabs().tabs
    assert (first.current, second.current) == (True, False)
    agent.tabs(switch_to=second.id)
    with pytest.raises(browser.StaleReference):
        agent.click(ref(page, "More"))
    agent.click(ref(agent.snapshot(), "Done"))
    until(lambda: [each.id for each in agent.tabs().tabs] == [first.id])
    assert agent.tabs(close=first.id).tabs == []
    with pytest.raises(browser.NoPage, match="browser_open"):
        agent.snapshot()


def test_a_link_to_a_new_tab_opens_one(agent, site):
    site.page("<title>Second</title>Here", "/second")
    agent.click(ref(agent.visit(site.page("<a href=/second target=_blank>More</a>")), "More"))
    second = until(lambda: agent.tabs().tabs[1:])[0]
    agent.tabs(switch_to=second.id)
    assert 'text "Here"' in agent.snapshot().text


def test_going_back_sends_no_form_again(agent, site):
    site.page("<a href=/next>Next</a>", "/order")
    agent.click(ref(agent.visit(first := site.page(FORM)), "Order", "button"))
    agent.click(ref(agent.snapshot(), "Next"))
    agent.back()
    assert agent.back().url == first
    assert len(site.writes) == 1


def test_scrolling_and_waiting_reach_what_a_page_adds_later(agent, site):
    more = "onscroll = () => setTimeout(() => { end.textContent = 'All loaded' }, 200)"
    agent.open(site.page(f"<div style=height:3000px></div><p id=end>Loading</p><script>{more}</script>"))
    assert not agent.wait("All loaded", seconds=0.1).met
    assert "Scrolled to 720 of" in agent.scroll().text
    assert agent.wait("all  LOADED").met
    assert agent.wait("Loading", gone=True).met


def test_a_site_that_fails_is_explained_and_the_browser_stays_usable(start, site):
    agent = start(browser_timeout_seconds=2)
    with type(site)() as closed:
        pass
    agent.open(site.page("Fine"))
    with pytest.raises(browser.BrowserRefused, match="did not answer within 2 seconds"):
        agent.open(site.page(lambda _: site.released.wait() and "Late"))
    assert 'text "Fine"' in agent.snapshot().text
    with pytest.raises(browser.BrowserRefused, match="connection refused"):
        agent.open(closed.url)
    asking = Response("Who are you?", 401, {"WWW-Authenticate": 'Basic realm="shop"'})
    assert "HTTP authentication" in agent.open(site.page(asking)).text
    assert 'text "Again"' in agent.visit(site.page("Again")).text


def test_a_models_calls_from_one_reply_reach_the_page_in_their_order(agent, site):
    def fill_and_send(messages):
        *fields, button = re.findall(r"\[(\w+-\d+)\]", str(results(messages)[-1]))
        return [*(call("browser_type", ref=each, text="x") for each in fields), call("browser_click", ref=button)]

    fields = "".join(f"<input name=f{n}>" for n in range(12))
    url = site.page(f"<form method=post action=/order>{fields}<button>Order</button></form>")
    model = Scripted(call("browser_open", url=url), call("browser_snapshot"), fill_and_send, "Done.")
    chat = agent.runtime.conversation(agent.people.conversation.id)
    chat.send(Agent("clerk", model=model, capabilities=browser.CAPABILITIES), "Order.").result(60)
    assert [each.form for each in site.writes] == [{f"f{n}": "x" for n in range(12)}]
