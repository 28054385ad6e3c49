"""Pydantic AI's own suite for durable engines, on a real runtime."""

import asyncio

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from support.executions import PATIENCE

from interlock import ExecutionFailed, Runtime
from interlock.integrations.pydantic_ai import protect
from interlock.integrations.pydantic_ai.durability import Durability


class Engine:
    """An execution that has ended is not recovered. A fork replays its record in the same way, up to any effect."""

    name = "Interlock"

    def __init__(self, runtime):
        self._runtime = runtime

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        self._program = protect(agent)
        return await asyncio.to_thread(self._ended, self._runtime.start(self._program, prompt))

    async def recover(self, run, *, after=None):
        original = self._runtime.handle(run.id)
        effects = original.snapshot().effects
        cut = {} if after is None else {"before": effects[after].id}
        fork = self._runtime.handle(original.fork(**cut, acknowledge=True).execution_id)
        fork.resume()
        recovered = await asyncio.to_thread(self._ended, fork)
        inherited = {each.id for each in fork.snapshot().effects if each.execution_id == run.id}
        assert inherited == {each.id for each in effects[:after]}
        return recovered

    def _ended(self, handle):
        try:
            output = handle.result(PATIENCE)
        except ExecutionFailed as failed:
            output = failed.__cause__
        effects = handle.snapshot().effects
        units, failed = ([each.name for each in effects if each.state == state] for state in ("succeeded", "failed"))
        return EngineRun(handle.id, output, units, failed=failed)


UNITS = {
    "MCP": ["toolset_0", "extra_tool", "toolset_0"],
    "HandleDeferredToolCalls": ["deferred_calls", "echo"],
    "PrefixTools": ["extra_echo"],
    **{key: ["echo"] for key in ("IncludeToolReturnSchemas", "Instrumentation")},
    **{key: ["echo"] for key in ("ModelFallback", "SetToolMetadata", "Toolset")},
}


@pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")
class TestInterlock(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")  # A case fails where it would be skipped.
        (policy := tmp_path / "policy.toml").write_text("[[rule]]\nname = 'all'\ndecision = 'allow'\nwhen = 'true'")
        with Runtime(policy=policy) as runtime:
            yield Engine(runtime)

    def expected_units(self, name):
        return UNITS.get(name)

    def model_request_unit(self, name):
        return "model"
