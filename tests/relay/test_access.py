"""Who may use the endpoint over HTTP, and which routes."""

import json
import secrets
from urllib.parse import urlsplit

import pytest
from support.gateway import bound_to
from support.mcp import MockServer
from support.relayed import OWNER, Proxy, configure, running
from support.waiting import until


def passed_requests(era, mark, prefix="", scheme=""):
    uri, prompt = f"{scheme}mock://orders/{mark}", {"type": "ref/prompt", "name": f"{prefix}greet"}
    yield "resources/read", {"uri": uri}
    yield "prompts/get", {"name": prompt["name"], "arguments": {"who": mark}}
    yield "completion/complete", {"ref": prompt, "argument": {"name": "who", "value": mark}}
    if era == "legacy":
        yield "resources/subscribe", {"uri": uri}


def has_seen(server, mark):
    log = server.folder / "received.jsonl"
    return log.exists() and mark in log.read_text()


def refusal(response):
    return response.status, json.loads(response.read())["code"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": None}, 401),
        ({"authorization": "Bearer not-a-token"}, 401),
        ({"authorization": "Basic b3duZXI6"}, 401),
        ({"origin": "https://pages.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "pages.example"}, 403),
    ],
)
def test_every_request_needs_a_token_and_this_origin(proxy, era, headers, status):
    mark = secrets.token_hex(4)
    with proxy.client(era, "plain") as client:
        message = client.message("resources/read", uri=f"mock://{mark}")
        for body, verb in ((message, "POST"), (None, "GET"), (None, "DELETE")):
            response = client.exchange(body, verb, **headers)
            assert response.status == status
            assert response.headers["www-authenticate"] == ("Bearer" if status == 401 else None)
        assert not has_seen(proxy.servers["plain"], mark)

        assert mark in client.exchange(message, origin=f"http://{client.url.netloc}").read().decode()


def test_a_route_that_the_principal_is_not_entitled_to_gets_nothing(proxy, era):
    (name, token), mark = proxy.principal("http-legacy"), secrets.token_hex(4)
    with proxy.client(era, "plain", token) as alone, proxy.client(era, token=token) as among_others:
        assert "Be kind" not in json.dumps(alone.greeting)
        assert "plain" not in json.dumps([among_others.greeting, among_others.result("resources/list")])
        lists = [(f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")]
        for method, params in (*lists, *passed_requests(era, mark)):
            assert f"{name} is not entitled to 'route:plain'" in alone.error(method, **params)["message"]
        for method, params in passed_requests(era, mark, "plain__", "interlock://plain/"):
            assert "not entitled" in among_others.error(method, **params)["message"]
        assert "route:plain" in json.dumps(alone.request("tools/call", name="find_order", arguments={"order_id": mark}))
        if era == "modern":
            alone.watch(f"mock://{mark}")
            assert alone.told("subscriptions/acknowledged")[0]["notifications"].get("resourceSubscriptions") is None

    assert not has_seen(proxy.servers["plain"], mark)


@pytest.mark.parametrize(("held", "lacking"), [("control", "content"), ("content", "control")])
def test_an_entitlement_is_not_enough_without_the_permissions(proxy, era, held, lacking):
    mark = secrets.token_hex(4)
    with proxy.client(era, "plain", proxy.principal("plain", allow=[held])[1]) as client:
        for method, params in passed_requests(era, mark):
            assert f"`{lacking}` permission" in client.error(method, **params)["message"]

    assert not has_seen(proxy.servers["plain"], mark)


def test_a_withdrawn_entitlement_counts_at_once(proxy, era):
    (name, token), servers = proxy.principal("plain", "http-legacy"), proxy.servers
    lost, kept = (f"mock://{secrets.token_hex(4)}" for _ in range(2))
    with proxy.client(era, token=token) as client, proxy.client(era, "plain") as owner:
        client.watch(f"interlock://plain/{lost}", f"interlock://http-legacy/{kept}")
        owner.watch(lost)
        with proxy.runtime() as runtime:
            runtime.principals.change(name, withdraw=["route:plain"])

        servers["plain"].announce("notifications/resources/updated", uri=lost)
        until(lambda: owner.told("resources/updated"))
        servers["http-legacy"].announce("notifications/resources/updated", uri=kept)
        until(lambda: client.told("resources/updated"))
        assert "not entitled" in client.error("resources/read", uri=f"interlock://plain/{lost}")["message"]

    assert {each["uri"] for each in client.told("resources/updated")} == {f"interlock://http-legacy/{kept}"}


def test_a_revoked_token_ends_its_streams(proxy, era):
    _, token = proxy.principal("plain")
    with proxy.client(era, "plain", token) as client:
        client.watch()
        stream = client.streams[-1]
        assert stream.is_alive()
        with proxy.runtime() as runtime:
            runtime.principals.revoke_token(token)

        until(lambda: not stream.is_alive())
        assert client.status_of("prompts/list") == 401


def test_a_session_is_one_principals_and_one_paths(proxy):
    _, token = proxy.principal("plain")
    with proxy.client("legacy", "plain") as client:
        for other in (proxy.client("legacy", "plain", token), proxy.client("legacy", "stdio-legacy")):
            other.session = client.session
            assert refusal(other.exchange(other.message("ping"))) == (404, "not_found")
            assert refusal(other.exchange(None, "DELETE")) == (404, "not_found")
        assert client.result("ping") == {}
        assert refusal(client.exchange(client.message("ping"), mcp_session_id=None)) == (400, "invalid_request")

    until(lambda: client.status_of("ping") == 404)


def test_it_listens_on_loopback_only(proxy):
    assert bound_to(urlsplit(proxy.url).port) == ["127.0.0.1"]


def test_bad_requests_are_refused_and_the_client_goes_on(proxy, era):
    with proxy.client(era, "plain") as client:
        for body in (b"{", b"\xff\xfe", b"[]", b"3", b'{"id": 1}', b"[" * 100_000):
            assert client.exchange(body).status == 400, body[:10]
        assert client.exchange(client.message("prompts/list"), mcp_protocol_version="1999-01-01").status == 400
        assert refusal(client.exchange(b"{}", content_length=str(2**32))) == (413, "limit_exceeded")
        assert client.result("prompts/list")["prompts"]

    lost = proxy.client(era, "no-such-route")
    assert refusal(lost.exchange(lost.message("prompts/list"))) == (404, "no_route")


def test_limits_and_a_route_that_is_down(tmp_path):
    up = MockServer(tmp_path)
    with MockServer(tmp_path, transport="http") as down:
        down.stop()
        with Proxy(tmp_path, f"max_streams = 6\n{up.toml('up')}{down.toml('down')}") as proxy:
            with proxy.client("legacy") as first, proxy.client("legacy") as second:
                for client in (first, second):
                    client.watch()
                    assert [each["name"] for each in client.result("prompts/list")["prompts"]] == ["up__greet"]
                assert "'down' could not be reached" in first.error("prompts/get", name="down__greet")["message"]
                down.start()
                assert len(until(lambda: first.result("prompts/list")["prompts"][1:])) == 1
                until(lambda: second.told("prompts/list_changed"))

            _, token = proxy.principal("up")
            with proxy.client("modern", "up", token) as greedy:
                for count in (1, 2, 3):
                    greedy.begin("subscriptions/listen", notifications={"toolsListChanged": True})
                    until(lambda count=count: len(greedy.told("subscriptions/acknowledged")) == count)
                assert refusal(greedy.exchange(greedy.message("prompts/list"))) == (429, "too_many_streams")
                with proxy.client("modern", "up") as owner:
                    assert owner.result("prompts/list")["prompts"]

            until(lambda: greedy.status_of("prompts/list") == 200)
            _, token = proxy.principal("up")
            sessions = [proxy.client("legacy", "up", token).__enter__() for _ in range(4)]
            assert [each.status_of("ping") for each in sessions] == [404, 200, 200, 200]


def test_the_announcement_has_a_command_that_makes_a_token(tmp_path):
    command = [*configure(tmp_path, MockServer(tmp_path).toml()), "--port", "0"]
    with running(command, tmp_path / "log", r"`([^`]*)`", INTERLOCK_TOKEN=OWNER) as found:
        assert found[1].split() == ["interlock", "tokens", "create", "NAME"]
