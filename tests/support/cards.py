"""The cards of the inbox, as a person finds and uses them."""

from playwright.sync_api import expect

from .browser import intercept
from .waiting import until


class Desk:
    """A server with the application of `decisions`, which pays `shop`."""

    def __init__(self, server, shop):
        self.server, self._shop = server, shop

    def open(self, **variables):
        self.server.cli.write("app.py", "from support.decisions import *")
        self.server.start("app.py", SHOP=self._shop.url, BANK_LOGIN="the-bank's-own-password", **variables)
        return self

    @property
    def api(self):
        return self.server.api

    def start(self, program, *, budget=None, **arguments):
        """Starts a run, and returns its first wait."""
        return self.next_wait(
            {"execution_id": self.api.start(program, arguments, budget=budget or {})["id"], "id": None}
        )

    def next_wait(self, after):
        path = f"/executions/{after['execution_id']}"
        return until(lambda: [each for each in self.api.read(path)["waits"] if each["id"] != after["id"]], pause=0.03)[
            0
        ]

    def ended(self, wait, status="completed"):
        return self.api.reaches({"id": wait["execution_id"]}, status)


def card(page, wait):
    """Its card or its receipt."""
    return page.locator(f'[data-wait="{wait["id"]}"]').get_by_role("article")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(within, name):
    return within.get_by_role("textbox", name=name)


def press(within, name):
    """With the keyboard, which a card obeys even while the list shifts."""
    expect(button(within, name)).to_have_js_property("disabled", False)
    button(within, name).press("Enter")


def expect_receipt(shown, outcome):
    expect(button(shown, "Details")).to_be_visible()
    expect(shown.get_by_text(outcome, exact=True)).to_be_visible()


def posts(page):
    """The bodies of all that the page posts from now on."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))
    return sent


def cut_off(page):
    """From its next load on, the page hears of no change, as on a network that lets no stream through."""
    intercept(page, "**/api/v1/changes*", lambda route: route.abort())
    page.reload()
