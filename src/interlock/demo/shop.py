"""The shop: a process of its own, with a ledger of its own. It knows nothing of Interlock.

Like many real services it pays whenever it is asked to, even under a reference that it has seen before.
It prints its address, and ends when its stdin closes.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

ORDERS = {"A-1042": {"item": "teapot", "cents": 3450}}
LEDGER = Path("ledger.jsonl")

_lock = threading.Lock()


def read_ledger(folder: Path = Path()) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / LEDGER).read_text().splitlines()]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        _, kind, name = self.path.split("/", 2)
        with _lock:
            known = ORDERS if kind == "orders" else {each["reference"]: each for each in read_ledger()}
        self._reply(known.get(name))

    def do_POST(self) -> None:
        refund = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with _lock, LEDGER.open("a") as ledger:
            refund["receipt"] = f"R-{(number := len(read_ledger()) + 1):04}"
            print(json.dumps(refund), file=ledger, flush=True)
            os.fsync(ledger.fileno())
        if number == 1:
            self.rfile.read(1)  # Holds the reply back until the caller is gone, so the kill cannot come too late.
        else:
            self._reply(refund)

    def _reply(self, value: Any) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingMixIn, TCPServer):
    """Not an `HTTPServer`, which looks its own name up and can stall on that with no network."""

    daemon_threads = True


if __name__ == "__main__":
    LEDGER.touch()
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_address[1]}", flush=True)
    sys.stdin.read()
