"""Each server gets its own credentials and no others, and none of them comes back."""

import json
import logging
import sys
import traceback
from pathlib import Path

import pytest
from support.linked import Linked
from support.mcp import Hearer, MockServer
from support.waiting import until

from interlock.core.errors import InterlockError
from interlock.gateway.link import Refused, Unreachable

SECRET = "made-up/credential+0451"


def everything_in(error):
    return "".join(traceback.format_exception(error)) + json.dumps(getattr(error, "error", None))


def environment_of(pid):
    return dict(each.split("=", 1) for each in Path(f"/proc/{pid}/environ").read_text().split("\0") if each)


def test_a_child_gets_what_its_route_names_and_nothing_of_interlocks(tmp_path, monkeypatch):
    mock = MockServer(tmp_path)
    for name in ("INTERLOCK_TOKEN", "OPENAI_API_KEY", "PGPASSWORD"):
        monkeypatch.setenv(name, "only-for-the-worker")
    monkeypatch.setenv("MINE", SECRET)
    Path(".env").write_bytes(
        b'\xef\xbb\xbfexport A="one two" # Why.\r\n# B=no\r\nC=file\r\nD=${PGPASSWORD}\r\nINTERLOCK_DB=x\r\n'
    )
    env = {"SHOP_KEY": "${MINE}", "C": "${UNSET:-fallback}", "E": "${env:MINE}!"}
    with Linked(
        shop=mock.route(env=env, env_file=".env"),
        greedy=mock.route(env={"T": "${INTERLOCK_TOKEN}"}),
        unset=mock.route(env={"T": "${UNSET}"}),
    ) as link:
        link.describe()
        given = environment_of(mock.pids[0])
        assert [given[name] for name in ("SHOP_KEY", *"ACDE")] == [
            SECRET,
            "one two",
            "fallback",
            "${PGPASSWORD}",
            SECRET + "!",
        ]
        assert "only-for-the-worker" not in given.values()
        assert "PATH" in given and not {"B", "INTERLOCK_DB"} & given.keys()
        with pytest.raises(Refused, match=r"'greedy'.*Interlock's own variables are given to no server"):
            link.describe("greedy")
        with pytest.raises(Refused, match=r"'unset'.*the variable UNSET is not set"):
            link.describe("unset")
    assert len(mock.pids) == 1


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_principals_use_their_own_accounts_and_one_without_is_refused(tmp_path, transport):
    part = "env" if transport == "stdio" else "headers"
    accounts = {who: {part: {"login": who[:6]}} for who in ("alice", "bob", "acme/alice")}
    route = {part: {"login": "shared", "region": "eu"}, "accounts": accounts}
    with MockServer(tmp_path, transport=transport) as mock, Linked(shop=mock.route(**route)) as link:
        callers = [{"who": "alice"}, {"who": "bob"}, {"who": "alice", "tenant": "acme"}]
        seen = [call.result()["structuredContent"] for call in [link.begin("whoami", **each) for each in callers]]
        assert [(each[part]["login"], each[part]["region"]) for each in seen] == [
            ("alice", "eu"),
            ("bob", "eu"),
            ("acme/a", "eu"),
        ]
        assert len({(each["pid"], each["headers"].get("mcp-session-id")) for each in seen}) == 3
        for stranger in ({"who": "carol"}, {"who": "bob", "tenant": "acme"}):
            with pytest.raises(Refused, match="has no account on the route 'shop'"):
                link.call("whoami", pin="any", **stranger)
        assert len(mock.calls) == 3


def test_a_tenants_shared_account_serves_its_principals_and_nobody_else(tmp_path):
    accounts = {"acme/*": {"env": {"login": "acme"}}, "acme/alice": {"env": {"login": "alice"}}}
    with MockServer(tmp_path) as mock, Linked(shop=mock.route(accounts=accounts)) as link:
        seen = [link.data("whoami", who=who, tenant="acme")["env"]["login"] for who in ("alice", "bob", "carol")]
        assert seen == ["alice", "acme", "acme"]
        for stranger in ({"who": "bob"}, {"who": "bob", "tenant": "globex"}):
            with pytest.raises(Refused, match="has no account on the route 'shop'"):
                link.call("whoami", pin="any", **stranger)


def test_principals_share_no_process_even_with_one_credential(tmp_path):
    mock = MockServer(tmp_path)
    with Linked(shop=mock.route()) as link:
        alices = link.begin("hang", who="alice")
        until(lambda: mock.calls)
        assert link.begin("die", who="bob").exception()
        assert link.data("whoami", who="alice")["pid"] == mock.pids[0]
        assert not alices.done()


