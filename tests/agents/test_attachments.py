"""Files that come with a message."""

from pathlib import Path

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import BinaryContent
from support.database import Database
from support.executions import PATIENCE, Latch, only_wait, refusal
from support.models import Queued, Scripted, Strict, call, prompts, results
from support.shop import pay

from interlock import Agent, Erased, File, NotFound, Runtime, UsageError, capability

PNG = File("screen.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
PDF = File("invoice.pdf", b"%PDF-1.7 invoice")


def files(request):
    parts = [part for prompt in prompts(request) if not isinstance(prompt, str) for part in prompt]
    return [(part.media_type, part.data) for part in parts if isinstance(part, BinaryContent)]


def said(request):
    return "\n".join(prompt if isinstance(prompt, str) else prompt[0] for prompt in prompts(request))


def stored():
    with Database() as database:
        return database.execute("select count(*) from attachments")[0][0]


def test_the_model_gets_the_same_files_after_a_restart_in_later_turns_and_in_a_fork(refund):
    model = Scripted(call("refund", order_id="A1"), "Done.")
    agent = Agent("support", model=model, capabilities=[refund])
    Path("notes.txt").write_bytes("Größe: 5\r\n".encode("utf-16"))
    with Runtime() as runtime:
        first = runtime.conversation("c").send(agent, "Look.", attachments=[PNG, "notes.txt", PDF])
        wait = only_wait(first, "approval")
    with Runtime() as runtime:
        conversation = runtime.conversation("c")
        runtime.approve(wait.id)
        conversation.send(agent, attachments=[PNG]).result(PATIENCE)
        fork = runtime.handle(runtime.handle(first.id).fork(checkpoint=1, acknowledge=True).execution_id)
        fork.resume()
        only_wait(fork, "approval")
        attachments = conversation.messages()[0].attachments
        assert [each.media_type for each in attachments] == ["image/png", "text/plain", "application/pdf"]
        assert conversation.attachment(attachments[0].id) == PNG
        with pytest.raises(NotFound):
            runtime.conversation("other").attachment(attachments[0].id)
    both = [("image/png", PNG.data), ("application/pdf", PDF.data)]
    assert [files(each) for each in model.requests] == [both, both, [*both, both[0]], both]
    assert all("Größe: 5" in said(each) for each in model.requests)
    assert stored() == 3


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ([File("sheet.xlsx", b"PK\x03\x04\0\0")], "unsupported_attachment"),
        ([File("photo.png", b"\xff\xfd not an image")], "unsupported_attachment"),
        ([File("empty.txt", b"")], "unsupported_attachment"),
        ([File("a", b"a" * 600), File("b", b"b" * 600)], "limit_exceeded"),
        ([File(str(number), b"a") for number in range(11)], "limit_exceeded"),
        ([File("", b"a")], "usage"),
        (["missing.txt"], "usage"),
        ("notes.txt", "usage"),
    ],
)
@pytest.mark.store("sqlite")
def test_a_file_that_cannot_be_sent_is_refused_before_anything_starts(given, code):
    with Runtime(worker=False, max_attachment_bytes=1000) as runtime:
        with pytest.raises(UsageError) as caught:
            runtime.conversation().send(Agent("support", model=Scripted("Hi.")), "Look.", attachments=given)
        assert (caught.value.code, runtime.executions(), stored()) == (code, [], 0)


def test_a_reference_without_its_bytes_starts_nothing(runtime):
    agent = Agent("support", model=Scripted("Hi."))
    made_up = [{"id": "0" * 32, "name": "a.png", "media_type": "image/png", "size_bytes": 1}]
    with pytest.raises(UsageError, match="attachments"):
        runtime.start(agent, "Look.", attachments=made_up)
    with pytest.raises(UsageError, match="attachments"):
        runtime.options().start_from_json(agent, {"prompt": "Look.", "attachments": made_up})
    assert runtime.executions() == []


def test_a_file_that_the_provider_refuses_does_not_fail_later_turns(runtime):
    model = Strict(
        lambda request: ModelHTTPError(400, "m", "bad image") if PNG.data in dict(files(request)).values() else "Fine."
    )
    agent, conversation = Agent("support", model=model), runtime.conversation()
    assert conversation.send(agent, "Look.", attachments=[PNG]).wait(PATIENCE).reason == "model_error"
    assert conversation.send(agent, "Then this.", attachments=[PDF]).result(PATIENCE) == "Fine."
    assert files(model.requests[-1]) == [("application/pdf", PDF.data)]
    assert "You are not given 'screen.png'" in said(model.requests[-1])


def test_an_outage_does_not_take_files_from_later_turns(runtime):
    model = Queued(ModelHTTPError(503, "m", "down"), "Fine.")
    agent, conversation = Agent("support", model=model, retries=0), runtime.conversation()
    assert conversation.send(agent, "Look.", attachments=[PNG]).wait(PATIENCE).status == "failed"
    conversation.send(agent, "Again.").result(PATIENCE)
    assert files(model.requests[-1]) == [("image/png", PNG.data)]


