"""A site with a sign-in, and an application whose agent needs a person for it."""

import re
from pathlib import Path

from interlock import Runtime
from interlock.broker.viewing import Viewer
from support.site import redirect

PASSWORD = "made-up Pa55&w0rd~"
REASON = "Please sign in as Ada."

APP = f"""
from interlock import Agent, receive, workflow
from interlock.tools import browser
from support.models import Strict, call, prompts, results


def reply(messages):
    told = results(messages)
    steps = [
        call("browser_open", url=prompts(messages)[-1]),
        call("browser_takeover", reason={REASON!r}),
        call("browser_snapshot"),
    ]
    return steps[len(told)] if len(told) < len(steps) else f"I see: {{told[-1]}}"


shopper = Agent("shopper", model=Strict(reply), capabilities=[browser])


@workflow
def visit(url: str) -> None:
    browser.open(url)
    receive("done")


@workflow
def press_when_told(url: str) -> str:
    browser.open(url)
    [button] = [each.ref for each in browser.snapshot().elements if each.name == "Sign in"]
    receive("press")
    try:
        return browser.click(button).text
    except browser.BrowserRefused as error:
        return error.code
    finally:
        receive("done")
"""

_LOGIN = """<title>Sign in</title><body style="font:24px sans-serif"><form method=post action=/login>
<style>input, button { position: fixed; left: 100px; width: 400px; height: 60px; font: inherit }</style>
<input name=user aria-label=User placeholder=User style="top:100px">
<input name=word type=password aria-label=Password style="top:200px" oninput="console.log(this.value)">
<button style="top:300px">Sign in</button></form>"""
USER_FIELD, PASSWORD_FIELD, SUBMIT = (300, 130), (300, 230), (300, 330)


def with_sign_in(site):
    """Returns the address of a page that only Ada's cookie opens."""

    def login(request):
        right = request.form == {"user": "ada", "word": PASSWORD}
        return redirect("/account", Set_Cookie="session=of-ada") if right else _LOGIN

    def account(request):
        known = re.search(r"\bsession=of-ada\b", request.headers.get("Cookie", ""))
        return "<title>Account</title><h1>Ada has 3 orders</h1>" if known else redirect("/login")

    site.page(login, "/login")
    return site.page(account, "/account")


def end_broker():
    """Of the default store, with its Chromium."""
    if Path(".interlock").exists():
        with Runtime(worker=False) as runtime:
            Viewer(runtime._parts.folders).shut_down()
