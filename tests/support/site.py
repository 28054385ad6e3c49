"""Web pages on loopback, which count the requests that they get.

`localhost` and `127.0.0.1` are different sites to a browser, so `other_site` gives a frame its own process.
"""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(errors="replace")))


class Response(NamedTuple):
    body: str | bytes = ""
    status: int = 200
    headers: dict = {}  # noqa: RUF012


class Raw(NamedTuple):
    """These bytes are sent, and the connection is closed."""

    sent: bytes = b""
    tls_goodbye: bool = False


def redirect(to, **headers):
    return Response("", 303, {"Location": to, **{name.replace("_", "-"): value for name, value in headers.items()}})


def attachment(name, body, *, claimed_length=None):
    length = {"Content-Length": str(claimed_length)} if claimed_length else {}
    kind = {"Content-Type": "application/octet-stream", "Content-Disposition": f'attachment; filename="{name}"'}
    return Response(body, headers=kind | length)


class Site:
    """`pages` has for each path its HTML, a `Response`, or a function from the `Request` to one of those."""

    def __init__(self, tls=None):
        self.pages, self.requests, self.connections = {}, [], 0
        self.released = threading.Event()
        """For a page that hangs. It is set when the site closes."""
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                site.connections += 1
                with contextlib.suppress(ConnectionError, ssl.SSLError):
                    super().handle()

            def do_GET(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
                site.requests.append(request)
                page = site.pages.get(url.path, Response("Not found", 404))
                page = page(request) if callable(page) else page
                if isinstance(page, Raw):
                    self.close_connection = True
                    self.wfile.write(page.sent)
                    if page.tls_goodbye:
                        self.connection.setblocking(False)  # The browser's own goodbye is not waited for.
                        self.connection.unwrap()
                    return
                page = page if isinstance(page, Response) else Response(f"<!doctype html>{page}")
                body = page.body.encode() if isinstance(page.body, str) else page.body
                self.send_response(page.status)
                usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": str(len(body))}
                for name, value in (usual | {"Cache-Control": "no-store"} | page.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
                self.close_connection = "Content-Length" in page.headers  # It claims more than it has.

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        scheme = "https" if tls else "http"
        self.url, self.other_site = f"{scheme}://127.0.0.1:{self.port}", f"{scheme}://localhost:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def page(self, content, path=None):
        """Returns its address."""
        self.pages[path := path or f"/page-{len(self.pages)}"] = content
        return self.url + path

    def got(self, path):
        return [each for each in self.requests if each.path == path]

    @property
    def writes(self):
        return [each for each in self.requests if each.method == "POST"]
