"""Webhooks and chat messages, sent to a real server."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookAsymmetricSigner
from support.executions import PATIENCE, only_wait
from support.receivers import WEBHOOK_SECRET, Lark, signed
from support.waiting import until

from interlock import Runtime, Secret, UsageError, triggers, workflow

HOOKS = """
    from dataclasses import dataclass
    from support import shop
    from interlock import Secret, step, workflow
    from interlock.triggers import Webhook

    @dataclass
    class Order:
        name: str

    @step
    def pay(name: str) -> str:
        return shop.pay("SHOP", name)

    @workflow
    def fulfil(order: Order) -> str:
        return pay(order.name)

    def only_paid(event):
        return {"order": Order(event["data"])} if event["type"] == "paid" else None

    Webhook("orders", fulfil, secret=Secret("HOOK"))
    Webhook("events", fulfil, secret=Secret("HOOK"), arguments=only_paid, conversation=lambda event: event["data"])
    Webhook("signed", fulfil, secret=Secret("PUBLIC"), endpoint_id="ep_1")
"""
CHATS = """
    from support.models import Strict, call, prompts, results
    from interlock import Agent, Secret, capability
    from interlock.triggers import LarkChat

    @capability
    def refund() -> str:
        return "refunded"

    def reply(messages):
        said = prompts(messages)
        if said[-1] == "fail":
            return ValueError("hidden detail")
        if said[-1] == "refund" and not results(messages):
            return call("refund")
        return "长" * 20_000 if said[-1] == "long" else f"{len(said)}: {said[-1]}"

    support = Agent("support", model=Strict(reply), capabilities=[refund], retries=0)

    keys = {each: Secret(each.upper()) for each in ("app_secret", "encrypt_key", "verification_token")}
    LarkChat("staff", support, app_id="cli_made_up", senders={"ou_known": "operator"}, api="LARK", **keys)
    LarkChat("public", support, app_id="cli_made_up", senders={"*": "visitor"}, api="LARK", **keys)
