"""OpenID Connect's code flow with PKCE. The page keeps the state and the verifier, so the server needs no cookie."""

import base64
import hashlib
import secrets
import time
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from msgspec import Struct

from ..core.errors import BadToken, Forbidden
from ..core.text import shorten
from ..engine.supply import vault
from ..governance.federation import federation_of
from ..journal.chain import Signer
from ..notices.terms import service_address
from ..settings import Settings
from .problems import Refusal

RETURN_PATH = "/signed-in"
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_TIMEOUT_SECONDS = 10.0
_SKEW_SECONDS = 60
_DISCOVERY_SECONDS = 300.0


class Departure(Struct, frozen=True):
    url: str
    state: str
    """The provider sends it back. Refuse a return that has another."""
    verifier: str


class Person(NamedTuple):
    subject: str
    name: str
    groups: list[str]


class Provider:
    def __init__(self, settings: Settings, signer: Signer) -> None:
        self.terms = federation_of(settings.oidc)
        self._settings, self._signer = settings, signer
        self._issuer = service_address(self.terms.issuer, "oidc.issuer")
        self._discovered: tuple[float, dict[str, Any]] = (0.0, {})
        self._secret()

    def departure(self) -> Departure:
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = {
            "response_type": "code",
            "client_id": self.terms.client_id,
            "redirect_uri": self._return_address,
            "scope": " ".join(dict.fromkeys(("openid", *self.terms.scopes))),
            "state": state,
            "nonce": self._nonce(verifier),
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        address = self._endpoint("authorization_endpoint")
        return Departure(f"{address}{'&' if '?' in address else '?'}{urlencode(query)}", state, verifier)

    def arrival(self, code: str, verifier: str) -> Person:
        terms, tokens = self.terms, self._exchange(code, verifier)
        claims = self._verified(str(tokens.get("id_token")), verifier)
        if not {terms.name_claim, terms.groups_claim} <= claims.keys() and "userinfo_endpoint" in self._discovery():
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            if (more := _ask("GET", self._endpoint("userinfo_endpoint"), headers=bearer)).get("sub") == claims["sub"]:
                claims = more | claims
        if not isinstance(name := claims.get(terms.name_claim), str):
            raise Forbidden(
                f"The provider sent no `{terms.name_claim}`. Ask whoever runs this server to check oidc.scopes."
            )
        if terms.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Forbidden("The provider has not verified your address. Verify it there first.")
        listed = claims.get(terms.groups_claim)
        groups = [each for each in (listed if isinstance(listed, list) else [listed]) if isinstance(each, str)]
        return Person(self._signer.digest("subject", self._issuer, claims["sub"]), name, groups)

    def _exchange(self, code: str, verifier: str) -> dict[str, Any]:
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._return_address}
        form |= {"code_verifier": verifier}
        client_id, secret, auth = self.terms.client_id, self._secret(), None
        methods = self._discovery().get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        if secret and "client_secret_basic" in methods:
            auth = (quote(client_id, safe=""), quote(secret, safe=""))
        else:
            form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        tokens = _ask("POST", self._endpoint("token_endpoint"), data=form, auth=auth)
        if "id_token" not in tokens:
            raise BadToken(f"The provider refused the sign-in ({shorten(str(tokens.get('error')), 60)}). Try again.")
        return tokens

    def _verified(self, token: str, verifier: str) -> dict[str, Any]:
        import jwt

        published, client_id = _ask("GET", self._endpoint("jwks_uri")), self.terms.client_id
        try:
            header, keys = jwt.get_unverified_header(token), jwt.PyJWKSet.from_dict(published).keys
            fitting = [
                each for each in keys if each.public_key_use != "enc" and header.get("kid") in (None, each.key_id)
            ]
            if len(fitting) != 1:
                raise jwt.InvalidKeyError("It is signed with none of the provider's keys")
            claims = jwt.decode(
                token,
                fitting[0].key,
                _ALGORITHMS,
                {"require": ["exp", "iat", "sub", "nonce"]},
                audience=client_id,
                issuer=self._discovery()["issuer"],
                leeway=_SKEW_SECONDS,
            )
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            raise BadToken(f"The provider's token was refused: {error}. Try again.") from None
        if claims["nonce"] != self._nonce(verifier) or claims.get("azp", client_id) != client_id:
            raise BadToken("The provider's token belongs to another sign-in. Try again.")
        return claims

    def _nonce(self, verifier: str) -> str:
        """So a stolen code is of no use without its verifier, also where the provider ignores PKCE."""
        return self._signer.digest("nonce", verifier)

    def _secret(self) -> str | None:
        return self.terms.secret and vault.look_up(self.terms.secret, self._settings.secrets_dir)

    @property
    def _return_address(self) -> str:
        return f"{self._settings.public_url}{RETURN_PATH}"

    def _endpoint(self, name: str) -> str:
        service_address(address := str(self._discovery().get(name)), f"The provider's {name}")
        return address

    def _discovery(self) -> dict[str, Any]:
        if time.monotonic() >= self._discovered[0]:
            found = _ask("GET", f"{self._issuer}/.well-known/openid-configuration")
            if str(found.get("issuer")).rstrip("/") != self._issuer:
                raise Refusal(503, "provider_unavailable", "The identity provider does not call itself oidc.issuer.")
            self._discovered = (time.monotonic() + _DISCOVERY_SECONDS, found)
        return self._discovered[1]


def _ask(method: str, url: str, **request: Any) -> dict[str, Any]:
    import httpx2  # Few servers have a provider, and the others start sooner without it.

    try:
        if isinstance(found := httpx2.request(method, url, timeout=_TIMEOUT_SECONDS, **request).json(), dict):
            return found
        problem = "no JSON object"
    except (httpx2.HTTPError, ValueError) as error:
        problem = type(error).__name__
    raise Refusal(503, "provider_unavailable", f"The identity provider gave no answer ({problem}). Try again later.")
