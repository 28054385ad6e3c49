"""The token endpoint, after RFC 8693: a host's login for a token that is good for one request."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta

from ...core.errors import BadToken, Forbidden
from ...core.identity import Principal
from ...core.records import DEFAULT_TENANT
from ...core.text import shorten
from ...gateway import tokens
from ...gateway.link import Bearer, Refused
from ...governance.access import Access
from ...governance.entitlements import covers
from ...governance.signing_in import sign_in_guest
from ...journal.reader import Reader
from ...runtime.parts import Parts
from .admission import admit

SOURCE = "gateway"

_OAUTH_ERRORS = {
    "unsupported_grant_type": "unsupported_grant_type",
    "wrong_audience": "invalid_target",
    "wrong_scope": "invalid_scope",
    "not_entitled": "invalid_scope",
}
"""Any other refusal is an `invalid_request`."""

_Text = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]


class Form(msgspec.Struct, frozen=True):
    """The last five are Interlock's own parameters. Any unknown one is ignored, as OAuth has it."""

    subject_token: str
    subject_token_type: str
    audience: _Text
    scope: _Text
    principal: _Text
    tenant: _Text = DEFAULT_TENANT
    execution: _Text = ""
    effect: _Text = ""
    dispatch: Annotated[int, Meta(ge=0, lt=2**31)] = 0

    @property
    def bearer(self) -> Bearer:
        what = (self.execution or None, self.effect or None, self.dispatch)
        return Bearer(self.tenant, self.principal, self.scope, *what)


def log_in(parts: Parts, body: bytes) -> tuple[Form, Access]:
    fields = _fields(body)
    if fields.get("grant_type") != tokens.GRANT_TYPE:
        raise Refused(f"grant_type must be {tokens.GRANT_TYPE}.", "unsupported_grant_type")
    try:
        form = msgspec.convert(fields, Form, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"The form does not fit: {shorten(str(error), 200)}.", "invalid_request") from None
    if form.subject_token_type == tokens.JWT:
        tokens.check_proof(fields, parts.journal.store.key)
        return form, parts.access
    if form.subject_token_type != tokens.ACCESS_TOKEN:
        raise Refused(f"For an Interlock token, subject_token_type is {tokens.ACCESS_TOKEN}.", "invalid_request")
    try:
        return form, sign_in_guest(parts.journal, parts.settings, parts.access, form.subject_token, SOURCE)
    except BadToken as error:
        raise Refused(f"The login (gateway_token) is not good. {error}", "bad_login") from None


def check(form: Form, host: Access, reader: Reader) -> None:
    """Raises unless this host may have this token now."""
    if form.audience != tokens.GATEWAY and not form.audience.startswith(tokens.ROUTE):
        raise Refused(f"The audience is {tokens.ROUTE}ROUTE or, to list routes, {tokens.GATEWAY}.", "wrong_audience")
    route = None if form.audience == tokens.GATEWAY else form.audience.removeprefix(tokens.ROUTE)
    if not host.is_owner:
        try:
            _check_host(reader, host, form.bearer, route)
        except (BadToken, Forbidden) as error:
            raise Refused(f"The login (gateway_token) does not allow that. {error}", "forbidden") from None
    admit(reader, form.bearer, route)


def _check_host(reader: Reader, host: Access, bearer: Bearer, route: str | None) -> None:
    """Acting for another takes what making that other's token takes."""
    name, tenant = host.caller.principal, host.caller.tenant
    host.require(reader, "control")
    if bearer.tenant != tenant:
        raise Forbidden(f"{name} belongs to another tenant.")
    if bearer.principal == name:
        return
    host.require(reader, "governance")
    if not host.sees_everything(reader):
        raise Forbidden(f"To act for others, {name} needs access to all conversations.")
    if route is not None and not covers(reader.get(Principal, tenant, name).entitlements.split(), bearer.scope):
        raise Forbidden(f"{name} is not entitled to {shorten(bearer.scope, 100)!r}, and so cannot hand it on.")


def _fields(body: bytes) -> Mapping[str, str]:
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True, errors="strict")
    except ValueError:
        raise Refused("The body must be a form (application/x-www-form-urlencoded).", "invalid_request") from None
    if len(fields := dict(pairs)) < len(pairs):
        raise Refused("A parameter is given twice. A token has one audience and one scope.", "invalid_request")
    return fields


def issued(token: str, seconds: float) -> dict[str, Any]:
    return {
        "access_token": token,
        "issued_token_type": tokens.ACCESS_TOKEN,
        "token_type": "Bearer",
        "expires_in": int(seconds),
    }


def refused(error: Refused) -> dict[str, str]:
    return {
        "error": _OAUTH_ERRORS.get(error.code, "invalid_request"),
        "error_description": str(error),
        "code": error.code,
    }
