"""Goes far past each limit, at its default, under caps on memory and processor time. Prints each refusal as JSON."""

import contextlib
import http.client
import io
import itertools
import json
import resource
import time
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from stress.files import KINDS
from support import hands
from support.server import served

from interlock import Agent, ExecutionFailed, InterlockError, Runtime, ask, load_skills, parallel, spawn, step, workflow
from interlock.governance.policy_file import read_policy
from interlock.plugins import archive

MEMORY, CPU_SECONDS = 2**29, 15
"""Of the whole process, thread stacks included, and for each case."""
TERABYTE = 2**40
_numbers = itertools.count()


def vast(levels=40):
    """A petabyte as JSON."""
    value = ["x" * 1000]
    for _ in range(levels):
        value = [value, value]
    return value


def deep():
    value = []
    for _ in range(100_000):
        value = [value]
    return value


def sparse(name):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(TERABYTE)
    return path


@workflow
def echo(value: Any = None) -> Any:
    return value


@workflow
def forever() -> None:
    spawn(forever).result()


def run(runtime, body):
    try:
        return runtime.start(workflow(lambda: body(), name=f"case-{next(_numbers)}")).result(120)
    except ExecutionFailed as failed:
        raise failed.__cause__ from None


def as_input(make, runtime):
    runtime.start(echo, make())


def as_call(make, runtime):
    run(runtime, lambda: step(lambda value: None, name="take")(make()))


def as_result(make, runtime):
    run(runtime, step(lambda: make(), name="give", operation="query"))


def as_answer(make, runtime):
    [wait] = runtime.start(workflow(lambda: ask("What?", form=list), name="asking")).wait(120).waits
    runtime.answer(wait.id, make())


def post(runtime, headers, body):
    with served(runtime, echo=echo) as api:
        connection = http.client.HTTPConnection("127.0.0.1", api.base_url.port, timeout=120)
        with contextlib.closing(connection):
            with contextlib.suppress(ConnectionError):  # The refusal comes in the middle of the body.
                connection.request("POST", "/api/v1/executions", body, {**api.headers, **headers})
            return connection.getresponse().read().decode()


def flood(runtime):
    """The rate is lowered, since a slow machine could not reach the default."""
    with Runtime(worker=False, max_requests_per_second=1) as slow, served(slow) as api:
        return next(reply.text for _ in range(1000) if (reply := api.get("/me")).is_error)


def streams(runtime):
    with served(runtime) as api, contextlib.ExitStack() as held:
        for _ in range(runtime.settings.max_streams + 1):
            connection = http.client.HTTPConnection("127.0.0.1", api.base_url.port, timeout=120)
            held.callback(connection.close)
            connection.request("GET", "/api/v1/changes", headers=dict(api.headers))
            if (reply := held.enter_context(connection.getresponse())).status != 200:
                return reply.read().decode()
    return None


def output(runtime):
    hands.call(runtime, "run_command", command=f"head -c {MEMORY + 1} /dev/zero")
    kept = sum(each.stat().st_size for each in Path(".interlock/conversations").rglob("*") if each.is_file())
    return "only the end is kept" if 0 < kept <= runtime.settings.max_output_bytes * 9 // 8 + 2**16 else f"{kept} bytes"


def processes(runtime):
    """The limit is lowered, since each process has a supervisor that is slow to start."""
    runtime.close()
    with Runtime(max_processes=1) as strict:
        for _ in range(2):
            hands.call(strict, "run_command", command=hands.sleeper(), background=True)


def inflating_plugin(runtime):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as plugin:
        plugin.writestr("plugin.toml", bytes(2**20), zipfile.ZIP_DEFLATED)
        plugin.filelist[0].file_size = TERABYTE
    archive.unpack(packed.getvalue())


def aliases(runtime):
    levels = "".join(f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(40))
    KINDS["skill"].read(f"---\na0: &a0 x\n{levels}description: A.\ndisable-model-invocation: *a40\n---\n")
    return "read"


def attachment(runtime):
    runtime.conversation().send(Agent("reader", model="test"), "Look.", attachments=[sparse("vast.txt")])


PLACES = {"input": as_input, "call": as_call, "result": as_result, "answer": as_answer}
CASES = {
    **{f"max_value_bytes: {name}": (partial(give, vast), "max_value_bytes") for name, give in PLACES.items()},
    **{f"max_value_depth: {name}": (partial(give, deep), "max_value_depth") for name, give in PLACES.items()},
    "max_value_depth: request": (lambda runtime: post(runtime, {}, b'{"arguments": {"a":' + b"[" * 10**7), "nested"),
    "max_tree_depth": (lambda runtime: run(runtime, forever), "max_tree_depth"),
    "max_branches": (
        lambda runtime: run(runtime, lambda: parallel(dict.fromkeys(map(str, range(100_000)), int))),
        "max_branches",
    ),
    "max_attachment_bytes": (attachment, "max_attachment_bytes"),
    "max_request_bytes: declared": (
        lambda runtime: post(runtime, {"Content-Length": str(TERABYTE)}, b"{"),
        "max_request_bytes",
    ),
    "max_request_bytes: chunked": (
        lambda runtime: post(runtime, {}, itertools.repeat(b" " * 2**20, MEMORY // 2**20)),
        "max_request_bytes",
    ),
    "max_requests_per_second": (flood, "too_many_requests"),
    "max_streams": (streams, "too_many_streams"),
    "max_output_bytes": (output, "only the end is kept"),
    "a vast policy": (lambda _: read_policy(sparse("policy-2.toml")), "longer than"),
    "a vast skill": (lambda _: load_skills(sparse("vast/SKILL.md")), "larger than"),
    "a skill of aliases": (aliases, "read"),
    "a vast plugin": (lambda _: archive.unpack(archive.read_archive(sparse("vast.plugin"))), "32 MiB"),
    "a plugin that inflates": (inflating_plugin, "32 MiB"),
    "a server list of open comments": (lambda _: KINDS["servers"].read("/* " * 300_000), "not JSON"),
    "a server list of open strings": (lambda _: KINDS["servers"].read('"\\' * 300_000), "not JSON"),
    "max_processes": (processes, "max_processes"),
}
"""What to do, and what its refusal says."""


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    with Runtime(grace_seconds=0.5) as runtime:
        for name, (case, expected) in CASES.items():
            began = time.process_time()
            resource.setrlimit(resource.RLIMIT_CPU, (int(began) + CPU_SECONDS, resource.RLIM_INFINITY))
            try:
                said = case(runtime)
            except InterlockError as error:
                said = error
            seconds = round(time.process_time() - began, 3)
            print(json.dumps({"name": name, "seconds": seconds, "expected": expected, "said": str(said)}), flush=True)


if __name__ == "__main__":
    main()
