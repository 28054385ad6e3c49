import re

from examples.terminal import CHECKOUT

EXAMPLES = CHECKOUT / "examples"


def test_the_index_lists_every_example():
    listed = re.findall(r"(?m)^\| \[`(.+?)`\]", (EXAMPLES / "README.md").read_text(encoding="utf-8"))
    assert set(listed) == {each.name for each in EXAMPLES.glob("[a-z]*")}


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in EXAMPLES.rglob("README.md")
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert links and [link for link in links if not link.exists()] == []