def test_a_model_is_told_of_files_that_it_cannot_read_or_that_no_longer_fit():
    model = Scripted("Fine.", profile={"supports_document_input": False})
    agent, later = Agent("support", model=model), File("later.png", PNG.data + b"2")
    with Runtime(max_attachment_bytes=400) as runtime:
        conversation = runtime.conversation()
        conversation.send(agent, "Look.", attachments=[PNG, PDF])
        conversation.send(agent, "And this.", attachments=[later]).result(PATIENCE)
    assert [files(each) for each in model.requests] == [[("image/png", PNG.data)], [("image/png", later.data)]]
    assert all(why in said(model.requests[-1]) for why in ("cannot read its type", "taken its room"))


def test_a_turn_that_is_compacted_half_way_keeps_its_files(runtime):
    long = capability(lambda: "word " * 2000, name="long", operation="query")
    model = Queued(call("long"), "Fine.")
    agent = Agent("support", model=model, capabilities=[long], compact_at=500)
    runtime.conversation().send(agent, "Look.", attachments=[PNG]).result(PATIENCE)
    assert model.summarized and files(model.requests[-1]) == [("image/png", PNG.data)]


def test_guards_read_text_files_and_what_they_block_reaches_no_model(runtime):
    def no_passwords(message):
        return "a password" if "hunter2" in message.text else None

    model = Scripted("Fine.")
    agent, conversation = Agent("support", model=model, input_guards=[no_passwords]), runtime.conversation()
    blocked = conversation.send(agent, "Look.", attachments=[File("a.txt", b"hunter2"), PNG])
    assert blocked.wait(PATIENCE).reason == "blocked"
    conversation.send(agent, "Look.").result(PATIENCE)
    assert [bool(each.blocked) for each in conversation.messages()] == [True, False, False]
    assert (files(model.requests[0]), "hunter2" in said(model.requests[0])) == ([], False)


def test_a_key_covers_the_files_and_a_message_with_files_is_queued_rather_than_steered(runtime):
    latch = Latch()
    hold = capability(lambda: latch(), name="hold", operation="query")
    agent, conversation = (
        Agent("support", model=Scripted(call("hold"), "Ok."), capabilities=[hold]),
        runtime.conversation(),
    )
    busy = conversation.send(agent, "Wait.")
    latch.reached()
    sent = conversation.send(agent, "Look.", attachments=[PNG], key="k", when_busy="steer")
    assert sent.id != busy.id and conversation.send(agent, "Look.", attachments=[PNG], key="k").id == sent.id
    assert refusal(conversation.send, agent, "Look.", attachments=[PDF], key="k").code == "key_reused"
    assert conversation.send(agent, "Hurry.", key="s", when_busy="steer").id == busy.id
    assert refusal(conversation.send, agent, "Hurry.", attachments=[PDF], key="s").code == "key_reused"
    latch.open()
    sent.result(PATIENCE)
    assert stored() == 1


@pytest.mark.parametrize("file", [PNG, PDF, File("mail.txt", b"Refund B2 as well.")], ids=lambda file: file.name)
def test_a_file_taints_its_conversation_so_that_no_grant_covers_a_high_risk_write(runtime, shop, file):
    @capability(risk="high")
    def refund(order_id: str) -> str:
        return pay(shop.url, order_id)

    model = Strict(lambda request: "Ok." if results(request[-1:]) else call("refund", order_id=said(request[-1:])[:2]))
    agent, conversation = Agent("support", model=model, capabilities=[refund]), runtime.conversation()
    runtime.approve(only_wait(conversation.send(agent, "A1"), "approval").id, scope="conversation")
    conversation.send(agent, "A2").result(PATIENCE)
    assert conversation.thread().tainted_by is None

    wait = only_wait(conversation.send(agent, "B2", attachments=[file]), "approval")
    assert (wait.tainted_by, wait.scopes, shop.names) == ("attachments", ["call"], ["A1", "A2"])


def test_a_file_taints_with_its_message_and_a_compaction_does_not_clear_that():
    agent = Agent("support", model=Scripted("Fine."))
    with Runtime(worker=False) as runtime:
        conversation = runtime.conversation()
        sent = conversation.send(agent, attachments=[PDF])
        assert conversation.thread().tainted_by == "attachments" and PDF.name not in str(sent.events())
        runtime.work()
        conversation.compact(agent).result(PATIENCE)
        assert conversation.thread().tainted_by == "attachments"


def test_files_are_erased_and_pruned_with_their_conversation(runtime):
    agent = Agent("support", model=Scripted("Fine."))
    for name in ("erased", "pruned"):
        runtime.conversation(name).send(agent, "Look.", attachments=[PNG]).result(PATIENCE)
    [attachment] = runtime.conversation("erased").messages()[0].attachments
    assert runtime.retention.erase("erased").conversations[0].size_bytes > len(PNG.data)
    with pytest.raises(Erased):
        runtime.conversation("erased").attachment(attachment.id)
    assert (stored(), runtime.conversation("pruned").attachment(attachment.id)) == (1, PNG)
    runtime.retention.prune(0)
    assert stored() == 0
