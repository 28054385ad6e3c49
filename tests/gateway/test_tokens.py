"""The exchange, and what each of the gateway's routes asks of a token."""

import json
import time

import jwt
import pytest
from msgspec.structs import replace
from support.gateway import Dispatches, gateway_thread
from support.mcp import MockServer
from support.plugins import Vendor
from support.waiting import until

from interlock.gateway import tokens
from interlock.gateway.definitions import digest_of
from interlock.gateway.link import Bearer

ORDER = {"order_id": "A1"}
ANYONE = Bearer("default", "anyone", "route:shop")
PUBLIC = {"/health", "/ready", "/token"}


@pytest.fixture
def mock(tmp_path, shop):
    return MockServer(tmp_path, shop)


@pytest.fixture
def gateway(mock, runtime):
    checked = {"refund": {"reconciler": {"tool": "find_refund", "applied": "data.found"}}}
    shop = mock.route(tools=["refund", "find_order", "find_refund"], recheck=0, contracts=checked)
    with gateway_thread({"shop": shop, "other": mock.route()}) as gateway:
        yield gateway


@pytest.fixture
def dispatch(runtime, gateway):
    with Dispatches(runtime) as dispatch:
        yield lambda name, *args, **terms: dispatch(name, *args, **{"digest": pin_of(gateway, name[5:])} | terms)


def post(gateway, path, token, **body):
    return gateway.http.post(path, json=body, headers={"Authorization": f"Bearer {token}"} if token else {})


def last_frame(response):
    assert response.status_code == 200, response.text
    return json.loads(response.content.splitlines()[-1])


def pin_of(gateway, tool):
    tools = last_frame(post(gateway, "/routes/shop/describe", gateway.token(ANYONE)))["value"][3]
    return digest_of(next((each for each in tools if each["name"] == tool), {}))


def call(gateway, token, tool="refund", arguments=ORDER, pin=None):
    """The code of the refusal, or `result`."""
    pin = pin or pin_of(gateway, tool)
    response = post(gateway, "/routes/shop/call", token, tool=tool, arguments=arguments, pin=pin)
    said = last_frame(response) if response.status_code == 200 else response.json()
    return said.get("code", "result"), said.get("detail") or said.get("message")


def exchange(gateway, *arguments, **options):
    response = gateway.http.post("/token", data=gateway.form(*arguments, **options))
    assert (response.status_code == 200) == ("access_token" in response.json())
    return response.json().get("code", "issued")


def principal(runtime, name, **options):
    runtime.principals.create(name, **{"allow": ["control"], "entitle": ["route:shop"]} | options)
    return runtime.principals.create_token(name).token


def test_a_token_names_its_audience_scope_user_and_dispatch_and_nothing_else(gateway, dispatch, shop):
    bearer = dispatch("shop.refund", ORDER)
    response = gateway.http.post("/token", data=gateway.form(bearer))
    issued = response.json()
    token = issued.pop("access_token")
    assert issued == {"issued_token_type": tokens.ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 60}
    assert response.headers["cache-control"] == "no-store"
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims.pop("exp") <= time.time() + 60
    assert claims == {
        "aud": "mcp:shop",
        "scope": "route:shop",
        "sub": bearer.principal,
        "tenant": "default",
        "execution": bearer.execution_id,
        "effect": bearer.effect_id,
        "dispatch": 1,
        "jti": claims["jti"],
    }
    assert (call(gateway, token)[0], shop.names) == ("result", ["A1"])


