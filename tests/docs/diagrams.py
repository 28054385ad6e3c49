"""Draws the manual's diagrams from the transition tables. Run this file to rewrite them."""

import re
from pathlib import Path

from interlock.core import transitions

DOCS = Path(__file__).parents[2] / "docs"


def diagram(table):
    arrows = [f"    [*] --> {next(iter(table))}"]
    arrows += [f"    {old} --> {new}" for old, after in table.items() for new in after]
    return "\n".join(["```mermaid", "stateDiagram-v2", *arrows, "```"])


def command_table():
    rows = [f"| `{status}` | {', '.join(commands) or 'none'} |" for status, commands in transitions.COMMANDS.items()]
    return "\n".join(["| Status | Commands |", "|---|---|", *rows])


DRAWINGS = {
    "controlling.md": ("statuses", f"{diagram(transitions.EXECUTION)}\n\n{command_table()}"),
    "architecture.md": ("effects", diagram(transitions.EFFECT)),
}


def redrawn(page):
    mark, drawing = DRAWINGS[page]
    text = (DOCS / page).read_text(encoding="utf-8")
    text, count = re.subn(rf"(?s)(<!-- {mark} -->\n).*(<!-- /{mark} -->)", rf"\g<1>{drawing}\n\g<2>", text)
    assert count == 1
    return text


if __name__ == "__main__":
    for page in DRAWINGS:
        (DOCS / page).write_text(redrawn(page), encoding="utf-8")
