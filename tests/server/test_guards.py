"""What a server refuses before it does anything, and how it says so."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from support.server import OWNER, served
from support.waiting import until

from interlock import Runtime, workflow
from interlock.runtime import reading
from interlock.server.problems import Refusal
from interlock.server.rates import Rates
from interlock.server.schema import document


@workflow
def echo(value: Any) -> Any:
    return value


@pytest.fixture
def api(runtime):
    with served(runtime, echo=echo) as api:
        yield api


def refusal(response):
    found = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert found["status"] == response.status_code and found["detail"]
    return response.status_code, found["code"]


@pytest.mark.parametrize("path", ["/", "/api/v1/health", "/api/v1/executions"])
def test_a_foreign_host_or_origin_is_refused_even_with_a_token(api, runtime, path):
    url, port = api.base_url.join(path), api.base_url.port
    start = {"program": "echo", "arguments": {"value": 1}}
    for host in ("elsewhere.test", f"elsewhere.test:{port}", "localhost.elsewhere.test", "127.0.0.1@elsewhere.test"):
        assert refusal(api.post(url, json=start, headers={"Host": host})) == (403, "foreign_host")
    for origin in ("http://elsewhere.test", "null", "", f"http://127.0.0.1:{port + 1}", f"http://localhost:{port}"):
        for method in ("POST", "GET", "OPTIONS"):
            response = api.request(method, url, json=start, headers={"Origin": origin})
            assert refusal(response) == (403, "foreign_origin")
            assert "access-control-allow-origin" not in response.headers
    assert runtime.executions() == []


def test_its_own_pages_may_call_it_by_any_name_of_loopback_and_through_a_tunnel(api):
    for host in (f"127.0.0.1:{api.base_url.port}", "localhost:9000", "[::1]:9000"):
        assert api.get("/me", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_behind_a_proxy_it_answers_to_its_public_address(server):
    server.start(INTERLOCK_TOKEN=OWNER).kill()
    process = server.cli.start(
        "serve", "--port", str(server.port), "--url", "HTTPS://Ops.example.test:443/", INTERLOCK_TOKEN=OWNER
    )
    server.announced(process, r"https://ops\.example\.test/#sign-in=")
    for host in ("ops.example.test", f"127.0.0.1:{server.port}"):
        assert server.api.get("/me", headers={"Host": host, "Origin": "https://ops.example.test"}).status_code == 200
    plain = {"Host": "ops.example.test", "Origin": "http://ops.example.test"}
    assert refusal(server.api.get("/me", headers=plain)) == (403, "foreign_origin")


def test_no_response_may_be_framed_sniffed_or_kept(api):
    for path in ("/", "/inbox", "/api/v1/me", "/api/v1/nothing"):
        headers = api.get(api.base_url.join(path)).headers
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


@pytest.mark.parametrize("path", ["/assets/../../app.py", "/assets/%2e%2e/%2e%2e/app.py", "/assets/%00", "/assets/"])
def test_no_path_leads_out_of_the_consoles_files(api, path):
    connection = http.client.HTTPConnection("127.0.0.1", api.base_url.port)
    connection.request("GET", path)
    assert connection.getresponse().status == 404
    connection.close()


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (b"{", "truncated"),
        (b"[]", "Expected `object`"),
        (b'{"program": "echo", "argments": {}}', "argments"),
        (b'{"program": "echo", "arguments": {"value": 1}, "principal": "admin"}', "principal"),
        (b'{"program": "echo", "arguments": {"value": 1}, "entitlements": ["*"]}', "entitlements"),
        (b'{"program": 1}', "$.program"),
        (b'{"program": "echo", "arguments": {"value": NaN}}', "malformed"),
        (b'{"program": "echo", "arguments": {"value": "\\ud800 and on"}}', "surrogate"),
        (b'{"program": "echo", "arguments": {"value": "\xff"}}', "UTF-8"),
        (b'{"program": "echo", "arguments": {"valu": 1}}', "Did you mean 'value'"),
        (b'{"program": "ecko"}', "Did you mean 'echo'"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(api, runtime, body, names):
    response = api.post("/executions", content=body)
    assert refusal(response)[0] in (404, 422) and names in response.json()["detail"]
    assert runtime.executions() == []


def test_a_body_as_windows_or_plain_curl_sends_it_is_read(api):
    body = '\ufeff{"program": "echo",\r\n"arguments": {"value": "é"}}\r\n'.encode()
    started = api.post("/executions", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert api.reaches(started.json(), "completed")["result"] == "é"


def test_nesting_past_the_limit_is_refused_at_any_depth(api, runtime):
    for depth in (70, 250, *range(880, 1010, 5), 100_000):
        body = '{"program": "echo", "arguments": {"value": ' + "[" * depth + "]" * depth + "}}"
        assert refusal(api.post("/executions", content=body)) == (413, "limit_exceeded")
    assert runtime.executions() == []


def test_a_misspelt_filter_does_not_pass_for_none(api):
    response = api.get("/executions?staus=failed")
    assert refusal(response) == (422, "invalid_request") and "Did you mean 'status'" in response.json()["detail"]
    assert "`limit`" in api.get("/executions?limit=0").json()["detail"]


def test_an_unknown_route_or_method_is_a_problem_and_not_the_console(api):
    assert refusal(api.get("/nothing")) == (404, "no_route")
    assert refusal(response := api.delete("/executions")) == (405, "no_route")
    assert response.headers["allow"] == "GET, POST"


def test_a_large_body_is_refused_before_it_is_read():
    with Runtime(max_request_bytes=10_000) as runtime, served(runtime, echo=echo) as api:
        for path, size in (("/api/v1/executions", 10**12), ("/api/v1/sign-in", 5000)):
            connection = http.client.HTTPConnection("127.0.0.1", api.base_url.port, timeout=60)
            connection.request("POST", path, headers={"Content-Length": str(size), **api.headers})
            assert json.load(connection.getresponse())["code"] == "limit_exceeded"
            connection.close()
        body = json.dumps({"program": "echo", "arguments": {"value": "x" * 10_000}}).encode()
        assert refusal(api.post("/executions", content=iter([body[:6000], body[6000:]]))) == (413, "limit_exceeded")
        assert runtime.executions() == []


def test_one_caller_past_its_rate_holds_up_no_other(server):
    server.start(INTERLOCK_MAX_REQUESTS_PER_SECOND="1")
    for eager in (server.client(server.token("read")), server.client("wrong")):
        refused = next(found for _ in range(100) if (found := eager.get("/me")).status_code == 429)
        assert (refusal(refused), refused.headers["retry-after"]) == ((429, "too_many_requests"), "1")
        assert server.api.get("/me").status_code == 200
    assert eager.get("/health").status_code == 200


def test_a_rate_allows_a_burst_and_refusals_do_not_count():
    now = 0.0
    rates = Rates(4, lambda: now)

    def allowed(tries):
        for number in range(tries):
            try:
                rates.charge("someone")
            except Refusal:
                return number
        return tries

    assert [allowed(100), allowed(100), allowed(100)] == [20, 0, 0]
    now = 1.0
    assert allowed(100) == 4


def test_a_breakdown_is_a_problem_that_quotes_nothing(api, monkeypatch, caplog):
    secret = "-".join(["card", "4242"])
    monkeypatch.setattr(Runtime, "effect_view", lambda *_: {}[secret])
    response = api.get("/effects/1")
    assert refusal(response) == (500, "internal")
    assert "KeyError" in caplog.text and secret not in caplog.text + response.text


@pytest.mark.store("sqlite", "postgres")
def test_one_callers_slow_reads_hold_up_neither_the_worker_nor_another_caller(api, runtime, monkeypatch):
    runtime.principals.create("greedy", allow=["read"])
    headers = {"Authorization": f"Bearer {runtime.principals.create_token('greedy').token}"}
    admitted, released, charge = [], threading.Event(), Rates.charge
    monkeypatch.setattr(Rates, "charge", lambda *given: admitted.append(charge(*given)))
    monkeypatch.setattr(reading, "inbox_counts", lambda *_: {"done": released.wait(60)})
    with ThreadPoolExecutor(45) as pool:
        try:
            slow = [pool.submit(api.get, "/inbox/counts", headers=headers) for _ in range(45)]
            until(lambda: len(admitted) == len(slow))
            assert runtime.options(key="k").start(echo, 1).result(60) == 1
            assert api.read("/lookups/by-key", key="k")["status"] == "completed"
        finally:
            released.set()
    assert [each.result().json() for each in slow] == [{"done": True}] * 45


def test_no_request_builds_a_route(api, monkeypatch):
    """Building one swaps the process's filters of warnings, which is not safe beside other threads."""
    document.cache_clear()
    monkeypatch.setattr("fastapi._compat.v2.ModelField.__post_init__", lambda _: 1 / 0)
    assert [api.get(path).status_code for path in ("/tokens", "/openapi.json", "/nothing")] == [200, 200, 404]
