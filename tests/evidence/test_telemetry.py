"""Spans and metrics reach a real receiver, hold no content, and never get in the way of work."""

import os
import sys
import threading

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from pydantic_ai.exceptions import ModelHTTPError
from support import leaks
from support.collector import Collector
from support.executions import PATIENCE, only_wait, reaches
from support.models import Scripted, call
from support.waiting import until

from interlock import Agent, Runtime, capability, spawn, step, workflow
from interlock.evidence.telemetry import feed
from interlock.extras import install_command

PRIVATE = "zebra-crossing"
APP = """
import os, signal
from interlock import ask, step, workflow

@step
def pay() -> None:
    os.kill(os.getpid(), signal.SIGKILL)

@workflow
def job() -> None:
    ask("Pay?")
    pay()
"""


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield collector


@pytest.fixture
def job():
    one = step(lambda: 1, name="one", operation="query")
    return workflow(lambda: one(), name="job")


def recording(runtime, **options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    runtime.telemetry.use(provider)
    return provider, exporter


@pytest.mark.store("sqlite", "postgres")
def test_an_agents_spans_and_metrics_follow_the_conventions_and_hold_no_content(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=support")

    @capability(operation="query")
    def find(order: str) -> str:
        raise LookupError(order)

    @capability(risk="high")
    def refund(order: str) -> str:
        return order

    model = Scripted(call("find", order=PRIVATE), call("refund", order=PRIVATE), PRIVATE)
    with Runtime() as runtime:
        handle = runtime.start(Agent("support", model=model, capabilities=[find, refund]), PRIVATE)
        runtime.approve(only_wait(handle, "approval").id)
        handle.result(PATIENCE)
        used = runtime.evidence.usage().total
    until(lambda: len(collector.requests) == 2)

    *inner, root = spans = collector.spans
    assert [(span.name, span.is_error) for span in spans] == [
        ("chat scripted", False),
        ("execute_tool find", True),
        ("chat scripted", False),
        ("wait approval", False),
        ("execute_tool refund", False),
        ("chat scripted", False),
        ("invoke_agent support", False),
    ]
    assert (root.parent, root.service, root.attributes["interlock.run.id"]) == ("", "shop", handle.id)
    assert {(span.trace, span.parent) for span in inner} == {(root.trace, root.id)}
    assert all(root.start <= span.start < span.end <= root.end for span in inner)
    assert (spans[0].attributes["gen_ai.provider.name"], spans[1].attributes["error.type"]) == (
        "function",
        "LookupError",
    )
    named = {name for span in spans for name in span.attributes if name.startswith("gen_ai.")}
    assert named <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}

    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans) == used.input_tokens > 0
    assert [total for _, total in collector.points("gen_ai.client.inference.usage.input_tokens")] == [used.input_tokens]
    tokens = {about["gen_ai.token.type"]: total for about, total in collector.points("gen_ai.client.token.usage")}
    assert tokens == {"input": used.input_tokens, "output": used.output_tokens}
    for name in ("gen_ai.client.inference", "gen_ai.execute_tool", "gen_ai.invoke_agent", "interlock.wait"):
        assert min(seconds for _, seconds in collector.points(f"{name}.duration")) > 0
    assert {request.headers["x-team"] for request in collector.requests} == {"support"}
    bodies = {request.path: request.body for request in collector.requests}
    assert leaks.holding(leaks.forms(PRIVATE) | leaks.digests(PRIVATE), bodies) == []


def test_a_run_is_one_trace_across_processes_a_wait_and_a_kill(collector, cli):
    cli.write("app.py", APP)
    run = ("run", "app.py:job", "--key", "once")
    [question] = cli.json(*run, code=3)["waits"]
    with Runtime(worker=False) as runtime:
        runtime.answer(question["id"], "yes")
    cli.run(*run, code=-9)
    [doubt] = cli.json(*run, code=3)["waits"]
    with Runtime(worker=False) as runtime:
        runtime.resolve(doubt["effect_id"], "applied")
    cli.run(*run)
    *inner, root = spans = collector.spans
    assert [(span.name, span.is_error) for span in spans] == [
        ("wait question", False),
        ("interrupted", False),
        ("execute_tool pay", True),
        ("wait reconciliation", False),
        ("invoke_workflow app:job", False),
    ]
    assert {(span.trace, span.parent, span.service) for span in inner} == {(root.trace, root.id, "interlock")}
    assert [count for _, count in collector.points("interlock.unknown_writes")] == [1]


