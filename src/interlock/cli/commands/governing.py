"""Commands about the policy and about grants."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Argument, Option

from ...core.text import shorten
from ...governance.policy_file import policy_text
from ...settings import load_settings
from .. import views
from ..invocation import Invocation
from ..screen import Part, table, text
from ..times import local_minute
from .options import Group, Limit

if TYPE_CHECKING:
    from ...runtime.grants import GrantView
    from ...runtime.policy import PolicyView, Trial

File = Annotated[str | None, Argument(metavar="[FILE]", help="Default: the `policy` setting, or the server's.")]

_STYLES = {"allow": "green", "ask": "yellow", "takeover": "yellow", "deny": "red"}


def check(cli: Invocation, file: File = None) -> None:
    """Read a policy, and name its mistakes or list its rules."""
    from ...runtime.policy import chosen, view_of

    if file is None and (cli.server or load_settings().tenant):
        with cli.runtime() as runtime:
            policy = runtime.policy.check()
    else:
        policy = view_of(chosen(file, None, load_settings().policy))

    def lines() -> Iterator[Text]:
        yield from table(
            [[_verdict(rule.decision), rule.name, (" ".join(rule.when.split()), "dim")] for rule in policy.rules]
        )
        yield from _warnings(policy)
        yield text(f"The policy is valid. Rules: {len(policy.rules)}. ", (f"Digest: {policy.digest}.", "dim"))

    cli.report(policy, lines)


def set_own(
    cli: Invocation, file: Annotated[str, Argument(metavar="FILE", help="With `rule = []` in it, there are none.")]
) -> None:
    """Replace a tenant's own rules, which ask and deny on top of the organization's."""
    with cli.runtime() as runtime:
        review = runtime.policy.replace(policy_text(file))
    cli.report(review, lambda: [text(f"It is in force. Rules: {len(review.policy.rules) if review.policy else 0}.")])


def test(
    cli: Invocation,
    file: File = None,
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="Try it on the latest N calls.")] = 100_000,
) -> None:
    """Show which past calls a policy would decide differently. Nothing is run."""
    with cli.runtime() as runtime:
        trial = runtime.policy.test(file, limit=limit)
    cli.report(trial, lambda: _trial_lines(trial))


def _trial_lines(trial: "Trial") -> Iterator[Text]:
    rows: list[list[Part]] = [
        [
            each.effect_id,
            views.call(each.name, each.arguments),
            text(_verdict(each.was), f" ({each.was_rule})"),
            text(_verdict(each.verdict), f" ({each.rule})", (shorten(" ".join(["", *each.messages]), 200), "dim")),
        ]
        for each in trial.differences
    ]
    yield from table(rows, ["EFFECT", "CALL", "WAS", "WOULD BE"]) if rows else ()
    yield from _warnings(trial.policy)
    if trial.unmatched and trial.calls:
        yield text((f"No call matches {', '.join(map(repr, trial.unmatched))}. Check the names in there.", "yellow"))
    yield text(
        f"Calls tried: {trial.calls}. Decided differently: {len(rows) + trial.unlisted_differences}.",
        f" Left out, since their content is erased: {trial.erased}." * bool(trial.erased),
        " There are older ones, which a higher --limit takes in." * (not trial.complete),
    )


def _warnings(policy: "PolicyView") -> Iterator[Text]:
    return (text((warning, "yellow")) for warning in policy.warnings)


def _verdict(verdict: str) -> Part:
    return verdict, _STYLES[verdict]


def list_grants(
    cli: Invocation,
    conversation: Annotated[str | None, Option(metavar="C", help="Only this conversation's.")] = None,
    inactive: Annotated[bool, Option("--all", help="Also those that are revoked, expired or ended.")] = False,
    limit: Limit = 1000,
) -> None:
    """List the approvals that cover later calls too."""
    found = cli.listed(lambda runtime: runtime.grants.all(conversation=conversation, inactive=inactive, limit=limit))
    making = cli.advice.command("approve", "WAIT", "--scope", "conversation")
    cli.report(found, lambda: grant_table(found) if found else [text(f"There are no grants. `{making}` makes one.")])


def revoke(
    cli: Invocation, grant: Annotated[str, Argument(metavar="GRANT", help="As `interlock grants` lists it.")]
) -> None:
    """End a grant at once."""
    with cli.runtime() as runtime:
        revoked = runtime.grants.revoke(grant)
    cli.report(revoked, lambda: grant_table([revoked]))


def grant_table(found: "Sequence[GrantView]") -> list[Text]:
    rows: list[list[Part]] = [
        [
            each.id,
            (each.name, "bold"),
            (each.state, "green" if each.state == "active" else "dim"),
            f"{each.scope} {each.conversation_id if each.scope == 'conversation' else each.execution_id}",
            each.granted_by,
            local_minute(each.expires_at) if each.expires_at else ("never", "dim"),
            each.when or ("always", "dim"),
        ]
        for each in found
    ]
    return table(rows, ["ID", "CALL", "STATE", "SCOPE", "BY", "EXPIRES", "WHEN"])


POLICY = Group("policy", "Check a policy, and try it on past calls.", {"check": check, "test": test, "set": set_own})
GRANTS = Group("grants", "List and revoke remembered approvals.", {"list": list_grants, "revoke": revoke}, list_grants)