"""
OLD_SECRET = "whsec_" + base64.b64encode(b"the secret that is being replaced").decode()
SIGNER = WebhookAsymmetricSigner("whsk_" + base64.b64encode(bytes(range(32))).decode())
SECRETS = {
    "HOOK": f"{WEBHOOK_SECRET} {OLD_SECRET}",
    "PUBLIC": SIGNER.public_key(),
    **{each.upper(): getattr(Lark, each) for each in ("app_secret", "encrypt_key", "verification_token")},
}


@pytest.fixture
def lark():
    with Lark() as lark:
        yield lark


@pytest.fixture
def store(request, server, shop):
    """A test that asks for `lark` gets the chats. The others are spared the import of a model library."""
    if "lark" in request.fixturenames:
        server.cli.write("app.py", CHATS.replace('"LARK"', repr(request.getfixturevalue("lark").url)))
    else:
        server.cli.write("app.py", HOOKS.replace("SHOP", shop.url))
    server.start("app.py", **SECRETS)
    with Runtime(worker=False) as runtime:
        yield runtime


@pytest.fixture
def post(server, store):
    def post(name, **request):
        return server.client(None).post(f"/webhooks/{name}", **request)

    return post


def order(delivery_id, payload, **signing):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return {"content": body, "headers": signed(delivery_id, body, **signing)}


@pytest.mark.store("sqlite", "postgres")
def test_a_redelivery_starts_nothing_also_at_once_after_a_kill_and_after_pruning(server, store, post, shop):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: post("orders", **order("msg_1", {"name": "a"})).json(), range(6)))
    assert sorted(each["outcome"] for each in answers) == ["duplicate"] * 5 + ["started"]
    [started] = store.executions()
    store.handle(started.id).result(PATIENCE)
    assert (started.source, started.principal) == ("webhook", "webhook:orders")
    server.restart()
    assert post("orders", **order("msg_1", {"name": "changed"})).json() == {"outcome": "duplicate"}
    assert store.retention.prune(0).executions == 1
    assert post("orders", **order("msg_1", {"name": "a"})).json() == {"outcome": "duplicate"}
    assert (shop.names, store.executions()) == (["a"], [])


def test_what_is_not_signed_lately_by_the_sender_is_refused(store, post):
    good = order("msg_1", {"name": "a"})
    refused = [
        post("orders", content=good["content"]),
        post("orders", content=b'{"name": "b"}', headers=good["headers"]),
        post("orders", content=good["content"], headers=good["headers"] | {"webhook-id": "msg_2"}),
        post("orders", content=good["content"], headers=good["headers"] | {"webhook-timestamp": "nan"}),
        post("orders", **order("msg_1", {"name": "a"}, at=time.time() - 600)),
        post("orders", **order("msg_1", {"name": "a"}, at=time.time() + 600)),
        post("orders", **order("msg_1", {"name": "a"}, secret="whsec_" + "A" * 44)),
        post("signed", **good),
        post("nonesuch", **good),
    ]
    assert {(each.status_code, each.json()["code"]) for each in refused} == {(401, "bad_signature")}
    assert post("orders", **order("msg_1", b" " * 2**20 + b"{}")).status_code == 413
    assert (store.executions(), "too old" in refused[4].json()["detail"]) == ([], True)


def test_an_older_secret_a_public_key_and_a_challenge_are_answered(store, post):
    assert post("orders", **order("msg_1", {"name": "a"}, secret=OLD_SECRET)).json()["outcome"] == "started"
    request = order("msg_2", {"name": "b"}, at=(now := datetime.now(UTC)).timestamp())
    request["headers"]["webhook-signature"] = SIGNER.sign("ep_1", "msg_2", now, request["content"])
    assert post("signed", **request).json()["outcome"] == "started"
    answer = post("orders", content=b"{}", headers={"webhook-challenge": "prove it"})
    Webhook(WEBHOOK_SECRET).verify_endpoint_verification_response(
        "prove it", answer.headers["webhook-challenge-response"]
    )
    assert len(store.executions()) == 2


def test_a_function_picks_the_arguments_and_a_payload_that_does_not_fit_starts_nothing(store, post):
    assert post("events", **order("1", {"type": "viewed", "data": "a"})).json() == {"outcome": "ignored"}
    for name, payload in [
        ("events", {"data": "a"}),
        ("orders", {"nmae": "a"}),
        ("orders", b"\xff"),
        ("orders", b"[" * 9999),
    ]:
        assert post(name, **order("2", payload)).status_code == 422
    assert {each.name: each.problem for each in store.triggers.all()}["events"] == "KeyError"
    assert post("events", **order("2", {"type": "paid", "data": "a"})).json()["outcome"] == "started"
    assert [each.conversation_id for each in store.executions()] == ["a"]


def test_a_paused_webhook_has_its_sender_try_again(server, store, post):
    assert server.api.post("/triggers/orders/pause").json()["paused"] == "requested"
    answer = post("orders", **order("msg_1", {"name": "a"}))
    assert (answer.status_code, "Retry-After" in answer.headers, store.executions()) == (503, True, [])
    server.api.post("/triggers/orders/resume")
    assert post("orders", **order("msg_1", {"name": "a"})).json()["outcome"] == "started"


@pytest.mark.parametrize(("secret", "said"), [("", "HOOK"), ("short", "24 bytes")])
def test_a_server_does_not_start_without_a_good_secret(cli, secret, said):
    cli.write("app.py", HOOKS)
    assert said in cli.run("serve", "app.py", "--port", "0", code=2, **SECRETS | {"HOOK": secret}).stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"conversation": "acme::orders"}, "is a tenant's"),
        ({"conversation": 7}, "conversation"),
        ({"arguments": {"order": 1}}, "arguments is a function"),
        ({"tenant": None}, "tenant must be"),
    ],
)
def test_a_mistake_in_a_webhook_is_named_when_the_application_loads(options, said):
    with pytest.raises(UsageError, match=said):
        triggers.Webhook("orders", workflow(lambda order: None, name="take"), secret=Secret("HOOK"), **options)


@pytest.mark.store("sqlite", "postgres")
def test_a_chat_is_one_conversation_and_each_message_gets_one_reply(server, store, post, lark):
    mention = [{"key": "@_user_1", "name": "Bot"}]
    first = lark.message("om_1", {"text": '@_user_1 <at user_id="all">'}, mentions=mention)
    rich = lark.message("om_2", {"title": "标题", "content": [[{"tag": "text", "text": "你好"}]]}, kind="post")
    for event in (first, lark.message("om_1", {"text": "again"}), rich):
        assert post("staff", **lark.delivery(event)).status_code == 200
    until(lambda: len(lark.received) == 2)
    server.restart()
    assert post("staff", **lark.delivery(first)).json() == {"outcome": "duplicate"}
    post("staff", **lark.delivery(lark.message("om_3", {"image_key": "x"}, chat="oc_2", kind="image")))
    until(lambda: len(lark.received) == 3)
    assert [(each["to"], each["text"][:25]) for each in lark.received] == [
        ("om_1", '1: @Bot <at user_id="all"'),
        ("om_2", "2: 标题\n你好"),
        ("om_3", "1: [The user sent a messa"),
    ]
    assert {(each.source, each.principal) for each in store.executions()} == {("lark", "operator")}


def test_only_the_challenge_needs_no_signature_and_only_listed_people_are_heard(store, post, lark):
    challenge = {"type": "url_verification", "challenge": 'a"b', "token": lark.verification_token}
    assert post("staff", content=lark.delivery(challenge)["content"]).json() == {"challenge": 'a"b'}
    event = lark.message("om_1", {"text": "hello"})
    refused = [
        post("staff", content=lark.delivery(event)["content"]),
        post("staff", json=event),
        post("staff", content=b'{"encrypt": "AAAA"}'),
        post("staff", **lark.delivery(event, key="another key")),
        post("staff", **lark.delivery(event, at=time.time() - 86_400)),
        post("staff", **lark.delivery(event | {"header": event["header"] | {"token": "wrong"}})),
        post("staff", **lark.delivery(challenge | {"token": ""})),
    ]
    assert len({(each.status_code, each.text) for each in refused}) == 1 and refused[0].status_code == 401
    stranger = lark.message("om_2", {"text": "hello"}, sender="ou_stranger")
    assert (post("staff", **lark.delivery(stranger)).json(), store.executions()) == ({"outcome": "ignored"}, [])


def test_a_chat_hears_that_its_turn_waits_and_cannot_approve_it(store, post, lark):
    post("public", **lark.delivery(lark.message("om_1", {"text": "refund"}, sender="ou_stranger")))
    wait = only_wait(store.handle(store.executions()[0].id), "approval")
    [status] = until(lambda: lark.received)
    assert (wait.tainted, wait.started_by, status["to"]) == (True, "visitor", "om_1")
    assert "waits in the inbox" in status["text"] and "ila_" not in str(status)
    store.approve(wait.id)
    until(lambda: [each["text"] for each in lark.received[1:]] == ["1: refund"])


def test_a_reply_outlasts_rate_limits_and_a_stale_token_and_tells_no_error(store, post, lark):
    post("staff", **lark.delivery(lark.message("om_1", {"text": "long"})))
    until(lambda: lark.received)
    lark.tokens.clear()
    lark.faults.append((429, {"code": 99991400}, {"x-ogw-ratelimit-reset": 2}))
    limited = len(lark.asked_at)
    post("staff", **lark.delivery(lark.message("om_2", {"text": "fail"})))
    until(lambda: len(lark.received) == 2)
    assert lark.asked_at[limited + 1] - lark.asked_at[limited] >= 2
    assert "The whole reply is in" in lark.received[0]["text"]
    assert "is failed" in lark.received[1]["text"] and "hidden" not in lark.received[1]["text"]


def test_a_chat_says_why_its_reply_is_not_delivered(store, post, lark):
    def problems():
        return {each.name: each.reply_problem for each in store.triggers.all() if each.reply_problem}

    lark.faults += [(400, {"code": 230002}, {})] * 10
    post("staff", **lark.delivery(lark.message("om_1", {"text": "hello"})))
    assert until(problems) == {"staff": "Lark says 230002"}
    lark.faults.clear()
    until(lambda: lark.received and not problems())


def test_a_stale_token_does_not_swap_a_chats_replies(store, post, lark):
    post("staff", **lark.delivery(lark.message("om_1", {"text": "first"})))
    until(lambda: lark.received)
    lark.tokens.clear()
    lark.faults.append((429, {"code": 99991400}, {"x-ogw-ratelimit-reset": 3}))  # So that both are due together.
    for each in ("om_2", "om_3"):
        post("staff", **lark.delivery(lark.message(each, {"text": "more"})))
    until(lambda: len(lark.received) == 3)
    assert [each["to"] for each in lark.received] == ["om_1", "om_2", "om_3"]


def test_a_chat_goes_on_after_its_conversation_was_erased(store, post, lark):
    post("staff", **lark.delivery(lark.message("om_1", {"text": "private"})))
    until(lambda: lark.received)
    store.retention.erase(store.executions()[0].conversation_id)
    post("staff", **lark.delivery(lark.message("om_2", {"text": "anew"})))
    until(lambda: [each["text"] for each in lark.received[1:]] == ["1: anew"])
