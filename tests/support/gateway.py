"""`interlock gateway` as a real process or on a thread, and dispatches for a test to send by hand."""

import contextlib
import json
import queue
import re
import threading
from types import SimpleNamespace

import httpx2
import psutil

from interlock import Runtime, workflow
from interlock.core.contracts import Contract, PinRef
from interlock.core.pins import KnownRoute, Pin
from interlock.core.schemas import SchemaSignature
from interlock.engine.context import place
from interlock.engine.operations import Operation
from interlock.gateway import tokens
from interlock.gateway.link import Bearer
from interlock.gateway.routes import routes_of
from interlock.server.gateway.app import build
from interlock.server.gateway.service import GatewayService
from interlock.server.listening import answering, listen

from .waiting import until


class GatewayProcess:
    """Only its own environment has the routes. It keeps its port when it is started again."""

    def __init__(self, cli):
        self.cli, self.port = cli, 0

    def start(self, routes, **variables):
        self._started = (routes, variables)
        self.process = self.cli.start(
            "gateway", "--port", str(self.port), INTERLOCK_ROUTES=json.dumps(routes), **variables
        )

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"INTERLOCK_GATEWAY=(http://127\.0\.0\.1:(\d+))\s", self.log)

        found = until(announced)
        self.url, self.port = found[1], int(found[2])
        return self

    @property
    def log(self):
        return self.process.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def start_again(self):
        return self.start(self._started[0], **self._started[1])


@contextlib.contextmanager
def gateway_thread(routes, port=0, **settings):
    """The same service with no process to start, on a runtime of its own."""
    address = listen("127.0.0.1", port)
    with (
        address.listener,
        Runtime(worker=False, token=False, routes=routes, **settings) as runtime,
        GatewayService(runtime._parts, routes_of(runtime.settings)) as service,
        answering(app := build(service, [address.url]), address),
        httpx2.Client(base_url=f"{address.url}/api/v1", timeout=60, trust_env=False) as http,
    ):

        def form(bearer, audience="mcp:shop", login=None):
            return tokens.exchange_form(audience, bearer, login, runtime._parts.journal.store.key)

        def token(bearer, audience="mcp:shop"):
            response = http.post("/token", data=form(bearer, audience))
            assert response.status_code == 200, response.text
            return response.json()["access_token"]

        try:
            yield SimpleNamespace(url=address.url, service=service, app=app, http=http, form=form, token=token)
        finally:
            service.drain(0)


class Dispatches:
    """Remote calls that have passed the gate and are in the journal, and whose worker sends nothing itself."""

    def __init__(self, runtime):
        self._runtime, self._over = runtime, threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._over.set()

    def __call__(self, name, arguments=None, *, digest="any", by=None, **terms):
        """Returns its bearer. `by` is a principal's runtime."""
        (route, tool), effects = name.split("."), queue.SimpleQueue()
        pin = Pin("default", route, digest, tool, digest, digest, True, 0.0, None, None, "{}", None)
        records = (KnownRoute("default", route, "mock", "{}"), pin)
        self._runtime._parts.journal.write(lambda tx: [tx.insert(each, if_absent=True) for each in records], "test")
        terms = {
            "provider": f"mcp:{route}",
            "scope": f"route:{route}",
            "pin": PinRef(route, digest, tool, digest),
        } | terms

        def stand_by(**arguments):
            effects.put(place.get().effect)
            self._over.wait()

        contract = Contract(name, "step", **terms)
        operation = Operation(stand_by, contract, SchemaSignature(name, {"type": "object"}))
        runtime = by or self._runtime
        runtime.start(workflow(lambda: operation.invoke(arguments or {}), name="holds_a_dispatch"))
        effect, caller = effects.get(timeout=60), runtime.caller
        return Bearer(caller.tenant, caller.principal, contract.scope, effect.execution_id, effect.id, 1)


def bound_to(port):
    """The addresses on which this test's own processes listen at that port, as the system has them."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # It has just ended.
            found += [each.laddr for each in child.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    return [each.ip for each in found if each.port == port]