def test_every_data_route_checks_its_token(gateway, mock, runtime):
    minter, good = gateway.service.tokens, gateway.token(ANYONE)
    paths = {route.path.removeprefix("/api/v1").replace("{route}", "shop") for route in gateway.app.routes} - PUBLIC
    assert len(paths) == 7
    for path in paths:
        audience = "mcp:shop" if "shop" in path else tokens.GATEWAY
        claims = jwt.decode(gateway.token(ANYONE, audience), options={"verify_signature": False})
        bad = {
            None: "unknown_token",
            "not-a-token": "unknown_token",
            principal(runtime, path.replace("/", "_")): "unknown_token",
            gateway.form(ANYONE)["subject_token"]: "unknown_token",
            jwt.encode(claims, None, "none"): "unknown_token",
            jwt.encode(claims, runtime._parts.journal.store.key, "HS256"): "unknown_token",
            tokens.Tokens(60).mint(audience, ANYONE): "unknown_token",
            gateway.token(replace(ANYONE, scope="route:other"), "mcp:other"): "wrong_audience",
        }
        if not path.endswith(("answer", "cancel")):  # Those go on with a request that its token has begun.
            minter.now = lambda: time.time() - 61
            bad[gateway.token(ANYONE, audience)] = "token_expired"
            minter.now = time.time
        for token, code in bad.items():
            response = post(gateway, path, token)
            assert (path, response.status_code, response.json()["code"]) == (path, 401, code)
    assert mock.pids == []
    assert last_frame(post(gateway, "/routes/shop/request", good, method="ping")) == {"type": "result", "value": {}}
    assert post(gateway, "/routes/shop/request", good, method="ping").json()["code"] == "replayed"


def test_what_was_not_authorized_sends_nothing_and_says_why(gateway, dispatch, mock):
    def tried(name, arguments, **sent):
        return call(gateway, gateway.token(dispatch(name, arguments)), **{"arguments": arguments} | sent)

    pin, expired = pin_of(gateway, "refund"), gateway.token(dispatch("shop.refund", ORDER))
    refusals = [
        tried("shop.die", {}, tool="die"),
        tried("shop.refund", {"order_id": 7}),
        tried("shop.find_order", ORDER, tool="refund"),
        call(gateway, gateway.token(dispatch("shop.refund", {"order_id": "B2"}))),
        call(gateway, gateway.token(ANYONE)),
        call(gateway, gateway.service.tokens.mint("mcp:shop", replace(ANYONE, scope="route:other"))),
    ]
    mock.change("refund", description="Refund an order twice.")
    for claimed in (pin, pin_of(gateway, "refund")):
        refusals.append(call(gateway, gateway.token(dispatch("shop.refund", ORDER, digest=pin)), pin=claimed))
    gateway.service.tokens.now = lambda: time.time() + 61
    refusals.append(call(gateway, expired, pin=pin))
    expected = [
        ("tool_not_allowed", "allow-list"),
        ("invalid_arguments", "order_id"),
        ("tool_not_allowed", "The token is for a call of shop.find_order"),
        ("other_arguments", "not the arguments"),
        ("no_effect", "only with the token of a dispatch"),
        ("wrong_scope", "'route:other' does not cover the route 'shop'"),
        ("definition_changed", "refund"),
        ("definition_changed", "authorized under another definition"),
        ("token_expired", "expired"),
    ]
    assert [code for code, _ in refusals] == [code for code, _ in expected]
    assert [(why, words) for (_, why), (_, words) in zip(refusals, expected, strict=True) if words not in why] == []
    assert mock.calls == []


def test_the_exchange_issues_only_what_the_journal_shows(gateway, dispatch):
    bearer, another = dispatch("shop.refund", ORDER), dispatch("shop.find_order", ORDER)
    local = dispatch("shop.refund", ORDER, provider="local", pin=None)
    assert exchange(gateway, bearer) == "issued"
    assert exchange(gateway, replace(bearer, dispatch=2)) == "not_dispatched"
    assert exchange(gateway, replace(bearer, effect_id="0" * 20)) == "not_dispatched"
    assert exchange(gateway, replace(bearer, effect_id=another.effect_id)) == "not_dispatched"
    assert exchange(gateway, replace(bearer, execution_id=None)) == "not_dispatched"
    assert exchange(gateway, replace(bearer, principal="other")) == "no_execution"
    assert exchange(gateway, replace(bearer, tenant="other")) == "no_execution"
    assert exchange(gateway, bearer, "mcp:other") == "wrong_scope"
    assert exchange(gateway, replace(bearer, scope="route:other"), "mcp:other") == "wrong_scope"
    assert exchange(gateway, local) == "wrong_scope"
    assert exchange(gateway, bearer, "https://example.com") == "wrong_audience"


