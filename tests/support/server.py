"""`interlock serve` as a real process, and clients of it."""

import contextlib
import re
import secrets

import httpx2

from .waiting import until

OWNER = "the-owner's-secret-" + secrets.token_hex(8)


class Server:
    """Call `start` with the words after `serve`. It keeps its port when it is started again."""

    def __init__(self, cli):
        self.cli = cli
        self.port = 0
        self._clients = []
        self._principals = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for client in self._clients:
            client.close()
        if exception[0] is None and hasattr(self, "process"):
            assert "A request broke down" not in self.log, self.log

    def start(self, *words, **variables):
        self._words, self._variables = words, {"INTERLOCK_TOKEN": OWNER, **variables}
        self.process = self.cli.start("serve", "--port", str(self.port), *words, **self._variables)
        found = self.announced(self.process, r"(http://127\.0\.0\.1:(\d+))(/#sign-in=\w+)?[.\s\"]")
        self.url, self.port, self.link = found[1], int(found[2]), found[3] and found[1] + found[3]
        self.api = self.client(OWNER)
        return self

    def announced(self, process, pattern):
        def found():
            assert process.poll() is None, process.log.read_text()
            return re.search(pattern, process.log.read_text())

        return until(found, pause=0.02)

    @property
    def log(self):
        return self.process.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        return self.start(*self._words, **self._variables)

    def client(self, token):
        """Paths are relative to /api/v1."""
        self._clients.append(_client(self.url, token))
        return self._clients[-1]

    def token(self, *permissions, name=None, **options):
        """Makes a principal. `options` are those of `principals.create`."""
        from interlock import Runtime

        self._principals += 1
        with Runtime(worker=False) as runtime:
            made = runtime.principals.create(name or f"person-{self._principals}", allow=permissions, **options)
            return runtime.principals.create_token(made.name).token


@contextlib.contextmanager
def served(runtime, **programs):
    """A server on a thread of this process, which starts at once. Gives the owner's client."""
    from interlock.server.service import Service
    from interlock.server.serving import listen, serving

    address = listen("127.0.0.1", 0)
    token = runtime.principals.sign_in(runtime.principals.create_link().token).token
    with address.listener, serving(Service(runtime, programs), address), _client(address.url, token) as api:
        yield api


def _client(url, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return Api(base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False)


class Api(httpx2.Client):
    def read(self, path, **query):
        return _done(self.get(path, params=query))

    def do(self, path, **body):
        return _done(self.post(path, json=body))

    def start(self, program, arguments=None, **options):
        return self.do("/executions", program=program, arguments=arguments or {}, **options)

    def reaches(self, execution, status):
        """The snapshot, once it has that status."""
        path = f"/executions/{execution['id']}"
        return until(lambda: (found := self.read(path))["status"] == status and found, pause=0.03)

    def waits(self, count=1):
        """The inbox, once it holds that many."""
        return until(lambda: len(found := self.read("/inbox")["items"]) == count and found, pause=0.03)


def _done(response):
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None
