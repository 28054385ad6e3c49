"""Every route of the schema: with no credential, with too few rights, and with another principal's ids."""

import json
import re
from urllib.parse import quote

import pytest
from support.database import Database
from support.server import OWNER

from interlock import Runtime
from interlock.core.identity import PERMISSIONS
from interlock.core.paging import cursor_at
from interlock.server.schema import document

pytestmark = pytest.mark.store("sqlite", "postgres")

OPERATIONS = {
    operation["operationId"]: (method, path.removeprefix("/api/v1"), operation)
    for path, operations in document()["paths"].items()
    for method, operation in operations.items()
}
ROUTES = {name: (method, path) for name, (method, path, _) in OPERATIONS.items()}
OPEN = {"get_health", "get_readiness", "get_provider"}
THROUGH_PROVIDER = {"leave_for_provider", "return_from_provider"}
PUBLIC = {"sign_in", "deliver", *OPEN, *THROUGH_PROVIDER}
NEEDS = {
    "": "get_schema sign_out get_me list_tokens revoke_token get_audit_key",
    "read": """
        list_executions get_execution list_events list_effects get_timeline list_relatives list_writes_at_risk
        get_effect get_receipt count_inbox get_wait list_activity count_activity list_inbox list_family get_latest_try
        find_by_key find_latest_chat get_conversation list_messages list_unfinished list_branches stream_events
        stream_changes list_capabilities list_grants list_publishers list_plugins get_plugin get_plugin_page
        list_routes get_route list_processes get_process list_triggers
    """,
    "content": """
        get_attachment read_output list_browsers get_browser watch_browser hand_back list_recordings download_recording
    """,
    "content control": "close_browser start_recording stop_recording",
    "content control | content approve": "take_control send_input go_to_address choose_tab answer_dialog",
    "control": """
        list_programs start_execution pause continue step cancel steer signal choose_code set_budget retry fork
        send_message call_tool compact call_plugin press_button stop_process move
    """,
    "approve": "approve reject answer resolve",
    "approve | governance": "revoke_grant",
    "diagnostics": """
        explain list_failures get_failure list_rulings verify_store verify_store_against export_audit
    """,
    "aggregates": "get_usage summarize_failures get_failure_trend",
    "governance": """
        get_policy check_policy distrust_publisher install_plugin remove_plugin enable_plugin
        disable_plugin classify_failure accept_failure withdraw_ruling erase prune list_principals create_principal
        change_principal disable_principal enable_principal create_token create_link check_routes accept_change
        run_trigger pause_trigger resume_trigger remove_trigger list_channels remove_channel replace_policy
    """,
    "read governance": "share unshare",
    "content governance": "test_policy",
    "owner": """
        download_backup pause_restored trust_publisher list_tenants create_tenant change_tenant disable_tenant
        enable_tenant
    """,
}
"""A route needs all the permissions of one of the alternatives."""
GIVE_CONTENT = ("get_attachment", "read_output", "download_recording")
NEEDED_BY = {name: needs for needs, names in NEEDS.items() for name in names.split()}


def sent(name, stocked):
    """A request that is well formed, so that only rights can be why it is refused."""
    ids, helper = stocked.ids, {"agent": "helper"}
    conversation = ids["conversation_id"]
    if name in ("install_plugin", "verify_store_against"):
        return {"content": stocked.archive}
    query = {"find_by_key": {"key": "question"}, "find_latest_chat": helper}
    body = {
        "sign_in": {"code": "guessed"},
        "start_execution": {"program": "job", "arguments": {"stop": "failed"}, "conversation": conversation},
        "return_from_provider": {"code": "guessed", "verifier": "guessed"},
        "replace_policy": {"text": "rule = []"},
        "create_tenant": {"name": "another"},
        "steer": {"text": "Hurry."},
        "signal": {"name": "go"},
        "choose_code": {"mode": "latest"},
        "set_budget": {"limits": {"effects": 9}},
        "answer": {"value": "yes"},
        "resolve": {"verdict": "abandon"},
        "send_message": {"prompt": "Hello.", **helper},
        "call_tool": {"tool": "refund", "arguments": {"order": "A"}, **helper},
        "compact": helper,
        "send_input": {"events": [{"type": "key", "key": "a"}]},
        "go_to_address": {"url": "about:blank"},
        "choose_tab": {"tab": "t1"},
        "answer_dialog": {"accept": True},
        "check_policy": {"text": ""},
        "test_policy": {"text": ""},
        "trust_publisher": {"name": "another", "public_key": f"ed25519:{'0' * 64}"},
        "call_plugin": {"arguments": {"name": "a"}, "conversation": conversation},
        "press_button": {"values": {"name": "a"}, "conversation": conversation},
        "accept_change": {"digest": "0" * 64},
        "classify_failure": {"origin": "tool"},
        "accept_failure": {"note": "Known."},
        "erase": {"conversations": [conversation], "preview": False},
        "prune": {"older_than": 0, "preview": False},
        "create_principal": {"name": "another"},
        "create_token": {"principal": "colleague"},
        "create_link": {"principal": "colleague"},
        "revoke_token": {"token": stocked.runtime.principals.tokens()[0].id},
    }
    return {"params": query.get(name), "json": body.get(name)}