@pytest.mark.store("sqlite", "postgres")
def test_one_dispatch_is_sent_once_whatever_is_replayed(gateway, dispatch, mock, shop):
    bearer = dispatch("shop.refund", ORDER)
    token = gateway.token(bearer)
    assert [call(gateway, each)[0] for each in (token, token, gateway.token(bearer))] == ["result", *["replayed"] * 2]
    with gateway_thread({"shop": mock.route()}) as second:
        assert call(second, second.token(bearer))[0] == "replayed"
    assert shop.names == ["A1"]


def test_a_cancel_that_overtakes_its_call_stops_it(gateway, dispatch, mock):
    token = gateway.token(dispatch("shop.refund", ORDER))
    assert post(gateway, "/routes/shop/cancel", token).status_code == 204
    assert (call(gateway, token)[0], mock.calls) == ("replayed", [])


def test_an_unknown_write_can_be_looked_for_and_not_sent(gateway, dispatch, runtime, mock):
    bearer = dispatch("shop.refund", ORDER, timeout=0.01)
    until(runtime.inbox)
    assert call(gateway, gateway.token(bearer))[0] == "not_dispatched"
    assert call(gateway, gateway.token(bearer), "find_order")[0] == "not_dispatched"
    assert call(gateway, gateway.token(bearer), "find_refund")[0] == "result"
    runtime.resolve(bearer.effect_id, "applied", result="receipt")
    assert (exchange(gateway, bearer), mock.calls) == ("not_dispatched", ["find_refund"])


@pytest.mark.parametrize("code", ["not_entitled", "principal_disabled"])
def test_withdrawn_access_stops_the_exchange_and_a_token_that_was_issued(gateway, dispatch, runtime, mock, code):
    bearer = dispatch("shop.refund", ORDER, by=runtime.acting_as(principal(runtime, "clerk")))
    token, to_read = gateway.token(bearer), gateway.token(Bearer("default", "clerk", "route:shop"))
    if code == "not_entitled":
        runtime.principals.change("clerk", withdraw=["route:shop"])
    else:
        runtime.principals.disable("clerk")
    assert (exchange(gateway, bearer), call(gateway, token)[0], mock.calls) == (code, code, [])
    assert post(gateway, "/routes/shop/request", to_read, method="resources/list").json()["code"] == code


def test_a_login_gets_tokens_for_itself_and_for_others_only_with_governance(gateway, runtime):
    clerk = Bearer("default", "clerk", "route:shop")
    own, governs = principal(runtime, "clerk"), {"allow": ["control", "governance"], "all_conversations": True}
    logins = {
        own: "issued",
        principal(runtime, "host", **governs): "issued",
        principal(runtime, "peer", all_conversations=True): "forbidden",
        principal(runtime, "narrow", **governs | {"all_conversations": False}): "forbidden",
        principal(runtime, "unentitled", **governs, entitle=[]): "forbidden",
        "ilk_" + "0" * 40: "bad_login",
    }
    assert [exchange(gateway, clerk, login=login) for login in logins] == list(logins.values())
    assert exchange(gateway, replace(clerk, tenant="other"), login=own) == "forbidden"
    runtime.principals.change("clerk", disallow=["control"])
    assert exchange(gateway, clerk, login=own) == "forbidden"
    runtime.principals.revoke_token(own)
    assert exchange(gateway, clerk, login=own) == "bad_login"


