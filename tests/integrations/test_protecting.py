"""What all adapters have from their common core: terms, revisions, and a place among the other programs."""

import pytest
from integrations.kits import ADAPTERS, Script, call, kit
from support import shop as shop_client
from support.executions import PATIENCE, only_wait, reaches
from support.models import Scripted
from support.models import call as own_call
from support.server import served

from interlock import Agent, Applied, File, Runtime, UsageError, workflow
from interlock.integrations.exchanges import Steer, with_steers
from interlock.integrations.terms import Terms

each_adapter = pytest.mark.parametrize("framework", ADAPTERS)
REFUND = call("refund", order_id="A1")


@pytest.fixture
def make(framework, shop):
    def refund(order_id: str, cents: int = 100) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, order_id)

    return lambda script=None, terms=None, **options: kit(framework).build(
        "support", script, [refund], terms or {}, **options
    )


@each_adapter
@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ({"refnud": Terms()}, {}, "has no tool 'refnud'. Did you mean 'refund'"),
        ({"refund": {"risk": "high"}}, {}, "needs Terms"),
        ({"refund": Terms(risk="severe")}, {}, "`risk` is low, medium or high"),
        ({"refund": Terms(reconciler=lambda order: None)}, {}, "reconciler of refund takes 'order'"),
        ({"refund": Terms(operation=lambda cent: "query")}, {}, "operation= of refund takes 'cent'"),
        ({}, {"max_iterations": 0}, "max_iterations must be"),
        ({}, {"retrys": 1}, "no option 'retrys'"),
    ],
)
def test_a_mistake_in_the_terms_is_refused_at_once(make, terms, options, message):
    with pytest.raises(UsageError, match=message):
        make(terms=terms, **options)


def test_a_misspelt_option_of_terms_is_refused():
    with pytest.raises(UsageError, match="Did you mean 'reconciler'"):
        Terms(reconcile=print)
    with pytest.raises(UsageError, match="no option 'secret'"):
        Terms(secret=["password"])


def test_steers_stay_in_their_order_and_place():
    steers = [Steer("x", 1), Steer("y", 1), Steer("z", 9)]
    assert "".join(with_steers("abc", steers, str)) == "axybcz"


@each_adapter
def test_a_call_is_classed_by_its_arguments_and_a_reconciler_takes_those_that_it_names(runtime, make, shop):
    async def find(cents: float):
        return Applied(f"found {cents!r}")

    terms = Terms(operation=lambda cents: "mutation" if cents else "query", reconciler=find)
    script = Script(call("refund", order_id="dry", cents=0), REFUND, "Done.")
    handle = runtime.start(make(script, {"refund": terms}), "Go")
    wait = only_wait(handle, "approval")
    shop.drop_next_reply()
    runtime.approve(wait.id)
    assert (handle.result(PATIENCE), script.told("tool")) == ("Done.", ["receipt-1", "found 100.0"])


@each_adapter
def test_it_is_a_tool_of_our_own_agent_and_a_call_of_a_workflow(runtime, make, shop):
    support = make(Script("Done."))
    lead = Agent("lead", model=Scripted(own_call("support", prompt="Go"), "It is done."), capabilities=[support])
    assert runtime.start(workflow(lambda: support("Go"), name="job")).result(PATIENCE) == "Done."
    assert runtime.conversation("c").send(lead, "Go").result(PATIENCE) == "It is done."
    assert runtime.conversation("c").messages()[2].text == "Done."


@each_adapter
def test_it_shares_a_conversation_with_our_own_agent(runtime, make):
    script, conversation = Script("First.", "", "Third."), runtime.conversation()
    support, own = make(script), Agent("own", model=Scripted("", "Second."))
    replies = [conversation.send(agent, "Go").result(PATIENCE) for agent in (support, own, support)]
    assert (replies, script.told("assistant")) == (["First.", "Second.", "Third."], ["First.", "Second."])


@each_adapter
def test_of_the_files_that_our_own_agent_was_sent_it_gets_the_text_and_hears_of_the_rest(runtime, make):
    script, conversation = Script("Seen."), runtime.conversation()
    files = [File("late.csv", b"A17,late"), File("invoice.pdf", b"%PDF-1.7")]
    conversation.send(Agent("own", model=Scripted("Noted.")), attachments=files)
    assert conversation.send(make(script), "Which are late?").result(PATIENCE) == "Seen."
    earlier, _ = script.told("user")
    assert "A17,late" in earlier and "You are not given 'invoice.pdf'" in earlier