@pytest.fixture
def ask(stocked):
    def ask(name, token, where="path", /, **changed):
        """The status, and the body or, of a stream, its beginning."""
        method, path = ROUTES[name]
        parts = {"path": stocked.ids | stocked.names, **sent(name, stocked)}
        parts[where] = (parts.get(where) or {}) | changed
        path = path.format(**{key: quote(str(value), safe="") for key, value in parts.pop("path").items()})
        request = stocked.api.build_request(method, path, **parts)
        del request.headers["Authorization"]
        request.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        response = stocked.api.send(request, stream=True)
        endless = response.headers.get("content-type", "").startswith("text/event-stream")
        body = next(response.iter_bytes()) if endless else response.read()
        response.close()
        return response.status_code, body.decode(errors="replace")

    return ask


def token_of(runtime, permissions, **options):
    name = f"holder-{len(runtime.principals.list())}"
    return runtime.principals.create_token(runtime.principals.create(name, allow=permissions, **options).name).token


def writes(database):
    counts = ", ".join(f"(select count(*) from {table})" for table in ("commands", "executions", "governance_log"))
    return database.execute(f"select {counts}")


@pytest.mark.store("sqlite")
def test_no_route_is_left_out():
    assert ROUTES.keys() == NEEDED_BY.keys() | PUBLIC


def test_without_a_good_token_only_health_and_signing_in_answer(stocked, ask):
    principals = stocked.runtime.principals
    revoked, disabled = (token_of(stocked.runtime, PERMISSIONS, all_conversations=True) for _ in range(2))
    principals.revoke_token(revoked)
    principals.disable(principals.tokens()[-1].principal)
    with Database() as database:
        tokens = (None, "wrong", revoked, disabled, principals.create_link().token)
        before = writes(database)
        for token in tokens:
            answers = {name: status for name in ROUTES if (status := ask(name, token)[0]) != 401}
            assert answers == dict.fromkeys(OPEN, 200) | dict.fromkeys(THROUGH_PROVIDER, 404)
        assert writes(database) == before


def test_with_too_few_rights_each_route_refuses_and_changes_nothing(stocked, ask):
    runtime = stocked.runtime
    sets = [(), PERMISSIONS, *([each] for each in PERMISSIONS), *(set(PERMISSIONS) - {each} for each in PERMISSIONS)]
    tokens = [token_of(runtime, each, all_conversations=True, entitle=["*"]) for each in sets]
    with Database() as database:
        before = writes(database)
        for token in tokens:
            held = set(runtime.acting_as(token).principals.me().permissions)
            lacking = [name for name, needs in NEEDED_BY.items() if not meets(held, needs)]
            answers = {name: ask(name, token) for name in lacking}
            assert {name: found for name, found in answers.items() if found[0] != 403} == {}, held
            assert stocked.mark not in repr(answers)
        assert writes(database) == before


def meets(held, needs):
    return any(set(way.split()) <= held for way in needs.split("|"))


def test_with_just_its_rights_each_read_answers_and_content_needs_its_own(stocked, ask):
    for needs, names in NEEDS.items():
        if needs == "owner":
            token = stocked.api.headers["Authorization"].removeprefix("Bearer ")
        else:
            token = token_of(stocked.runtime, needs.partition("|")[0].split(), all_conversations=True)
        for name in (name for name in names.split() if ROUTES[name][0] == "get"):
            status, body = ask(name, token)
            assert status == 200, (name, body)
            assert (stocked.mark in body) == (name in GIVE_CONTENT), (name, body)


