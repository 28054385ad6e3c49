"""A real Temporal development server on loopback."""

import asyncio
import functools
import shutil
import socket
import subprocess
from pathlib import Path

from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment

from support.waiting import until

CACHE = Path(__file__).parents[2] / ".cache" / "temporal"


@functools.cache
def program():
    if found := shutil.which("temporal") or shutil.which("temporal", path=CACHE / "bin"):
        return found
    CACHE.mkdir(parents=True, exist_ok=True)

    async def download():
        await (await WorkflowEnvironment.start_local(download_dest_dir=str(CACHE))).shutdown()

    if not any(CACHE.glob("temporal-cli-*")):
        asyncio.run(download())
    return str(next(CACHE.glob("temporal-cli-*")))


class TemporalServer:
    """It keeps its port and its database when it is started again."""

    def __init__(self, folder):
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"temporal://127.0.0.1:{self.port}"
        self._process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        if self._process is None:
            words = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
            with (self._folder / "temporal.log").open("a") as log:
                self._process = subprocess.Popen(
                    [program(), *words, "--db-filename", self._folder / "temporal.db"], stdout=log, stderr=log
                )
            until(self._answers, pause=0.1)
        return self

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "temporal.log").read_text()
        try:
            return self.ask(lambda client: client.count_workflows()) is not None
        except Exception:
            return False

    def ask(self, question):
        async def asking():
            return await question(await Client.connect(f"127.0.0.1:{self.port}"))

        return asyncio.run(asking())

    def history(self, workflow_id):
        return self.ask(lambda client: client.get_workflow_handle(workflow_id).fetch_history())
