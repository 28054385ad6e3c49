"""What a policy decides, and what it would have decided."""

from decimal import Decimal

import pytest
from support import shop as shop_client
from support.executions import PATIENCE, failure_of, only_wait, reaches, refusal
from support.models import Scripted, call

from interlock import Agent, Denied, Forbidden, Runtime, ask, capability, now, spawn, step, workflow

SMALL = ("small refunds", "allow", 'capability.name == "refund" && args.cents <= 2000')


def calling(operation, *arguments):
    return workflow(lambda: [operation(each) for each in arguments], name="job")


def decisions(handle):
    return [(effect.verdict, effect.rule) for effect in handle.wait(PATIENCE).effects]


@pytest.mark.store("sqlite", "postgres")
def test_the_deciding_rule_is_on_the_effect_and_in_its_events(policy, runtime, refund, shop):
    policy(SMALL, ("large", "ask", "args.cents > 2000"), ("huge", "deny", "args.cents > 9000", 'message = "Call us."'))
    handle = runtime.start(calling(refund, 2000, 2001, 9001))
    wait = only_wait(handle, "approval")
    assert (wait.rule, wait.notes, shop.names) == ("large", ["The rule 'large' asks for it."], [2000])
    runtime.approve(wait.id)
    assert str(failure_of(handle)) == "refund is refused by the rule 'huge'. It was not run. Call us."
    assert decisions(handle) == [("allow", "small refunds"), ("ask", "large"), ("deny", "huge")]
    digest = runtime.policy.check().digest
    assert [(each.type, each.data["rule"]) for each in handle.events() if each.data.get("policy") == digest] == [
        ("effect_dispatched", "small refunds"),
        ("wait_opened", "large"),
        ("effect_dispatched", "large"),
        ("effect_not_started", "huge"),
    ]
    assert shop.names == [2000, 2001]


@pytest.mark.parametrize(
    ("order", "verdict"), [("allow ask deny", "deny"), ("deny ask allow", "deny"), ("allow ask", "ask")]
)
def test_deny_beats_ask_beats_allow_in_any_order(policy, runtime, refund, order, verdict):
    policy(*[(f"it says {each}", each, "true") for each in order.split()])
    assert decisions(runtime.start(calling(refund, 1))) == [(verdict, f"it says {verdict}")]


@pytest.mark.parametrize(
    ("declare", "terms", "decision"),
    [
        (step, {}, ("allow", "default")),
        (capability, {"operation": "query"}, ("allow", "default")),
        (capability, {"operation": "query", "risk": "high"}, ("ask", "high_risk")),
        (capability, {"risk": "low", "idempotency": "natural"}, ("ask", "mutation")),
    ],
)
def test_with_no_rule_the_contract_decides(runtime, declare, terms, decision):
    assert decisions(runtime.start(calling(declare(lambda cents: None, name="act", **terms), 1))) == [decision]


def test_a_workflow_that_is_offered_as_a_tool_is_judged_as_a_capability(policy, runtime):
    policy(("no jobs", "deny", 'capability.name == "job" && args.cents > 5', 'kinds = ["capability"]'))
    job = workflow(lambda cents: cents, name="job")
    handle = runtime.start(Agent("lead", model=Scripted(call("job", cents=6), "Done."), capabilities=[job]), "Go.")
    assert (decisions(handle)[1], handle.snapshot().children) == (("deny", "no jobs"), [])


def test_a_rule_sees_who_calls_what(policy, refunding, shop):
    facts = """
        principal == "intern" && source == "library" && agent == "support" && caller == "agent" && !tainted
        && capability.target == "shop" && capability.scope == "" && capability.operation == "mutation"
        && args.order_id.lowerAscii() == "a1" && size(args) == 2
    """
    policy(("exactly this", "allow", facts))
    agent = Agent("support", model=Scripted(call("refund", cents=1), "Done."), capabilities=[refunding(target="shop")])
    with Runtime(principal="intern") as runtime:
        assert runtime.start(agent, "Go.").wait(PATIENCE).status == "completed"
        assert runtime.conversation().call(agent, "refund", {"cents": 2}).wait(PATIENCE).reason == "approval"
    assert shop.names == [1]


