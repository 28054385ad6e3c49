"""An outside service on loopback. It counts every write that it receives, and ignores idempotency keys."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def pay(url, name, key=None):
    """Returns the payment's receipt."""
    return _request(url, json.dumps({"name": name, "key": key}).encode())


def find(url, key):
    """The receipt of the payment with this key, or None."""
    return _request(f"{url}/{key}")


def _request(url, body=None):
    with _direct.open(url, body, timeout=120) as response:
        return json.load(response)


class Shop:
    """`before_write` and `after_write` are called with the payment. If one raises, the reply is dropped."""

    def __init__(self):
        self.ledger = []
        self.before_write = self.after_write = lambda payment: None
        shop, lock = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                payment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                shop.before_write(payment)
                with lock:
                    payment["receipt"] = f"receipt-{len(shop.ledger) + 1}"
                    shop.ledger.append(payment)
                shop.after_write(payment)
                self.reply(payment["receipt"])

            def do_GET(self):
                self.reply(next((each["receipt"] for each in shop.ledger if each["key"] == self.path[1:]), None))

            def reply(self, value):
                body = json.dumps(value).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, request, address):
                pass  # A dropped reply, or a client that was killed.

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    @property
    def names(self):
        return [payment["name"] for payment in self.ledger]

    def drop_next_reply(self):
        """The next write happens, and its caller loses the connection."""

        def drop(payment):
            self.after_write = lambda payment: None
            raise ConnectionError

        self.after_write = drop
