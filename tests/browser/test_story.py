"""Whole runs with real worker processes, which are killed."""

import pytest
from support.browsing import People, broker_of, family_of, folders_of, have_ended
from support.executions import only_wait
from support.leaks import forms, holding, whole_store
from support.site import Response, attachment, redirect
from support.waiting import until

from interlock import Runtime
from interlock.broker.messages import Key, Mouse, Text
from interlock.broker.viewing import Viewer
from interlock.tools import browser

pytestmark = pytest.mark.usefixtures("own_store")

PASSWORD = "made-up pass&word"
SHOPPER = """
    import os, re, signal
    from pathlib import Path
    from support.models import Scripted, call, results
    from interlock import Agent
    from interlock.tools import browser

    def on(tool, name, **arguments):
        def decide(messages):
            with open("requests.log", "a") as log:
                print(messages, file=log)
            if name == "Order" and not Path("killed").exists():
                Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            seen = re.findall(rf'\\[(\\S+)\\] \\w+ \\\\*"{name}\\\\*"', str(results(messages)))
            return call(tool, ref=seen[-1], **arguments)
        return decide

    model = Scripted(
        call("browser_open", url=os.environ["SHOP"]),
        call("browser_takeover", reason="Please sign in."),
        call("browser_snapshot"),
        on("browser_click", "Prices"),
        call("browser_downloads"),
        on("browser_type", "Street", text="1 Main St"),
        on("browser_select", "Speed", option="Express"),
        on("browser_upload", "List", path="downloads/prices.csv"),
        on("browser_click", "Order"),
        call("browser_snapshot"),
        lambda messages: re.search(r"Order \\d+ is placed", str(results(messages)[-1]))[0],
    )
    shopper = Agent("shopper", model=model, capabilities=browser.CAPABILITIES)
"""


def test_an_agent_signs_in_through_a_takeover_and_orders_although_its_worker_is_killed(cli, site, tmp_path):
    login = """<form method=post action=/login><input type=password name=word aria-label=Password
        style="position:fixed;left:0;top:0" oninput="console.log(this.value)"></form>"""
    shop = f"<a href=/prices>Prices</a><iframe src={site.other_site}/checkout width=600></iframe>"
    site.page(lambda request: shop if request.headers["Cookie"] == "session=7f3a9c1e5b2d8046" else login, "/")
    site.page(redirect("/", Set_Cookie="session=7f3a9c1e5b2d8046"), "/login")
    site.page(attachment("prices.csv", b"hat,12"), "/prices")
    site.page(
        """<form method=post action=/order enctype=multipart/form-data><label>Street <input name=street></label>
        <label>Speed <select name=speed><option>Slow<option>Express</select></label>
        <label>List <input type=file name=list></label><button>Order</button></form>""",
        "/checkout",
    )
    site.page(lambda _: Response(f"Order {len(site.got('/order'))} is placed"), "/order")
    cli.write("app.py", SHOPPER)
    run = ("app.py:shopper", "Order a hat.", "--key", "hat")
    waiting = cli.json("run", *run, code=3, SHOP=site.url)

    with Runtime(worker=False) as runtime:
        people = People(runtime, waiting["conversation_id"])
        people.take_control("Ada")
        people.send("Ada", [Mouse("click", 10, 10), Text(PASSWORD), Key("Enter")])
        until(lambda: site.got("/checkout"))
        people.hand_back("Ada")
        runtime.answer(waiting["waits"][0]["id"], None)
        cli.run("run", *run, code=-9, SHOP=site.url)
        assert site.got("/order") == []
        assert cli.json("run", *run, SHOP=site.url)["result"] == "Order 1 is placed"
        family = family_of(broker_of(runtime))
        Viewer(folders_of(runtime)).shut_down()
        until(lambda: have_ended(family))

    [order] = site.got("/order")
    assert all(each in order.body for each in (b"1 Main St", b"Express", b'filename="prices.csv"', b"hat,12"))
    assert (len(site.got("/checkout")), site.got("/login")[0].form) == (1, {"word": PASSWORD})
    cli.run("audit", "export", "evidence.jsonl")
    kept = whole_store() | {name: (tmp_path / name).read_bytes() for name in ("evidence.jsonl", "requests.log")}
    assert holding(forms(PASSWORD) | forms("7f3a9c1e5b2d8046"), kept) == []
    assert holding([b"1 Main St"], kept) != []


BUYER = """
    from interlock import workflow
    from interlock.tools import browser

    @workflow
    def buy(url: str) -> str:
        browser.open(url)
        return browser.click(browser.snapshot().elements[0].ref).title
"""


def test_the_broker_settles_a_click_whose_worker_was_killed_while_it_ran(cli, site):
    site.page(lambda _: site.released.wait() and "<title>Bought</title>", "/buy")
    cli.write("app.py", BUYER)
    run = ("app.py:buy", site.page("<form method=post action=/buy><button>Buy</button></form>"), "--key", "one")
    worker = cli.start("run", *run)
    until(lambda: site.writes)
    worker.kill()
    worker.wait()
    site.released.set()
    assert cli.json("run", *run)["result"] == "Bought"
    assert len(site.writes) == 1


def test_without_a_rule_looking_runs_and_a_click_asks(start, site, monkeypatch):
    monkeypatch.delenv("INTERLOCK_POLICY")
    agent = start()
    page = agent.visit(site.page("<form method=post action=/buy><button>Buy</button></form>"))
    clicked = agent.begin(browser.click, page.elements[0].ref)
    wait = only_wait(agent.handle, "approval")
    assert site.writes == []
    agent.runtime.approve(wait.id)
    assert clicked().url == f"{site.url}/buy" and len(site.writes) == 1
    assert {(each.contract.provider, each.contract.untrusted) for each in browser.CAPABILITIES} == {("browser", True)}
