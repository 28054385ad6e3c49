"""Signing in through the organization's OpenID Connect provider."""

import pytest
from support.identity_provider import identity_provider

from interlock import Runtime


@pytest.fixture(scope="module")
def provider():
    """Each test has subjects of its own, or describes them anew."""
    with identity_provider() as provider:
        yield provider


@pytest.fixture
def sign_in(server, provider):
    with Runtime(worker=False) as runtime:
        runtime.tenants.create("acme")
    server.start(**provider.environment())

    def sign_in(subject, verifier=None):
        departure = (stranger := server.client(None)).post("/sign-in/provider/departure").json()
        sign_in.body = {
            "code": provider.code_for(subject, departure["url"]),
            "verifier": verifier or departure["verifier"],
        }
        return stranger.post("/sign-in/provider/arrival", json=sign_in.body)

    return sign_in


def me(server, answer):
    assert answer.status_code == 200, answer.text
    return server.client(answer.json()["token"]).get("/me").json()


@pytest.mark.store("sqlite", "postgres")
def test_groups_give_the_rights_and_the_tenant_anew_at_each_sign_in(server, provider, sign_in):
    provider.knows("u1", "one@example.com", ["support", "finance", "chess"])
    first = sign_in("u1")
    seen = me(server, first)
    assert (seen["name"], seen["permissions"]) == ("one@example.com", ["read", "control", "approve", "content"])
    assert (seen["entitlements"], seen["all_conversations"], seen["owner"]) == (["shop"], True, False)
    assert first.json()["expires_at"] - first.json()["created_at"] == pytest.approx(12 * 3600)

    provider.knows("u1", "renamed@example.com", ["finance"])
    assert (
        me(server, sign_in("u1"))
        == me(server, first)
        == seen | {"permissions": ["read", "approve"], "entitlements": []}
    )
    provider.knows("u1", "one@example.com", ["acme-staff"])
    moved = sign_in("u1")
    assert (me(server, moved)["tenant"], me(server, first)["permissions"]) == ("acme", [])
    provider.knows("u1", "one@example.com", [])
    assert ("no rights here" in sign_in("u1").json()["detail"], me(server, moved)["permissions"]) == (True, [])


def test_nobody_becomes_another_principal_or_comes_in_by_another_sign_in(server, provider, sign_in):
    server.token("governance", name="robot@example.com")
    provider.knows("good", "good@example.com", ["support"])
    me(server, sign_in("good"))
    assert server.client(None).post("/sign-in/provider/arrival", json=sign_in.body).status_code == 401
    assert sign_in("good", verifier="x" * 64).status_code == 401
    for subject, email, groups, claims, said in [
        ("a", "robot@example.com", ["support"], {}, "belongs to another principal"),
        ("b", "good@example.com", ["support"], {}, "belongs to another principal"),
        ("c", "c@example.com", ["support"], {"email_verified": False}, "not verified"),
        ("d", "d@example.com", ["support", "acme-staff"], {}, "several tenants"),
    ]:
        provider.knows(subject, email, groups, **claims)
        assert ((answer := sign_in(subject)).status_code, said in answer.text) == (403, True), answer.text
    server.api.post("/principals/good@example.com/disable")
    assert "is disabled" in sign_in("good").text
    assert [each["name"] for each in server.api.get("/principals").json()["items"]] == [
        "good@example.com",
        "robot@example.com",
    ]


def test_a_provider_that_is_down_is_named_and_tokens_go_on_working(server):
    with identity_provider() as provider:
        variables = provider.environment()
    server.start(**variables)
    answer = server.client(None).post("/sign-in/provider/departure")
    assert (answer.status_code, answer.json()["code"], server.api.get("/me").status_code) == (
        503,
        "provider_unavailable",
        200,
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"issuer": "http://example.com"}, "https://"),
        ({"groups": {"staff": {"allow": ["aprove"]}}}, "aprove"),
        ({"isuer": "x"}, "isuer"),
        ({"secret": "UNSET"}, "UNSET"),
    ],
)
def test_a_mistake_in_the_settings_stops_the_server(cli, provider, change, said):
    assert said in cli.run("serve", "--port", "0", code=2, **provider.environment(**change)).stderr
