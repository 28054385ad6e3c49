import io
import json
import re
import zipfile
from urllib.parse import quote, quote_plus

import pytest
from PIL import Image
from support.browsing import ref
from support.leaks import cells, forms, holding
from support.models import Scripted, call, results
from support.site import Response
from support.waiting import until

from interlock import Agent, Secret, UsageError
from interlock.broker.concealment import Concealment, is_secret_field
from interlock.broker.messages import Key, Mouse, Text
from interlock.tools import browser

PASSWORD = "c0rrect horse&(staple)~"
RED = "color:red;font:bold 30px sans-serif"
ECHOING = f"""<form action=/next><input id=p name=q type=password aria-label=Word
style="position:fixed;left:0;top:0;{RED}"
oninput="console.log(this.value); echo.textContent = 'You typed ' + this.value; document.title = this.value;
letters.innerHTML = [...this.value].map((c) => `<b>${{c}}</b>`).join('');
link.href = '/x?p=' + encodeURIComponent(this.value)">
<button type=button style="position:fixed;left:0;top:100px" onclick="p.type = 'text'">Show</button></form>
<p id=echo style="margin-top:200px;{RED}"></p><p id=letters style="{RED}"></p><a id=link href=/x>Link</a>"""


def has_red(image):
    """These pages draw secrets in red, and nothing else."""
    colours = Image.open(io.BytesIO(image)).convert("RGB").getcolors(1 << 24)
    return any(red > 200 and green < 80 and blue < 80 for _, (red, green, blue) in colours)


def screenshot(agent):
    attached = agent.screenshot()
    image = agent.runtime.conversation(agent.people.conversation.id).attachment(attached.id).data
    assert (agent.people.workspace / "screenshots" / attached.name).read_bytes() == image
    return image


@pytest.mark.parametrize("place", ["page", "frame", "closed shadow"])
def test_a_password_that_a_person_types_is_nowhere(agent, site, place):
    site.page(lambda request: f"<p style='{RED}'>Welcome, {request.query['q'].replace('&', '&amp;')}</p>", "/next")
    site.page(ECHOING, "/frame")
    framed = f"<iframe src={site.other_site}/frame style='position:fixed;inset:0;width:90%;height:90%;border:0'>"
    shadowed = f"""<div id=host></div><script>const root = host.attachShadow({{mode: "closed"}});
        root.innerHTML = {json.dumps(ECHOING)};
        for (const each of root.querySelectorAll("[id]")) window[each.id] = each</script>"""
    agent.open(site.page({"page": ECHOING, "frame": framed, "closed shadow": shadowed}[place]))
    people = agent.people
    screenshot(agent)
    people.start_recording("Ada")
    people.take_control("Ada")
    people.send("Ada", [Mouse("click", 10, 10), *map(Key, PASSWORD[:9]), Text(PASSWORD[9:]), Mouse("click", 10, 110)])
    assert agent.wait("You typed").met
    live = until(lambda: (picture := people.picture()) and has_red(picture.jpeg))
    people.hand_back()
    page = agent.snapshot()
    assert live and 'text "You typed <secret>"' in page.text and "value hidden" in page.text
    assert "No line matches" in agent.snapshot(find="c0rrect").text
    assert not agent.wait("c0rrect", seconds=0).met
    assert not has_red(screenshot(agent))
    agent.press("Enter", ref(agent.snapshot(), "Word"))
    assert site.got("/next")[0].query == {"q": PASSWORD}
    assert 'text "Welcome, <secret>"' in agent.snapshot().text
    assert not has_red(screenshot(agent))
    with zipfile.ZipFile(people.recording_file(people.stop_recording().id)) as archive:
        recorded = {name: archive.read(name) for name in archive.namelist()}
    frames = [content for name, content in recorded.items() if name.endswith(".jpg")]
    assert frames and not any(map(has_red, frames))
    logs = {path: path.read_bytes() for path in people.folders.shared.rglob("broker.log")}
    places = cells() | recorded | logs | {"state": repr(people.state())}
    assert holding(forms(PASSWORD) | {b"horse", b"staple"}, places) == []


def test_a_password_is_known_even_if_nobody_looked_before_the_page_moved_on(agent, site):
    site.page(lambda request: f"Welcome, {request.query['q']}", "/next")
    agent.open(site.page(ECHOING))
    agent.people.take_control("Ada")
    typing = [Mouse("click", 10, 110), Mouse("click", 10, 10), Text("tr0ub4dor"), Key("Enter")]
    agent.people.send("Ada", typing)
    assert agent.wait("Welcome").met
    page = agent.snapshot()
    assert (page.url, 'text "Welcome, <secret>"' in page.text) == (f"{site.url}/next?q=<secret>", True)


