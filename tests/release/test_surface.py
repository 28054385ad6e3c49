"""A program that was written against a release works with every later one."""

import pytest
from release import surface

ADVICE = "If every earlier program still works, run `PYTHONPATH=tests python -m release.surface`, and read the diff."


def test_the_python_api_has_all_that_is_promised_and_exports_nothing_else():
    today, promised = surface.python(), surface.promised("python")
    assert promised - today == set(), ADVICE
    assert {line for line in today - promised if line.startswith("interlock.")} == set(), ADVICE


@pytest.mark.parametrize("part", ["command_line", "settings", "http"])
def test_it_is_as_promised(part):
    assert getattr(surface, part)() == surface.promised(part), ADVICE