@pytest.mark.parametrize("decision", ["allow", "ask", "deny"])
@pytest.mark.parametrize(
    ("when", "told"),
    [
        ("args.cnets > 5", "the call has no 'cnets'"),
        ("args.order_id > 5", "wrong type for what is done with it (args.order_id is a string)"),
        ('args.cents.startsWith("1")', "wrong type for what is done with it (args.cents is a number)"),
        ("args.order_id == 17", "args.order_id is a string, and is compared with a number"),
        ("has(args.order_id) && args.order_id == 17", "is compared with a number"),
        ('"order_id" in args && args.order_id == 17', "is compared with a number"),
        ('args.cents in ["7"]', "args.cents is a number, and is compared with a string"),
        ("args.cents", "neither true nor false"),
        ("args.order_id // Text is not true.", "neither true nor false"),
        ("1 / (args.cents - 7) > 0", "by zero"),
    ],
)
def test_a_condition_that_fails_denies(policy, runtime, refund, shop, decision, when, told):
    policy(("anything", "allow", "true"), ("faulty", decision, when))
    failure = failure_of(runtime.start(calling(refund, 7)))
    assert (type(failure), shop.names) == (Denied, [])
    assert "'faulty'" in str(failure)
    assert told in str(failure)


@pytest.mark.parametrize(
    "when",
    ["args.lines.exists(line, line.sku == {})", "args.lines[0].sku == {}", "{} in args.skus", "args.pair[1] == {}"],
)
def test_a_member_of_a_list_cannot_slip_past_a_rule_by_its_type(policy, runtime, when):
    @step
    def order(lines: list[dict[str, str]], skus: list[str], pair: tuple[int, str]) -> None: ...

    job = workflow(lambda: order([{"sku": "17"}], ["17"], (1, "17")), name="job")
    for sku, decision in [("17", ("deny", "sku")), ('"17"', ("deny", "sku")), ('"18"', ("allow", "default"))]:
        policy(("sku", "deny", when.format(sku)))
        assert decisions(runtime.start(job)) == [decision]


@pytest.mark.parametrize(
    ("when", "decision", "warns"),
    [
        ('!("ticket" in args) || args.ticket == ""', ("deny", "tickets"), False),
        ('!has(args.ticket) || args.ticket == ""', ("deny", "tickets"), False),
        ("has(args.ticket.closed)", ("allow", "default"), True),
    ],
)
def test_only_a_test_for_the_argument_itself_extends_a_rule_to_steps_without_it(policy, runtime, when, decision, warns):
    policy(("tickets", "deny", when))
    assert decisions(runtime.start(calling(step(lambda cents: None, name="pay"), 1))) == [decision]
    assert bool(runtime.policy.check().warnings) == warns


def test_a_comparison_that_is_for_another_capability_denies_nothing(policy, runtime, refund, shop):
    either = 'capability.name == "ship" && args.order_id == 17 || capability.name == "refund" && args.cents < 10'
    policy(("either", "allow", either), ("one order", "ask", 'args.order_id == "B2"'))
    assert decisions(runtime.start(calling(refund, 7, 70))) == [("allow", "either"), ("ask", "high_risk")]
    assert shop.names == [7]


def test_a_decimal_is_compared_as_a_double(policy, runtime):
    @capability
    def charge(amount: Decimal) -> None: ...

    policy(("small", "allow", "double(args.amount) <= 20"))
    handle = runtime.start(workflow(lambda: [charge(Decimal(each)) for each in ("19.99", "20.01")], name="job"))
    assert decisions(handle) == [("allow", "small"), ("ask", "mutation")]


