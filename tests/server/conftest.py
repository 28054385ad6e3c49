"""A store with one of everything, all of it the owner's, with marked content throughout."""

from types import SimpleNamespace

import pytest
from support.executions import PATIENCE, only_wait
from support.models import Strict
from support.plugins import Vendor, till
from support.server import OWNER, served

from interlock import Agent, File, Runtime, ask, capability, step, workflow
from interlock.broker import recordings
from interlock.broker.messages import Recording
from interlock.core.records import Conversation
from interlock.gateway.link import Description
from interlock.machine.folders import private_folder
from interlock.remote import pins
from interlock.tools import run_command
from interlock.triggers import Schedule

MARK = "MARKED"


@pytest.fixture
def stocked(shop, tmp_path, monkeypatch):
    @capability(risk="medium")  # The attachment taints the conversation, which bars a grant for a high risk.
    def refund(order: str) -> str:
        return order

    @step
    def send(order: str) -> str:
        raise ConnectionError(order)

    @workflow
    def job(stop: str, text: str = "") -> str:
        act = {"approval": refund, "question": ask, "unknown": send}.get(stop)
        if act is None:
            raise ValueError(text)
        return act(text) + act(f"{text} again")

    @workflow
    def echo(text: str) -> str:
        return run_command(f"echo {text}").id

    helper = Agent("helper", model=Strict(lambda messages: MARK), capabilities=[refund])
    Schedule("leap-day", job, cron="0 0 29 2 *", arguments={"stop": "failed"})
    monkeypatch.setenv("INTERLOCK_TOKEN", OWNER)
    with Runtime(grace_seconds=0.5, max_requests_per_second=100_000) as runtime:
        vendor = Vendor(tmp_path).trusted_by(runtime)
        runtime.plugins.install(archive := vendor.sign(till(shop) | {"app/index.html": "<p>A page"}))
        runtime.principals.create("colleague")
        talk = runtime.conversation("private-talk")
        talk.send(helper, MARK, attachments=[File("note.txt", MARK.encode())]).result(PATIENCE)
        jobs = {
            stop: runtime.options(key=stop, conversation=talk.id).start(job, stop, MARK)
            for stop in ("approval", "question", "unknown", "failed")
        }
        runtime.approve(only_wait(jobs["approval"], "approval").id, scope="execution", when=f'args.order == "{MARK}"')
        jobs["failed"].wait(PATIENCE)
        [failure] = runtime.failures.list(execution=jobs["failed"].id)
        echoing = runtime.options(conversation=talk.id).start(echo, MARK)
        for wait in echoing.wait(PATIENCE).waits:
            runtime.approve(wait.id)
        ids = {
            "process_id": echoing.result(PATIENCE),
            "recording_id": _left_recording(runtime, talk.id),
            "execution_id": jobs["question"].id,
            "subject_id": jobs["question"].id,
            "wait_id": only_wait(jobs["approval"], "approval").id,
            "effect_id": only_wait(jobs["unknown"], "reconciliation").effect_id,
            "command_id": jobs["question"].steer(MARK).command_id,
            "conversation_id": talk.id,
            "attachment_id": talk.messages()[0].attachments[0].id,
            "grant_id": runtime.grants.all()[0].id,
            "failure_id": failure.id,
            "ruling_id": runtime.failures.accept(failure.id, "Known.").id,
        }
        only_wait(jobs["question"], "question")
        names = {"principal": "colleague", "name": "colleague", "plugin": "till", "capability": "pay", "form": "pay"}
        pins.see(runtime._parts.journal, "default", "shop", Description({}, {}, None, [{"name": "refund"}]))
        names |= {"route": "shop", "trigger": "leap-day", "channel": "approvers", "tenant": "acme"}
        runtime.tenants.create("acme")
        with served(runtime, job=job, helper=helper) as api:
            yield SimpleNamespace(
                runtime=runtime, api=api, ids=ids, names=names, jobs=jobs, archive=archive, helper=helper, mark=MARK
            )


def _left_recording(runtime, conversation_id):
    """As a browser leaves one that has since closed. With none open, no made-up address is ever visited."""
    home = runtime._parts.folders.of(
        runtime._parts.journal.read(lambda reader: reader.get(Conversation, conversation_id))
    )
    folder = private_folder(home / recordings.FOLDER / "0123456789abcdef")
    (folder / recordings.LOG).touch()
    (folder / "000001.jpg").write_text(MARK)
    return recordings.pack(folder, Recording(folder.name, "colleague", 1.0, 2.0, "stopped")).id
