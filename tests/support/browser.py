"""People at the console."""

import contextlib
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from .server import OWNER
from .waiting import until

AXE = Path(__file__).parents[2] / "console/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Each new profile would spend a second on the pop-ups of an address bar that nobody sees, and on a spare renderer.
# Chromium takes only the last such list, so this one repeats Playwright's.
_FEATURES_OFF = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI SpareRendererForSitePerProcess
    AimEnabled AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose
    HttpsFirstBalancedModeAutoEnable HttpsUpgrades LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints
    PaintHolding PreconnectToSearch SuppressFullscreenFromUnfocusedView ThirdPartyStoragePartitioning
"""


@contextlib.contextmanager
def launched():
    program = shutil.which("chromium")
    assert program, "Chromium is not on the PATH. `make programs` installs it."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        features = f"--disable-features={','.join(_FEATURES_OFF.split())}"
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, features])


class Browser:
    def __init__(self, chromium, server):
        self.faults = []
        """Uncaught errors, and requests to other hosts. A test that expects some takes them out."""
        self._chromium, self._server = chromium, server
        self._contexts = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for context in self._contexts:
            context.close()
        assert self.faults == []

    def open(self, path="/", *, token=OWNER, language="en-US", size=DESKTOP, theme="light", touch=False):
        """A page in a new profile. `page.goto` takes paths."""
        url = self._server.url
        stored = [{"name": "interlock.token", "value": token}] if token else []
        context = self._chromium.new_context(
            base_url=url,
            locale=language,
            viewport=size,
            color_scheme=theme,
            has_touch=touch,
            reduced_motion="reduce",
            storage_state={"origins": [{"origin": url, "localStorage": stored}]},
        )
        self._contexts.append(context)
        context.set_default_timeout(30_000)
        context.on("weberror", lambda found: self.faults.append(str(found.error)))
        context.on("console", self._check_message)
        context.on("request", lambda request: self._check_host(request.url))
        return self.tab(context, path)

    def tab(self, beside, path):
        """Another tab in the profile of a page."""
        page = getattr(beside, "context", beside).new_page()
        page.goto(path)
        return page

    def _check_message(self, message):
        if "React Router caught" in message.text:  # An error that a screen's boundary caught is not uncaught.
            self.faults.append(message.text)

    def _check_host(self, url):
        if not url.startswith((f"{self._server.url}/", "data:", "blob:", "about:")):
            self.faults.append(f"A request left for {url}")


def intercept(page, pattern, handler, times=None):
    """`page.route`, but in force when it returns: a busy page goes on sending past a new route for a moment."""
    page.route(pattern, handler, times=times)
    page.route("**/intercepted", lambda route: route.fulfill(status=204))
    until(lambda: page.evaluate("fetch('/intercepted').then((reply) => reply.status)") == 204)
    # While any route is left, Playwright keeps held requests and still asks this thread about those of a spent route.
    page.unroute("**/intercepted")


def assert_accessible(page):
    """axe finds nothing serious or critical in the page as it stands."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], iframes: false})")["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [
        (each["id"], node["html"][:200], node["failureSummary"]) for each in serious for node in each["nodes"]
    ] == []