def test_a_rule_on_an_argument_spares_the_programs_other_calls(policy, runtime, shop):
    policy(("limit", "deny", "args.cents > 100"))
    url, agent = shop.url, Agent("support", model=Scripted("Hello."))
    note, pay = step(lambda: "noted", name="note"), step(lambda cents: shop_client.pay(url, cents), name="pay")
    handle = runtime.start(workflow(lambda: [now(), note(), agent("Hi."), pay(100), pay(101)], name="job"))
    assert decisions(handle) == [(None, None), *[("allow", "default")] * 3, ("deny", "limit")]
    assert shop.names == [100]
    assert "has(args.cents) &&" in runtime.policy.check().warnings[0]


def test_a_rule_that_names_a_step_fails_on_a_misspelt_argument(policy, runtime):
    policy(("limit", "deny", 'capability.name == "pay" && args.cnets > 100'))
    assert decisions(runtime.start(calling(step(lambda cents: None, name="pay"), 1))) == [("deny", "limit")]


def test_model_calls_and_children_are_judged_by_the_rules_that_list_their_kind(policy, runtime):
    model, child = Scripted("Hello."), workflow(lambda: 1, name="child")
    agent, parent = Agent("support", model=model), workflow(lambda: spawn(child).result(), name="parent")
    policy(("nothing", "deny", "true"))
    assert (runtime.start(agent, "Hi.").result(PATIENCE), runtime.start(parent).result(PATIENCE)) == ("Hello.", 1)
    policy(("nothing", "deny", "true", 'kinds = ["model", "child"]'))
    for handle in (runtime.start(agent, "Hi."), runtime.start(parent)):
        assert (decisions(handle), handle.snapshot().children) == ([("deny", "nothing")], [])
    assert len(model.requests) == 1


@pytest.mark.parametrize(("term", "kind"), [("requires_confirmation", "approval"), ("requires_human", "takeover")])
def test_no_rule_waives_a_person_whom_the_contract_requires(policy, runtime, refunding, shop, term, kind):
    policy(SMALL)
    assert (only_wait(runtime.start(calling(refunding(**{term: True}), 1)), kind).reason, shop.names) == (term, [])


def test_each_dispatch_is_decided_anew(policy, runtime):
    sent = []

    @capability(idempotency="natural")
    def put(value: int) -> None:
        sent.append(value)
        policy(("withdrawn", "deny", "true"))
        raise ConnectionRefusedError

    policy(("anything", "allow", "true"))
    handle = runtime.start(calling(put, 1))
    wait = only_wait(handle, "reconciliation")
    effect = runtime.effect_view(wait.effect_id)
    assert (sent, effect.state, effect.rule) == ([1], "unknown", "anything")
    assert "The rule 'withdrawn' refuses to send it again." in wait.notes
    assert [event.data["rule"] for event in handle.events() if "rule" in event.data] == ["anything", "withdrawn"]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("[[rule]]\nname = 1")])
def test_a_policy_that_breaks_under_a_worker_pauses_its_work_until_it_is_mended(policy, runtime, refund, shop, spoil):
    path = policy(SMALL)
    handle = runtime.start(workflow(lambda: [refund(1), ask("More?"), refund(2)], name="job"))
    question = only_wait(handle, "question")
    spoil(path)
    runtime.answer(question.id, "yes")
    assert str(path) in reaches(handle, "paused", "bad_policy").explanation
    assert shop.names == [1]
    policy(SMALL)
    handle.resume()
    handle.result(PATIENCE)
    assert shop.names == [1, 2]


# Someone else's approval.

FOUR_EYES = ("four eyes", "ask", "args.cents > 100", "self_approval = false")


@pytest.fixture
def approver():
    with Runtime(worker=False, principal="approver") as runtime:
        yield runtime


@pytest.mark.parametrize("contract", [{}, {"requires_confirmation": True}])
def test_a_rule_can_bar_whoever_started_the_run_from_approving(policy, runtime, approver, refunding, shop, contract):
    policy(("also asks", "ask", "true"), FOUR_EYES)
    handle = runtime.start(calling(refunding(**contract), 101))
    wait = only_wait(handle, "approval")
    refused = refusal(runtime.approve, wait.id)
    assert (refused.code, wait.barred, shop.names) == ("self_approval", [runtime.caller.principal], [])
    assert "'four eyes'" in str(refused)
    for offer in (wait, *runtime.inbox()):
        assert (offer.commands, offer.scopes, offer.editable) == ([f"interlock reject {wait.id}"], [], {})
    assert approver.wait_view(wait.id).commands[0] == f"interlock approve {wait.id}"
    approver.approve(wait.id)
    handle.result(PATIENCE)
    assert shop.names == [101]


