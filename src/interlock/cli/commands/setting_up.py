"""Commands for the first hour: a starter application, and a check of this machine."""

import os
import shlex
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Argument, Option

from ...core.errors import UsageError
from ...core.text import counted
from ..invocation import Exit, Invocation
from ..screen import table, text

_STARTER = ("app.py", "policy.toml", "interlock.toml", "test_app.py")
_NEXT = [
    ("interlock run app.py:complaint A17", "# a small refund, which the policy allows"),
    ("interlock run app.py:complaint B42", "# a large one, which asks you"),
    ("interlock serve app.py", "# the console"),
    ("interlock doctor app.py", "# what the agent and the tools still need here"),
    ("interlock chat app.py:support", "# the agent"),
]
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


def init(cli: Invocation, folder: Annotated[Path, Argument(help="It is made if it is new.")] = Path()) -> None:
    """Write a starter application with a policy and a test. No file is overwritten."""
    if taken := [name for name in _STARTER if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. Name a new folder, as in "
            "`interlock init starter`."
        )
    starter = resources.files("interlock.cli") / "starter"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (state := folder / ".interlock").mkdir(mode=0o700, exist_ok=True)
        (state / ".gitignore").write_text("*\n", encoding="utf-8")  # The journal and its key stay out of git.
        for name in _STARTER:
            (folder / name).write_bytes((starter / name).read_bytes())
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}. Name another folder.") from None
    going = [] if folder.samefile(".") else [(f"cd {shlex.quote(str(folder))}", "")]
    cli.report(
        {"folder": str(folder.absolute()), "files": _STARTER},
        lambda: [text(f"Wrote {', '.join(_STARTER)}. Next:"), *table([*going, *_NEXT], indent="  ")],
    )


def doctor(
    cli: Invocation,
    apps: Annotated[
        list[str] | None, Argument(metavar="[APP.py...]", help="Also check their models and their secrets.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Also check this model's package and key.")] = None,
) -> int:
    """Check the store, the keys, the policy, models, the browser, the sandbox and routes. Exit 1 on a problem."""
    from ..checkup import Checkup

    findings = list(Checkup(cli, apps or [], model).findings())
    problems = sum(each.state == "problem" for each in findings)

    def lines() -> Iterator[Text]:
        rows = [
            (_MARKS[each.state], each.check, line) if number == 0 else ("", "", line)
            for each in findings
            for number, line in enumerate(each.message.splitlines())
        ]
        yield from table(rows)
        yield text(f"{counted(problems, 'problem')} to fix." if problems else "No problem was found.")

    cli.report({"ok": not problems, "checks": findings}, lines)
    return Exit.FAILED if problems else Exit.OK
