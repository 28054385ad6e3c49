"""Parameters that a JSON Schema describes."""

import http.server
import threading

import pytest
from support.executions import PATIENCE, only_wait, refusal

from interlock import workflow
from interlock.core.contracts import Contract
from interlock.core.errors import InvalidArguments
from interlock.core.schemas import SchemaSignature
from interlock.core.validating import schema_problem
from interlock.engine.operations import Operation

MAIL = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "from": {"$ref": "#/definitions/address"},
        "reply-to": {"$ref": "#/properties/from"},
        "self": {"type": "array", "items": [{"type": "integer"}]},
        "name": {"type": "string", "pattern": r"^\p{L}+$", "default": "nobody"},
    },
    "required": ["from"],
    "dependencies": {"self": ["reply-to"]},
    "definitions": {"address": {"type": "string", "pattern": "@"}},
}


def test_any_name_will_do_and_what_is_left_out_stays_out():
    given = {"from": "a@b", "name": "Zoë", "x-more": None}
    assert SchemaSignature("mail", MAIL).bind((), given) == given


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"form": "a@b"}, "'from' is a required property. Did you mean 'from'? It takes (from, [reply-to], "),
        ({"from": "a@b", "reply-to": "nobody"}, "reply-to: 'nobody' does not match '@'"),
        ({"from": "a@b", "reply-to": "c@d", "self": ["1"]}, "self.0: '1' is not of type 'integer'"),
    ],
)
def test_arguments_that_do_not_fit_are_named(given, told):
    with pytest.raises(InvalidArguments) as raised:
        SchemaSignature("mail", MAIL).from_plain(given)
    assert told in str(raised.value)


@pytest.mark.parametrize("broken", [{"type": "text"}, {"$ref": "#/properties/a"}, {"$ref": "#/$defs/gone"}, 5])
def test_a_malformed_schema_takes_nothing(broken):
    with pytest.raises(InvalidArguments, match="its schema"):
        SchemaSignature("odd", {"properties": {"a": broken}}).from_plain({"a": 1})


def test_a_reference_to_another_document_is_not_fetched():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        problem = schema_problem({"$ref": f"http://127.0.0.1:{server.server_port}/a.json"}, 1)
        server.shutdown()
    assert ("is not fetched" in problem, asked) == (True, [])


def test_an_approver_sees_and_edits_the_arguments_by_their_own_names(runtime):
    mail = Operation(lambda **sent: sent, Contract("mail", "capability"), SchemaSignature("mail", MAIL))
    handle = runtime.start(workflow(lambda: mail(**{"from": "a@b", "x-more": 1}), name="job"))
    wait = only_wait(handle, "approval")
    assert wait.arguments == {"from": "a@b", "x-more": 1}
    assert refusal(runtime.approve, wait.id, arguments={"reply-to": "nobody"}).code == "invalid_edit"

    runtime.approve(wait.id, arguments={"self": [1]})
    again = only_wait(handle, "approval")
    assert "'reply-to' is a dependency of 'self'" in " ".join(again.notes)
    runtime.approve(again.id, arguments={"reply-to": "c@d"})
    assert handle.result(PATIENCE) == {"from": "a@b", "x-more": 1, "reply-to": "c@d"}
