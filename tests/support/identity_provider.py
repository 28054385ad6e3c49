"""A real OpenID Connect server, from the package oidc-provider-mock, on loopback."""

import contextlib
import json
from urllib.parse import parse_qsl, urlsplit

import httpx2
from oidc_provider_mock import run_server_in_thread

GROUPS = {
    "support": {"allow": ["control", "content"], "entitle": ["shop"]},
    "finance": {"allow": ["approve"], "all_conversations": True},
    "acme-staff": {"allow": ["control", "content"], "tenant": "acme"},
}


class IdentityProvider:
    def __init__(self, port):
        self.url = f"http://localhost:{port}"

    def environment(self, **more):
        table = {"issuer": self.url, "client_id": "interlock", "secret": "OIDC_SECRET", "groups": GROUPS, **more}
        return {"INTERLOCK_OIDC": json.dumps(table), "OIDC_SECRET": "made-up client secret", "NO_PROXY": "localhost"}

    def knows(self, subject, email, groups, **claims):
        person = {"email": email, "groups": groups, **claims}
        httpx2.put(f"{self.url}/users/{subject}", json=person, trust_env=False).raise_for_status()

    def code_for(self, subject, url):
        back = httpx2.post(url, data={"sub": subject}, trust_env=False).headers["location"]
        return dict(parse_qsl(urlsplit(back).query))["code"]


@contextlib.contextmanager
def identity_provider():
    with run_server_in_thread() as server:
        yield IdentityProvider(server.server_port)
