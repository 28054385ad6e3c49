import re

from examples.terminal import CHECKOUT

EXAMPLES = CHECKOUT / "examples"


def test_the_index_lists_every_example():
    listed = re.findall(r"(?m)^\| \[`(.+?)`\]", (EXAMPLES / "README.md").read_text(encoding="utf-8"))
    assert set(listed) == {each.name for each in EXAMPLES.glob("[a-z]*")}
