"""The browser tools as a workflow calls them, and the same two calls made straight to the broker."""

import json
import secrets
import sys
from pathlib import Path

from clicking import timed

from interlock import Runtime, step, workflow
from interlock.broker import messages
from interlock.broker.viewing import Viewer
from interlock.core.values import dump
from interlock.tools import browser
from interlock.tools.browser.visits import Visit


class Unjournaled(Visit):
    """Many writes within one effect, which the broker would otherwise take for repeats."""

    @property
    def _write_id(self) -> messages.WriteId:
        return messages.WriteId(secrets.token_hex(10), 1, self.flight.effect.planned_seq)


def _button(seen: browser.Snapshot | messages.Report) -> str:
    return next(each.ref for each in seen.elements if each.name == "Count")


@step
def at_the_broker(clicks: int) -> tuple[float, int]:
    visit = Unjournaled()
    ms, seen = timed(
        clicks,
        lambda: visit.read(messages.Look()),
        lambda seen: visit.write(messages.Click(_button(seen))),
        lambda seen: seen.text,
    )
    return ms, len(seen.text.encode())


@workflow
def measure(way: str, url: str, clicks: int) -> tuple[float, int]:
    """It reads the clock, which is harmless only because it is never replayed."""
    browser.open(url)
    if way == "broker":
        return at_the_broker(clicks)
    ms, seen = timed(clicks, browser.snapshot, lambda seen: browser.click(_button(seen)), lambda seen: seen.text)
    return ms, len(dump(seen))


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    here = {"policy": "policy.toml", "files_dir": str(Path.cwd()), "key_file": "store.key"}
    with Runtime(request["db"], browser=request["program"], **here) as runtime:
        try:
            print(json.dumps([runtime.start(measure, request["way"], *each).result(600) for each in request["pages"]]))
        finally:
            Viewer(runtime._parts.folders).shut_down()
