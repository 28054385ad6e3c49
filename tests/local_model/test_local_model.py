"""One approved tool call on a real model: `make test-local-model`.

The first run needs `micromamba`, and downloads llama.cpp and the model (about 2 GB) into `.cache/`.
"""

import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from support import shop as shop_client
from support.waiting import until

from interlock import Agent, capability

pytestmark = pytest.mark.opt_in

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".cache" / "local-model"
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONVERTER_NEEDS = ("gguf", "huggingface_hub", "ml_dtypes", "numpy", "safetensors")


def llama_server():
    server = CACHE / "llama" / "bin" / "llama-server"
    if not server.exists():
        if not shutil.which("micromamba"):
            pytest.fail("This test installs llama.cpp with micromamba. Put micromamba on the PATH.")
        create = ["micromamba", "create", "-qy", "-p", CACHE / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run(create, check=True)
    return server


def weights():
    path, uv, tools = CACHE / "model.gguf", [sys.executable, "-m", "uv"], CACHE / "converter"
    if not path.exists():
        python = tools / "bin" / "python"
        subprocess.run([*uv, "venv", "-q", "--allow-existing", "--python", sys.executable, tools], check=True)
        subprocess.run([*uv, "pip", "install", "-q", "--python", python, *CONVERTER_NEEDS], check=True)
        environment = {**os.environ, "HF_HUB_CACHE": str(CACHE / "hub")}
        subprocess.run([python, HERE / "to_gguf.py", MODEL, path], check=True, env=environment)
    return path


def is_ready(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health").status == 200
    except OSError:
        return False


@pytest.fixture
def server_url(tmp_path):
    command = [llama_server(), "--model", weights(), "--host", "127.0.0.1", "--port", "0", "--ctx-size", "2048"]
    command += ["--parallel", "1", "--threads", "1", "--jinja", "--chat-template-file", HERE / "chat_template.jinja"]
    log = tmp_path / "llama.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT) as server:

        def address():
            assert server.poll() is None, log.read_text()
            found = re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text(errors="replace"))
            return found and is_ready(found[1]) and found[1]

        try:
            yield until(address, 300)
        finally:
            server.kill()


def test_a_real_model_refunds_once_after_approval(server_url, runtime, shop):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    @capability(operation="query")
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return "sunny"

    @capability(risk="high")
    def refund(order_id: str, dollars: int) -> str:
        """Refund money for an order."""
        shop_client.pay(shop.url, f"{order_id}:{dollars}")
        return f"Refunded {dollars} dollars for order {order_id}."

    agent = Agent(
        "support",
        model=OpenAIChatModel("local", provider=OpenAIProvider(base_url=f"{server_url}/v1", api_key="none")),
        model_settings={"temperature": 0, "max_tokens": 80, "parallel_tool_calls": False},
        capabilities=[get_weather, refund],
        max_iterations=3,
    )
    conversation = runtime.conversation()
    handle = conversation.send(agent, "Refund 30 dollars for order A17.")
    try:
        [approval] = handle.wait(600).waits
        assert approval.arguments == {"order_id": "A17", "dollars": 30}
        assert shop.names == []
        runtime.approve(approval.id)
        assert handle.wait(600).status == "completed"
    finally:
        for message in conversation.messages():
            print(f"\n{message.role}: {message.text}", *message.tool_calls, message.error or "")
    assert handle.result().strip()
    assert shop.names == ["A17:30"]
    assert handle.snapshot().budget.used["tokens"] > 0
