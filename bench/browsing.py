"""The workload `browser`: a snapshot and a click, on the same pages and the same browser program."""

import json
import shutil
import subprocess
import sys

from harness import BENCH, PATIENCE_SECONDS, Failed, Store, variables
from lineup import Contender
from support.site import Site

USUAL_ELEMENTS, LARGE_ELEMENTS = 200, 5000
_LARGE_SHARE = 0.1
_POLICY = '[[rule]]\nname = "browser"\ndecision = "allow"\nwhen = "true"\n'


def orders_page(elements: int) -> str:
    """Each row has a link and a button. `Count` changes the heading, so each snapshot proves the click before it."""
    rows = "".join(
        f"<tr><td><a href=/orders/{number}>Order {number}</a><td>Walnut desk lamp<td><button>Refund {number}</button>"
        for number in range(elements // 2)
    )
    return (
        "<title>Orders</title><h1>Clicked <span id=clicks>0</span> times</h1>"
        f"<button id=count onclick='clicks.textContent++'>Count</button><table>{rows}</table>"
    )


def sample(contender: Contender, store: Store, clicks: int) -> dict:
    if not (program := shutil.which("chromium")):
        raise Failed("Chromium is not on the PATH. `make programs` installs it.")
    (store.folder / "policy.toml").write_text(_POLICY)
    with Site() as site:
        pages = [
            (site.page(orders_page(USUAL_ELEMENTS)), clicks),
            (site.page(orders_page(LARGE_ELEMENTS)), max(1, round(clicks * _LARGE_SHARE))),
        ]
        request = {"program": program, "db": store.db, "pages": pages, **contender.options}
        done = subprocess.run(
            [sys.executable, BENCH / "contenders" / contender.script, json.dumps(request)],
            cwd=store.folder,
            env=variables(),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    if done.returncode:
        raise Failed(f"It ended: {done.stderr[-500:]}")
    (usual_ms, _), (large_ms, large_bytes) = json.loads(done.stdout)
    return {"ms": usual_ms, "large_ms": large_ms, "large_kb": large_bytes / 1000}