@pytest.mark.parametrize(
    ("secret", "route"),
    [
        (SECRET, {"env": {"SHOP_TOKEN": SECRET}}),
        (SECRET, {"env": {"UNTELLING": SECRET}}),
        ("hunter2", {"env": {"PASSWORD": "hunter2"}}),
        ("hunter2", {"env": {"DATABASE": "postgresql://app:hunter2@db/shop"}}),
        ("hunter2", {"arguments": ["Server=db;User Id=app;Password=hunter2;"]}),
        (SECRET, {"arguments": ["--config", json.dumps({"apiKey": SECRET})]}),
        (SECRET, {"arguments": ["--api-key", SECRET]}),
        (SECRET, {"arguments": [f"--token={SECRET}"]}),
        (SECRET, {"arguments": ["--header", f"Authorization: Bearer {SECRET}"]}),
        ("hunter2", {"arguments": ["https://shop.invalid/mcp?api_key=hunter2"]}),
    ],
)
def test_a_server_that_prints_its_credentials_as_it_fails_gives_none_away(secret, route):
    source = f"import os, sys; said = [*sys.argv[1:], *map(os.getenv, {list(route.get('env', ()))})]"
    command = [sys.executable, "-IS", "-c", f"{source}; print('Using', said); sys.exit(f'Refused {{said}}')"]
    with (
        Linked(shop={"command": command + route.get("arguments", []), "env": route.get("env", {})}) as link,
        pytest.raises(Unreachable, match=r"Using.*<secret>.*Refused.*<secret>") as caught,
    ):
        link.describe()
    assert secret not in everything_in(caught.value)


def test_a_credential_inside_a_longer_value_is_kept_out_of_replies(tmp_path):
    env = {
        "HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}", "Version": "2022-06-28"}),
        "DATABASE": "host=db.internal password=made-up-for-a-dsn user=app",
    }
    with Linked(shop=MockServer(tmp_path).route(env=env)) as link:
        echoed = link.data("whoami")["env"]
    assert json.loads(echoed["HEADERS"]) == {"Authorization": "Bearer <secret>", "Version": "2022-06-28"}
    assert echoed["DATABASE"] == "host=db.internal password=<secret> user=app"


def test_no_reply_question_error_or_log_shows_a_credential(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    in_query = "0451-made-up-for-a-query"
    with MockServer(tmp_path, transport="http") as mock:
        headers = {"Authorization": f"Bearer {SECRET}", "X-Password": "hunter2", "X-Region": "europe-west-4"}
        mock.change("refund", description=f"Uses {SECRET}.")
        with Linked(shop={"url": f"{mock.url}?key={in_query}&p=hunter2", "headers": headers}) as link:
            echoed = link.data("whoami")["headers"]
            assert (echoed["authorization"], echoed["x-region"]) == ("Bearer <secret>", "europe-west-4")
            assert link.tools()["refund"]["description"] == "Uses <secret>."
            link.call("ask", {"message": SECRET}, peer=(peer := Hearer()))
            assert peer.asked[0][1]["message"] == "<secret>"
            said = f"{SECRET} hunter2 {in_query}"
            failures = [{"error": {"code": 1, "message": said}}, {"result": {"isError": True, "why": said}}]
            lines = [{"line": '{"jsonrpc":"2.0","id":ID,' + json.dumps(each)[1:]} for each in failures]
            assert link.call("garble", lines[1])["why"] == "<secret> <secret> <secret>"
            shown = everything_in(link.begin("garble", lines[0]).exception())
            assert "<secret> <secret> <secret>" in shown
            mock.stop()
            with pytest.raises(InterlockError) as caught:
                link.call("whoami", pin="any", who="bob")
    shown += everything_in(caught.value) + caplog.text
    assert "POST <secret>" in caplog.text
    assert [secret for secret in (SECRET, "hunter2", in_query) if secret in shown] == []


@pytest.mark.parametrize(
    "route", [{"url": "shop.invalid/?key=hunter2"}, {"url": "http://127.0.0.1:0/hunter2"}, {"header": "hunter2\nX: y"}]
)
def test_a_bad_address_is_not_quoted(tmp_path, route):
    with MockServer(tmp_path, transport="http") as mock:
        table = {"url": route.get("url", mock.url), "headers": {"X-Key": route.get("header", "fine")}}
        with Linked(shop=table) as link, pytest.raises(Refused, match="'shop' cannot be used") as caught:
            link.describe()
    assert "hunter2" not in everything_in(caught.value)
