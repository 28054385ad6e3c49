"""How the harness calls a contender. It needs only the standard library."""

import json
import os
import socketserver
import sys
import threading
import traceback
from collections.abc import Callable


def serve(**drills: Callable[..., dict]) -> None:
    """Forks for each request, so that every sample has a process of its own and none pays for the imports."""

    class Request(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            request = json.loads(self.rfile.readline())
            os.chdir(request.pop("folder"))
            os.environ["XDG_STATE_HOME"] = os.getcwd()  # noqa: PTH109
            self.send(os.getpid())
            threading.Thread(target=self.end_with_harness, daemon=True).start()
            try:
                self.send(drills[request.pop("drill")](**request))
            except BaseException:
                self.send({"error": traceback.format_exc()})
            os._exit(0)

        def send(self, value: object) -> None:
            self.wfile.write(json.dumps(value).encode() + b"\n")

        def end_with_harness(self) -> None:
            self.connection.recv(1)
            os._exit(1)

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        pass

    with Server(sys.argv[1], Request) as server:
        print("ready", flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        server.serve_forever()