def test_codes_cards_cookies_and_authorization_are_kept_out_but_ordinary_text_is_not(agent, site):
    html = f"""<body style="{RED}"><input autocomplete=one-time-code value=739184 style="{RED}">
    <label style=color:black>Card number <input value=4242424242424242 style="{RED}"></label>
    <input name=cvc value=871 style="{RED}"> <input value=Ordinary aria-label=City>
    <p>4242 4242 4242 4242<p>Code 871<p>Session a81f3c9e5d7b2046aa<p>Authorization: Bearer eyJabc.def
    <p style=color:black>Order 98714 in english"""
    cookie = {"Set-Cookie": "session=a81f3c9e5d7b2046aa; HttpOnly"}
    agent.open(site.page(Response("", headers={"Set-Cookie": "language=english"})))
    text = agent.visit(site.page(Response(html, headers=cookie))).text
    assert [each for each in ("739184", "4242", "Code 871", "a81f3c9e", "eyJabc") if each in text] == []
    assert '= "Ordinary"' in text and "Order 98714 in english" in text
    assert not has_red(screenshot(agent))
    agent.open(site.page(f"<p style='{RED}'>Nothing secret</p>"))
    assert has_red(screenshot(agent))


def test_a_workflow_types_a_secret_by_its_handle(agent, site, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "sw0rdfish")
    site.page(lambda request: f"Hello {request.form['q']}", "/in")
    page = agent.visit(site.page("<form method=post action=/in><input name=q aria-label=Plain></form>"))
    agent.type(ref(page, "Plain"), secret=Secret("shop_login"))
    page = agent.snapshot()
    assert "value hidden" in page.text
    agent.press("Enter")
    assert site.writes[0].form == {"q": "sw0rdfish"}
    assert 'text "Hello <secret>"' in agent.snapshot().text
    assert holding(forms("sw0rdfish"), cells()) == []


def test_a_model_types_a_listed_secret_and_only_at_its_origins(agent, site, elsewhere, monkeypatch):
    def fill(messages):
        field = re.search(r"\[(\S+)\] textbox", str(results(messages)[-1]))[1]
        return call("browser_type_secret", ref=field, secret={"secret": "shop_login"}, submit=True)

    monkeypatch.setenv("SHOP_LOGIN", "op3n-sesame")
    form = "<form method=post action=/in><input type=password name=q></form>"
    visits = [(call("browser_open", url=each.page(form)), call("browser_snapshot"), fill) for each in (elsewhere, site)]
    model = Scripted(*visits[0], *visits[1], "Done.")
    typist = browser.secret_typist("shop_login", origins=[site.url])
    clerk = Agent("clerk", model=model, capabilities=[browser, typist])
    handle = agent.runtime.options(conversation=agent.people.conversation.id).start(clerk, "Sign in.")
    assert handle.result(60) == "Done."
    assert ([each.form for each in site.writes], elsewhere.writes) == ([{"q": "op3n-sesame"}], [])
    assert "may be typed only at" in str(results(model.requests[-1])[2])
    assert holding(forms("op3n-sesame"), cells() | {"requests": model.requests}) == []
    [offered] = [each for each in model.offered[0].function_tools if each.name == "browser_type"]
    assert "secret" not in offered.parameters_json_schema["properties"]
    with pytest.raises(UsageError, match="not an origin"):
        browser.secret_typist("shop_login", origins=["https://example.com/login"])


@pytest.mark.parametrize(
    ("attributes", "label", "secret"),
    [
        ({"type": "PASSWORD"}, "", True),
        ({"autocomplete": "billing cc-exp"}, "", True),
        ({"name": "userPassword"}, "", True),
        ({"id": "otp_1"}, "", True),
        ({"placeholder": "MM / YY"}, "", True),
        ({}, "Enter the 6-digit code", True),
        ({"type": "checkbox"}, "Show password", False),
        ({"name": "passenger", "id": "shipping"}, "Postal code", False),
    ],
)
def test_which_fields_are_secret(attributes, label, secret):
    assert is_secret_field(attributes, label) is secret


def test_the_steps_on_the_way_to_a_value_are_forgotten_but_a_deleted_value_is_not():
    concealment = Concealment()
    for value in ("pas", "pass", "passw0rd", "passw0r", "pas", "", "oth", "other1"):
        concealment.typed("field", value)
    assert concealment.scrub("pass passw0rd oth other1") == "pass <secret> oth <secret>"
    assert concealment.clean("x" * 10 + "passw0rd", 16) == "xxxxxxxxxx<se…"


@pytest.mark.parametrize("value", ["p@ss wörd<1>", "long words " * 20 + "end", "x1" * 2000])
def test_a_value_is_found_in_urls_and_with_other_spacing(value):
    (concealment := Concealment()).seen(value)
    for spelt in (value, value.replace(" ", "\n "), quote(value), quote_plus(value), quote(quote(value))):
        assert concealment.scrub(f"a {spelt} b") == "a <secret> b"
