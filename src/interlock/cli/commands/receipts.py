"""What a command prints once it is saved."""

from collections.abc import Iterator

from rich.text import Text

from ...engine.orders import Receipt
from .. import lookups, views
from ..invocation import Backend, Exit, Invocation
from ..screen import paragraph, text

_STYLES = {"accepted": "cyan", "applied": "green", "rejected": "red"}


def report_receipt(cli: Invocation, runtime: Backend, receipt: Receipt, verdict: str | None = None) -> Exit:
    if cli.server:
        cli.saved = f"The command {receipt.command_id} was saved, and is {receipt.state}."

    def lines() -> Iterator[Text]:
        state = runtime.handle(receipt.execution_id).snapshot(brief=True)
        cli.advice.app = lookups.app_file(runtime, state.id)
        outcome = f"--{verdict.replace('_', '-')} recorded" if verdict else receipt.state
        outcome += f" ({receipt.code})" if receipt.code else ""
        yield text(
            (receipt.kind, "bold"), " ", (outcome, _STYLES[receipt.state]), (f"  command {receipt.command_id}", "dim")
        )
        if receipt.warning:
            yield text((cli.advice.within(receipt.warning), "yellow"))
        yield text(f"Execution {state.id} is ", views.status(state.status, state.reason), ".")
        if state.explanation:
            yield from paragraph(cli.advice.within(state.explanation))
        if not cli.server and any(wait.automatic for wait in state.waits):
            yield text(cli.advice.within("A worker runs the check. `interlock worker APP.py` starts one."))

    cli.report(receipt, lines)
    return Exit.FAILED if receipt.state == "rejected" else Exit.OK
