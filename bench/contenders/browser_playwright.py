"""Playwright's `aria_snapshot` and `click`. It finds the button by its id, which is its quickest way."""

import json
import sys

from clicking import timed
from playwright.sync_api import Page, sync_playwright


def measure(page: Page, url: str, clicks: int) -> tuple[float, int]:
    page.goto(url)
    ms, seen = timed(clicks, page.locator("body").aria_snapshot, lambda _: page.locator("#count").click(), str)
    return ms, len(seen.encode())


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=request["program"], args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        print(json.dumps([measure(page, *each) for each in request["pages"]]))
