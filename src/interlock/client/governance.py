"""`client.policy`, `client.grants` and `client.principals`."""

import os
from collections.abc import Iterable, Sequence
from datetime import timedelta

from ..core.errors import PolicyError
from ..core.identity import Permission
from ..core.paging import Listing
from ..core.records import Caller
from ..engine.wait_path import Duration, seconds
from ..governance import directory
from ..governance.access import Access
from ..governance.policy_file import Mistaken, policy_text
from ..runtime.grants import GrantView
from ..runtime.policy import PolicyReview, PolicyView, Trial
from ..runtime.principals import LINK_SECONDS, TOKEN_DAYS, NewToken, PrincipalView, TokenView
from .connection import Call, Connection, segment

_MOST_LISTED = 100_000


class RemotePolicies:
    """A `path` is of a file on this machine. Without one or a `text`, a method takes the server's policy."""

    def __init__(self, server: Connection) -> None:
        self._server = server

    def check(self, path: str | os.PathLike[str] | None = None, *, text: str | None = None) -> PolicyView:
        review = self.review(text=_text(path, text))
        if review.state == "none":
            raise PolicyError(f"{self._server.url} has no policy. Name a file.")
        if review.policy is None:
            raise Mistaken(review.error or "", review.mistakes)
        return review.policy

    def review(self, *, text: str | None = None) -> PolicyReview:
        if text is None:
            return self._server.read(PolicyReview, "/policy")
        return self._server.compute(PolicyReview, "/policy/check", text=text)

    def replace(self, text: str | None) -> PolicyReview:
        body = self._server.encode({"text": text})
        return self._server.send(PolicyReview, Call("PUT", "/policy", body=body, changes=True))

    def test(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        limit: int = 100_000,
        max_listed: int | None = None,
    ) -> Trial:
        listed = _MOST_LISTED if max_listed is None else max_listed
        return self._server.compute(Trial, "/policy/test", text=_text(path, text), limit=limit, max_listed=listed)


def _text(path: str | os.PathLike[str] | None, text: str | None) -> str | None:
    return policy_text(path) if text is None and path is not None else text


class RemoteGrants:
    def __init__(self, server: Connection) -> None:
        self._server = server

    def all(
        self, *, conversation: str | None = None, inactive: bool = False, limit: int = 1000, cursor: str | None = None
    ) -> Listing[GrantView]:
        return self._server.listing(GrantView, "/grants", limit, cursor, conversation=conversation, inactive=inactive)

    def revoke(self, grant_id: str) -> GrantView:
        return self._server.change(GrantView, f"/grants/{segment(grant_id)}/revoke")


class RemotePrincipals:
    def __init__(self, server: Connection) -> None:
        self._server = server

    def me(self) -> PrincipalView:
        return self._server.read(PrincipalView, "/me")

    def _require(self, permission: Permission, within: float | None = None) -> None:
        """For where the server would withhold, and the library refuses."""
        me = self._server.send(PrincipalView, Call("GET", "/me", within=within))
        if permission not in me.permissions:
            raise Access(Caller(me.name, "http")).lacking(permission)

    def list(self) -> Sequence[PrincipalView]:
        return self._server.listing(PrincipalView, "/principals")

    def create(
        self,
        name: str,
        *,
        allow: Iterable[Permission] = (),
        entitle: Iterable[str] = (),
        all_conversations: bool = False,
    ) -> PrincipalView:
        given = {"allow": _permissions(allow), "entitle": _entitlements(entitle)}
        return self._server.change(
            PrincipalView, "/principals", name=name, all_conversations=all_conversations, **given
        )

    def change(
        self,
        name: str,
        *,
        allow: Iterable[Permission] = (),
        disallow: Iterable[Permission] = (),
        entitle: Iterable[str] = (),
        withdraw: Iterable[str] = (),
        all_conversations: bool | None = None,
    ) -> PrincipalView:
        body = {
            "allow": _permissions(allow),
            "disallow": _permissions(disallow),
            "entitle": _entitlements(entitle),
            "withdraw": _entitlements(withdraw),
            "all_conversations": all_conversations,
        }
        call = Call("PATCH", f"/principals/{segment(name)}", body=self._server.encode(body), changes=True)
        return self._server.send(PrincipalView, call)

    def disable(self, name: str) -> PrincipalView:
        return self._server.change(PrincipalView, f"/principals/{segment(name)}/disable")

    def enable(self, name: str) -> PrincipalView:
        return self._server.change(PrincipalView, f"/principals/{segment(name)}/enable")

    def create_token(
        self, name: str, *, expires_in: Duration | None = timedelta(days=TOKEN_DAYS), label: str | None = None
    ) -> NewToken:
        return self._server.change(NewToken, "/tokens", principal=name, expires_in=seconds(expires_in), label=label)

    def create_link(self, name: str | None = None, *, expires_in: Duration = LINK_SECONDS) -> NewToken:
        return self._server.change(NewToken, "/tokens/link", principal=name, expires_in=seconds(expires_in))

    def tokens(self, name: str | None = None) -> Sequence[TokenView]:
        return self._server.listing(TokenView, "/tokens", principal=name)

    def revoke_token(self, token: str) -> TokenView:
        return self._server.change(TokenView, "/tokens/revoke", token=token)


def _permissions(given: Iterable[Permission]) -> Sequence[str]:
    return sorted(directory.checked_permissions(given))


def _entitlements(given: Iterable[str]) -> Sequence[str]:
    return sorted(directory.checked_entitlements(given))