def test_another_principals_ids_lead_nowhere_and_no_list_shows_them(stocked, ask):
    outsider = token_of(stocked.runtime, PERMISSIONS, entitle=["*"])
    private = [stocked.mark, *stocked.ids.values(), *(each.id for each in stocked.jobs.values())]
    with Database() as database:
        before = writes(database)
        for name, (method, path) in ROUTES.items():
            asked = path.format(**stocked.ids, **stocked.names) + repr(sent(name, stocked))
            names_one = name == "find_by_key" or any(each in asked for each in private)
            if names_one or method == "get" or name in ("test_policy", "verify_store", "prune"):
                status, body = ask(name, outsider)
                assert [each for each in private if each in body and each not in asked] == [], name
                as_if_not_begun = body == '{"items":[],"next":null}' or "has no messages" in body
                assert not names_one or status in (403, 404, 409) or as_if_not_begun, (name, body)
        assert writes(database) == before


def test_another_tenant_learns_nothing_by_any_route_not_even_that_an_id_exists(stocked, ask):
    """Each route answers the real ids as it answers made-up ones, and writes nothing to the first tenant."""
    runtime, tokens = stocked.runtime, []
    for tenant in ("first", "other"):  # One for each walk, since a walk leaves its own records.
        runtime.tenants.create(tenant)
        with Runtime(worker=False, tenant=tenant) as inside:
            tokens.append(token_of(inside, PERMISSIONS, all_conversations=True, entitle=["*"]))
    real = stocked.ids | stocked.names
    made_up = {key: value[::-1] for key, value in real.items()}
    private = [stocked.mark, *stocked.ids.values(), *(each.id for each in stocked.jobs.values()), "colleague", "till"]
    with Database() as database:
        own = "select count(*) from commands where tenant = 'default' union all " + " union all ".join(
            f"select count(*) from {table} where tenant = 'default'" for table in ("executions", "governance_log")
        )
        before = database.execute(own)
        for name, (_, path) in ROUTES.items():
            status, body = ask(name, tokens[0])
            asked = path.format(**real) + repr(sent(name, stocked))
            # That word holds a name, and a message to an unknown id begins a conversation of the tenant's own.
            shown = re.sub("still|first::private-talk", "", body, flags=re.IGNORECASE)
            assert [each for each in private if each in shown and each not in asked] == [], (name, body)
            if "{" in path:
                twin_status, twin = ask(name, tokens[1], **made_up)
                assert (status, outline(body)) == (twin_status, outline(twin)), name
            elif name == "start_execution":
                assert status == ask(name, tokens[1], "json", conversation=made_up["conversation_id"])[0]
        assert database.execute(own) == before


def outline(body):
    """Of a refusal, its code and its words without what they quote. Of anything else, nothing."""
    found = json.loads(body) if body.startswith("{") else {}
    return found.get("code"), re.sub(r"'[^']*'|\b[0-9a-f]{20}\b", "", found.get("detail", "")).split()[:3]


TEXTS = ["a\0b", "", " ", "%_\\'\"", "\U0001f600\u202e" * 1000]
NUMBERS = [-1, 0, 2**31, 10**30, 1e308]
CURSORS = [
    cursor_at(*key) for each in (10**30, -1e308, "\0") for key in ([each], [each, "\0"], [1.5, each], [each] * 3)
]
ENDING_THINGS = (
    "cancel",
    "reject",
    "disable_plugin",
    "remove_plugin",
    "disable_principal",
    "remove_trigger",
    "erase",
    "prune",
)


def awkward_values(name, schema):
    kinds = repr(schema)
    return [
        *(CURSORS if name == "cursor" else []),
        *(TEXTS if "string" in kinds or "type" not in kinds else []),
        *(NUMBERS if "integer" in kinds or "number" in kinds or "type" not in kinds else []),
        *([[each] for each in TEXTS] if "array" in kinds else []),
        *([{"\0": "\0"}, {"effects": 1e308}, {"order": "\0"}] if "object" in kinds else []),
    ]


@pytest.mark.timeout(900)
def test_no_awkward_value_in_any_parameter_or_field_breaks_the_server(ask):
    broken, schemas = [], document()["components"]["schemas"]
    for name in sorted(ROUTES, key=lambda name: (ROUTES[name][0] != "get", name in ENDING_THINGS)):
        operation = OPERATIONS[name][2]
        places = {"path": "path", "query": "params"}
        fields = [(places.get(each["in"]), each["name"], each["schema"]) for each in operation.get("parameters", ())]
        if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            properties = schemas[body["schema"]["$ref"].rpartition("/")[2]]["properties"]
            fields += [("json", field, schema) for field, schema in properties.items()]
        for where, field, schema in fields:
            for value in awkward_values(field, schema) if where else ():
                if ask(name, OWNER, where, **{field: value})[0] >= 500:
                    broken.append(f"{name} {field}={value!r:.60}")
    assert broken == []
