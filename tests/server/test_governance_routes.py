"""The policy and grants over HTTP."""

from pathlib import Path

import pytest
from support.database import Database
from support.governed import POLICY, STRICTER, grant, run, serve
from support.server import served

from interlock.core.paging import cursor_at

both_stores = pytest.mark.store("sqlite", "postgres")


def test_the_policy_in_force_follows_its_file_and_mistakes_have_their_lines(server, shop):
    api = serve(server, shop)
    found = api.read("/policy")
    assert (found["state"], found["text"].strip(), Path(found["file"]).name) == ("valid", POLICY.strip(), "policy.toml")
    assert [rule["name"] for rule in found["policy"]["rules"]] == ["small refunds", "huge refunds"]
    from_windows = "\ufeff" + found["text"].replace("\n", "\r\n")
    assert api.do("/policy/check", text=from_windows)["policy"] == found["policy"]

    def places(review):
        assert (review["state"], review["policy"]) == ("invalid", None)
        return [(each["rule"], each["name"], each["line"]) for each in review["mistakes"]]

    wrong = POLICY.replace('"allow"', '"alow"').replace("> 100000", ">")
    assert places(api.do("/policy/check", text=wrong)) == [(1, "small refunds", 1), (2, "huge refunds", 6)]
    assert places(api.do("/policy/check", text="rule = []\nrule =\n")) == [(None, None, 2)]
    assert places(api.do("/policy/check", text="")) == [(None, None, None)]
    assert api.post("/policy/test", json={"text": wrong}).json()["code"] == "bad_policy"
    assert api.post("/policy/test", json={"path": "policy.toml"}).json()["code"] == "invalid_request"
    unguarded = api.do("/policy/check", text=POLICY.replace('capability.name == "refund" && ', "", 1))
    assert [rule["unguarded_argument"] for rule in unguarded["policy"]["rules"]] == ["cents", None]
    Path("policy.toml").write_text(wrong)
    found = api.read("/policy")
    assert (len(places(found)), found["text"]) == (2, wrong)
    Path("policy.toml").unlink()
    assert "cannot be read" in api.read("/policy")["error"]


def test_a_server_without_a_policy_says_so(server, shop):
    api = serve(server, shop, policy=None)
    assert (api.read("/policy")["state"], api.post("/policy/test").json()["code"]) == ("none", "bad_policy")


@both_stores
def test_a_dry_run_counts_every_difference_lists_the_newest_and_changes_nothing(server, shop):
    api = serve(server, shop)
    ended = run(api, "refunds", amounts=[50, 500, 600, 700])
    with Database() as database:
        before = database.execute("select count(*) from events")
        trial = api.do("/policy/test", text=STRICTER, max_listed=2)
        assert database.execute("select count(*) from events") == before
    assert [(each["execution_id"], each["arguments"]["cents"]) for each in trial["differences"]] == [
        (ended["id"], 700),
        (ended["id"], 600),
    ]
    assert trial["shifts"] == [{"name": "refund", "was": "allow", "verdict": "ask", "rule": "high_risk", "calls": 3}]
    assert (trial["calls"], trial["unlisted_differences"], trial["unmatched"]) == (4, 1, ["huge refunds", "misspelt"])
    assert [api.do("/policy/test", limit=limit)["complete"] for limit in (3, 4)] == [False, True]
    assert shop.names == [50, 500, 600, 700]
    governor = server.client(server.token("governance", all_conversations=True))
    assert (governor.read("/policy")["state"], governor.post("/policy/test").status_code) == ("valid", 403)
    outsider = server.client(server.token("governance", "content"))
    assert outsider.do("/policy/test", text=STRICTER)["calls"] == 0


@both_stores
def test_grants_come_in_pages_and_a_revoked_one_covers_nothing(server, shop):
    api = serve(server, shop)
    for conversation in "abc":
        grant(api, conversation, when="args.cents < 9000")
    first = api.read("/grants", limit=2)
    assert [each["conversation_id"] for each in first["items"]] == ["c", "b"]
    reader = server.client(server.token("read", all_conversations=True))
    revoking = f"/grants/{first['items'][1]['id']}/revoke"
    assert (reader.post(revoking).status_code, reader.read("/grants")["items"][0]["when"]) == (403, "<withheld>")
    assert server.client(server.token("approve")).post(revoking).status_code == 404
    assert api.do(revoking)["state"] == "revoked"
    rest = api.read("/grants", limit=2, cursor=first["next"])
    assert ([each["conversation_id"] for each in rest["items"]], rest["next"]) == (["a"], None)
    assert [len(api.read("/grants", inactive=inactive)["items"]) for inactive in (False, True)] == [2, 3]
    run(api, "refunds", conversation="a", amounts=[6000])
    run(api, "refunds", "waiting", conversation="b", amounts=[7000])
    assert shop.names == [5000, 5000, 5000, 6000]
    assert api.read("/grants", conversation="a\0")["items"] == []
    for cursor in ("", "!", cursor_at(1.0, "\0"), cursor_at("a", 1)):
        assert api.get("/grants", params={"cursor": cursor}).json()["code"] == "bad_cursor"


def test_tokens_are_paged_oldest_first_and_the_library_lists_them_all(runtime):
    runtime.principals.create("service")
    made = {runtime.principals.create_token("service").id for _ in range(3)}
    with served(runtime) as api:
        first = api.read("/tokens", principal="service", limit=2)
        rest = api.read("/tokens", principal="service", limit=2, cursor=first["next"])
    assert (len(first["items"]), rest["next"]) == (2, None)
    listed = runtime.principals.tokens("service")
    assert [each["id"] for each in first["items"] + rest["items"]] == [each.id for each in listed]
    assert {each.id for each in listed} == made and listed[0].created_at <= listed[-1].created_at