@pytest.mark.parametrize("dodge", ["edit", "grant", "approval before the rule", "fork by another"])
def test_the_starter_has_no_way_round_that(policy, runtime, approver, refund, shop, dodge):
    policy(*[FOUR_EYES] * (dodge != "approval before the rule"))
    handle = runtime.start(calling(refund, *{"edit": [1], "grant": [1, 101]}.get(dodge, [101])))
    wait = only_wait(handle, "approval")
    policy(FOUR_EYES)
    if dodge == "fork by another":
        handle = runtime.handle(approver.handle(handle.id).fork().execution_id)
    else:
        runtime.approve(
            wait.id, **{"edit": {"arguments": {"cents": 101}}, "grant": {"scope": "execution"}}.get(dodge, {})
        )
    again = only_wait(handle, "approval")
    assert (again.arguments["cents"], refusal(runtime.approve, again.id).code) == (101, "self_approval")
    assert 101 not in shop.names


# Trying a policy on the past.


@pytest.mark.store("sqlite", "postgres")
def test_a_trial_lists_the_calls_that_would_be_decided_differently_and_runs_nothing(policy, runtime, refund, shop):
    read = capability(lambda: "Text.", name="read", operation="query", untrusted=True)
    policy(SMALL)
    handle = runtime.start(workflow(lambda: [refund(1), refund(1500), read(), refund(2), refund(3000)], name="job"))
    runtime.approve(only_wait(handle, "approval").id, arguments={"cents": 2500})
    handle.result(PATIENCE)
    history = handle.events()
    assert (runtime.policy.test().calls, runtime.policy.test().differences) == (5, [])

    draft = policy(
        ("some", "allow", 'capability.name == "refund" && args.cents in [1, 2, 2500]'),
        ("after reading", "deny", "tainted && (!has(args.cents) || args.cents < 5)"),
        ("misspelt", "deny", 'capability.name == "refnd"'),
    ).read_text()
    policy()
    trial = runtime.policy.test(text=draft)
    assert [(each.arguments["cents"], each.was, each.verdict, each.rule) for each in trial.differences] == [
        (2500, "ask", "allow", "some"),
        (2, "allow", "deny", "after reading"),
        (1500, "allow", "ask", "high_risk"),
    ]
    assert (trial.unmatched, trial.complete) == (["misspelt"], True)
    latest = runtime.policy.test(text=draft, limit=1)
    assert (latest.calls, latest.complete, len(latest.differences)) == (1, False, 1)
    assert (handle.events(), shop.names) == (history, [1, 1500, 2, 2500])


def test_a_trial_goes_through_every_execution(policy, runtime):
    job = calling(step(lambda number: None, name="note", operation="query"), 1)
    for handle in [runtime.start(job) for _ in range(101)]:
        handle.result(PATIENCE)
    trial = runtime.policy.test(policy(("nothing", "deny", "true")))
    assert len({each.effect_id for each in trial.differences}) == trial.calls == 101


def test_a_trial_needs_governance_and_content_and_sees_only_the_callers_conversations(policy, runtime, refund):
    only_wait(runtime.start(calling(refund, 1)), "approval")

    def acting(name, *allow):
        runtime.principals.create(name, allow=["read", *allow])
        return runtime.acting_as(runtime.principals.create_token(name).token).policy

    for forbidden in (acting("reader", "content").check, acting("officer", "governance").test):
        with pytest.raises(Forbidden):
            forbidden()
    assert (acting("auditor", "governance", "content").test().calls, runtime.policy.test().calls) == (0, 1)