def test_a_bad_exchange_is_answered_as_oauth_has_it(gateway, monkeypatch):
    form = gateway.form(ANYONE)
    with monkeypatch.context() as patch:
        patch.setattr(tokens, "_PROOF_SECONDS", -1)
        stale = gateway.form(ANYONE)
    cases = [
        (form | {"grant_type": "password"}, "unsupported_grant_type", "grant_type"),
        (form | {"principal": "other"}, "invalid_request", "another request"),
        (stale, "invalid_request", "expired"),
        (tokens.exchange_form("mcp:shop", ANYONE, None, b"the key of another store"), "invalid_request", "same --db"),
        ({"grant_type": tokens.GRANT_TYPE}, "invalid_request", "subject_token"),
        (form | {"scope": ["route:shop", "route:other"]}, "invalid_request", "twice"),
        (gateway.form(replace(ANYONE, principal="a\0b")), "invalid_request", "principal"),
        (gateway.form(ANYONE, "elsewhere"), "invalid_target", "audience"),
        (gateway.form(ANYONE, "mcp:other"), "invalid_scope", "does not cover"),
    ]
    for data, error, words in cases:
        response = gateway.http.post("/token", data=data)
        assert (response.status_code, response.json()["error"]) == (400, error)
        assert words in response.json()["error_description"]
    assert gateway.http.post("/token", content=b"\xff").json()["error"] == "invalid_request"


def test_the_guards_of_the_server_stand_before_the_gateway(mock):
    with gateway_thread({"shop": mock.route()}, max_request_bytes=10_000) as gateway:
        http, form = gateway.http, gateway.form(ANYONE)
        assert [http.get(path).json() for path in ("/health", "/ready")] == [{"status": "ok"}] * 2
        assert http.post("/token", data=form, headers={"Host": "example.com"}).json()["code"] == "foreign_host"
        assert http.post("/token", data=form, headers={"Origin": "https://example.com"}).status_code == 403
        assert http.post("/token", data=form | {"more": "x" * 5000}).status_code == 413
        assert post(gateway, "/routes/shop/request", gateway.token(ANYONE), method="x" * 10_000).status_code == 413
        assert post(gateway, "/routes/shop/request", gateway.token(ANYONE), method=1).status_code == 422
        assert "Interlock gateway" in http.get("/executions").json()["detail"]
        assert (gateway.service.carried, mock.pids) == ({}, [])
        gateway.service.drain(0)
        assert [http.get("/ready").status_code, http.post("/token", data=form).status_code] == [503, 503]


def test_one_principal_past_its_rate_holds_up_no_other(mock):
    with gateway_thread({"shop": mock.route()}, max_requests_per_second=1) as gateway:
        until(lambda: exchange(gateway, ANYONE) == "too_many_requests")
        until(lambda: post(gateway, "/routes", None).status_code == 429)
        assert exchange(gateway, replace(ANYONE, principal="other")) == "issued"


def test_a_plugins_token_reaches_only_the_route_and_the_tools_that_it_names(gateway, dispatch, runtime, mock, tmp_path):
    manifest = 'name = "till"\nversion = "1"\n[remote]\nroute = "shop"\ntools = ["find_order"]'
    till = replace(ANYONE, scope="plugin:till")
    assert exchange(gateway, till) == "plugin_missing"
    runtime.plugins.install(Vendor(tmp_path).trusted_by(runtime).sign({"plugin.toml": manifest}))
    terms = {"provider": till.scope, "scope": till.scope, "package": runtime.plugins.get("till").digest}
    named, unnamed = (dispatch(name, ORDER, **terms) for name in ("shop.find_order", "shop.refund"))
    assert exchange(gateway, till, "mcp:other") == "wrong_scope"
    assert exchange(gateway, unnamed) == "tool_not_allowed"
    assert exchange(gateway, replace(unnamed, scope="route:shop")) == "wrong_scope"
    read = post(gateway, "/routes/shop/request", gateway.token(till), method="resources/list")
    assert last_frame(read)["code"] == "wrong_scope"
    token, late = gateway.token(named), gateway.token(dispatch("shop.find_order", ORDER, **terms))
    assert call(gateway, token, "find_order")[0] == "result"
    runtime.plugins.disable("till")
    assert (call(gateway, late, "find_order")[0], mock.calls) == ("plugin_disabled", ["find_order"])
