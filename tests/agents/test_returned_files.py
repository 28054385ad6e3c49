"""A file that a tool returns is shown to the model."""

from pydantic_ai.messages import BinaryContent
from support.executions import PATIENCE
from support.models import Scripted, call, results

from interlock import Agent, Attachment, File, capability, current, workflow

PNG = b"\x89PNG\r\n\x1a\n"


@capability(operation="query")
def chart(number: int) -> Attachment:
    return current().attach(File(f"{number}.png", PNG + bytes([number])))


def images(messages):
    parts = [each for result in results(messages) if isinstance(result, list) for each in result]
    return [each.data[-1] for each in parts if isinstance(each, BinaryContent)]


def test_the_model_is_shown_the_latest_three_also_in_a_later_turn(runtime):
    model = Scripted(*(call("chart", number=number) for number in range(5)), "Seen.")
    agent, talk = Agent("analyst", model=model, capabilities=[chart]), runtime.conversation()
    talk.send(agent, "Draw.").result(PATIENCE)
    talk.send(agent, "And?").result(PATIENCE)
    assert [images(model.requests[number]) for number in (1, 5, 6)] == [[0], [2, 3, 4], [2, 3, 4]]
    assert "You are not given '0.png'" in results(model.requests[-1])[0]


def test_a_result_that_only_looks_like_a_file_of_another_conversation_shows_none(runtime):
    @workflow
    def draw() -> Attachment:
        return chart(1)

    theirs = runtime.start(draw).result(PATIENCE)

    @capability(operation="query")
    def claim() -> Attachment:
        return theirs

    model = Scripted(call("claim"), "Seen.")
    runtime.start(Agent("analyst", model=model, capabilities=[claim]), "Look.").result(PATIENCE)
    assert (images(model.requests[-1]), theirs.id in results(model.requests[-1])[0]) == ([], True)
    assert runtime.retention.prune(0).executions == 2