def test_an_applications_provider_gets_children_and_retries_in_one_trace_and_stays_as_it_is(runtime):
    provider, exporter = recording(runtime)
    child = Agent("child", model=Scripted(ModelHTTPError(401, "scripted")))
    handle = runtime.start(workflow(lambda: spawn(child, "Go.").result(), name="parent"))
    reaches(handle, "failed")
    reaches(runtime.handle(handle.retry().execution_id), "failed")
    runtime.close()
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def path(span):
        return [*(path(spans[span.parent.span_id]) if span.parent else []), span.name]

    line = ["invoke_workflow parent", "invoke_agent child", "chat scripted"]
    assert [path(span) for span in spans.values() if span.name == line[-1]] == [line, [line[0], *line]]
    assert len({span.context.trace_id for span in spans.values()}) == 1
    own = [provider.get_tracer(name).start_span("own") for name in ("interlock", "app")]
    assert len({span.context.trace_id for span in (*own, *spans.values())}) == 3


def test_a_sampler_keeps_or_drops_a_run_whole(runtime, job):
    _, exporter = recording(runtime, sampler=ParentBasedTraceIdRatio(0.5))
    for handle in [runtime.start(job) for _ in range(40)]:
        handle.result(PATIENCE)
    runtime.close()
    runs = [span.attributes["interlock.run.id"] for span in exporter.get_finished_spans()]
    assert 0 < len(set(runs)) < 40
    assert {runs.count(run) for run in runs} == {2}


def test_a_collector_that_hangs_holds_up_neither_work_nor_closing(collector, job, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    monkeypatch.setattr(feed, "_CLOSE_SECONDS", 0.05)
    collector.answering.clear()
    with Runtime() as runtime:
        runtime.start(job).result(PATIENCE)
        until(lambda: collector.requests)
        assert runtime.start(job).result(PATIENCE) == 1
    assert [thread.daemon for thread in threading.enumerate() if thread.name == "interlock-telemetry"] == [True]
    collector.answering.set()
    until(lambda: len(collector.spans) == 4 and collector.points("gen_ai.execute_tool.duration"))


def test_a_provider_that_blocks_and_raises_fails_no_work(runtime, job, caplog):
    released = threading.Event()

    class Broken(ParentBasedTraceIdRatio):
        def should_sample(self, *arguments):
            released.wait(PATIENCE)
            raise RuntimeError("broken")

    recording(runtime, sampler=Broken(1))
    assert [runtime.start(job).result(PATIENCE) for _ in range(2)] == [1, 1]
    released.set()
    runtime.close()
    assert caplog.text.count("Some telemetry is lost") == 1


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("OTEL_SDK_DISABLED", "True", ""),
        ("INTERLOCK_TELEMETRY", "false", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only 'http/protobuf'"),
    ],
)
def test_nothing_is_sent_when_it_is_off(collector, job, monkeypatch, caplog, variable, value, complaint):
    monkeypatch.setenv(variable, value)
    with Runtime() as runtime:
        runtime.start(job).result(PATIENCE)
    assert collector.requests == []
    assert complaint in caplog.text
    assert bool(caplog.text) == bool(complaint)


def test_without_the_extra_it_says_how_to_install_it_and_the_work_goes_on(collector, job, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    with Runtime() as runtime:
        assert [runtime.start(job).result(PATIENCE) for _ in range(2)] == [1, 1]
    [warning] = caplog.messages
    assert "Telemetry is off" in warning and install_command("otel") in warning
    assert collector.requests == []


def test_unused_it_is_neither_imported_nor_called_and_then_finds_the_global_provider(processes, monkeypatch, collector):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    processes.write(
        "app.py",
        """
import sys
from interlock import Runtime, workflow

job = workflow(lambda: 1, name="job")
with Runtime() as runtime:
    runtime.start(job).result(60)
    assert runtime._parts.journal.spectators == []
assert not [name for name in sys.modules if name.startswith(("opentelemetry", "cryptography"))]

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=lambda span: span.name)))
with Runtime() as runtime:
    runtime.start(job).result(60)
""",
    )
    done = processes.run("app.py")
    assert (done.stdout, done.stderr) == ("invoke_workflow job", "")
