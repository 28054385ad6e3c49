"""A tenant's person signs in through the identity provider, and talks to an agent."""

import httpx2
from playwright.sync_api import expect
from support.browser import intercept
from support.identity_provider import identity_provider

APP = """
    from support.models import Strict, prompts
    from interlock import Agent

    echo = Agent("echo", model=Strict(lambda messages: f"Heard {prompts(messages)[-1]}."))
"""


def test_a_person_comes_back_to_where_they_were_and_works_in_their_tenant(server, browser):
    server.cli.write("app.py", APP)
    server.cli.run("tenants", "create", "acme")
    with identity_provider() as provider:
        provider.knows("u1", "staff@example.com", ["acme-staff"])
        server.start("app.py", **provider.environment())
        page = browser.open("/signed-in?code=planted&state=planted", token=None)
        expect(page.get_by_text("was not begun in this tab")).to_be_visible()

        def signing_in(route):
            """The provider's own page would load styles from the internet."""
            back = httpx2.post(route.request.url, data={"sub": "u1"}, trust_env=False).headers["location"]
            route.fulfill(status=302, headers={"location": back})

        intercept(page, f"{provider.url}/**", signing_in)
        page.goto("/conversations/new")
        page.get_by_role("button", name="Sign in with localhost").click()
        (composer := page.get_by_role("textbox", name="Message")).fill("hello")
    composer.press("Enter")
    expect(page.get_by_text("Heard hello.")).to_be_visible()
    assert "/conversations/acme%3A%3A" in page.url
    [left] = browser.faults
    assert left.startswith(f"A request left for {provider.url}/")
    browser.faults.clear()