@each_adapter
def test_what_only_our_own_agent_can_do_is_refused_by_name(runtime, make):
    support, conversation = make(Script("Hello.")), runtime.conversation()
    conversation.send(support, "Hi").result(PATIENCE)
    asked = [{"role": "assistant", "tool_calls": [{"id": "1", "name": "refund", "arguments": {"order_id": "A1"}}]}]
    for attempt, message in (
        (lambda: conversation.send(support, "See", attachments=[File("a.txt", b"a")]), "takes no attachments"),
        (lambda: conversation.call(support, "refund", {"order_id": "A1"}), "calls its tools only itself"),
        (lambda: conversation.compact(support), "compacted only by"),
        (lambda: runtime.start(support, "Go", asked), "ends in calls with no result"),
        (lambda: runtime.start(support, " "), "nothing to answer"),
    ):
        with pytest.raises(UsageError, match=message):
            attempt()
    assert len(runtime.executions()) == 1


@each_adapter
def test_a_server_offers_it_as_an_agent_to_talk_to(runtime, make):
    with served(runtime, support=make(Script(REFUND, "Refunded."))) as api:
        [offered] = api.read("/programs")["items"]
        [tool] = [each for each in api.read("/capabilities")["items"] if each["agents"] == ["support"]]
        handle = runtime.handle(api.do("/conversations/c/messages", agent="support", prompt="Go")["id"])
        api.do(f"/waits/{only_wait(handle, 'approval').id}/approve")
        assert handle.result(PATIENCE) == "Refunded."
    assert (offered["kind"], list(offered["parameters"]["properties"])) == ("agent", ["prompt"])
    assert (tool["name"], list(tool["parameters"]), tool["default_verdict"]) == ("refund", ["order_id", "cents"], "ask")


APP = """
    from integrations.kits import Script, call, kit
    from interlock.integrations.terms import Terms
    from support import shop

    def label(order_id):
        return "old " + order_id

    def refund(order_id: str) -> str:
        '''Refund an order.'''
        return shop.pay("{url}", label(order_id))

    script = Script(call("refund", order_id="A1"), "Refunded.")
    terms = dict(refund=Terms(risk="medium"))
    support = kit("{framework}").build("support", script, [refund], terms, instructions="Be kind.")
"""


@each_adapter
@pytest.mark.parametrize("terms", ['risk="high"', 'risk="medium", timeout=20'])
def test_the_latest_code_needs_a_person_only_for_terms_that_the_policy_sees(framework, deploy, shop, terms):
    source = APP.format(url=shop.url, framework=framework)
    with Runtime() as runtime:
        wait = only_wait(runtime.start(deploy(source), "Go"), "approval")
    deploy(source.replace('risk="medium"', terms))
    with Runtime(code="latest") as runtime:
        handle = runtime.handle(wait.execution_id)
        runtime.approve(wait.id)
        if "high" in terms:
            shown = reaches(handle, "paused", "code_changed").pause_detail
            assert ("high" in shown, "keep" in shown) == (True, False)
            handle.resume()
        runtime.approve(only_wait(handle, "approval").id)  # The first was for other terms.
        assert (handle.result(PATIENCE), shop.names) == ("Refunded.", ["old A1"])


@each_adapter
@pytest.mark.parametrize(
    ("old", "new", "sent"),
    [("", "", "old A1"), ('"old "', '"new "', "new A1"), ("Be kind.", "Be brief.", "old A1"), ("medium", "high", None)],
    ids=["nothing", "a helper of a tool", "the instructions", "the terms"],
)
def test_after_a_change_a_person_sees_it_before_the_agent_goes_on(framework, deploy, shop, old, new, sent):
    source = APP.format(url=shop.url, framework=framework)
    with Runtime() as runtime:
        wait = only_wait(runtime.start(deploy(source), "Go"), "approval")
    deploy(source.replace(old, new))
    with Runtime() as runtime:
        handle = runtime.handle(wait.execution_id)
        runtime.approve(wait.id)
        if old:
            shown = reaches(handle, "paused", "code_changed").pause_detail
            assert (new.strip('"') in shown, shop.names) == (True, [])
            handle.resume()
        if sent is None:  # The approval was for other terms.
            runtime.approve(only_wait(handle, "approval").id)
        assert (handle.result(PATIENCE), shop.names) == ("Refunded.", [sent or "old A1"])
