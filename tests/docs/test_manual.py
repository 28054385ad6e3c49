"""The manual's examples run, its links lead somewhere, and its tables agree with the code."""

import re

import pytest
from docs.diagrams import DOCS, DRAWINGS, redrawn

from interlock.engine.decorators import CapabilityOptions
from interlock.settings import Settings

READMES = [DOCS.parent / "README.md", DOCS.parent / "README.zh.md"]
MANUAL = sorted(DOCS.glob("*.md"))
PAGES = [*READMES, DOCS.parent / "CONTRIBUTING.md", *MANUAL, *sorted(DOCS.parent.glob("examples/**/README.md"))]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLES = [
    pytest.param(found[2], bool(found[1]), id=f"{page.name}-{number}")
    for page in PAGES
    for number, found in enumerate(re.finditer(r"(?ms)^(<!-- fragment -->\n)?```python\n(.*?)^```", TEXT[page]), 1)
]


@pytest.mark.parametrize(("source", "fragment"), EXAMPLES)
def test_an_example_runs(processes, source, fragment):
    processes.write("example.py", source)
    finished = processes.run("-m", "py_compile", "example.py") if fragment else processes.run("example.py")
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXT[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", TEXT[path])
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_tests_that_the_threat_model_names_exist():
    named = re.findall(r"\[([^]]+)\]\(\.\./(tests/[^)]+)\)", TEXT[DOCS / "threat-model.md"])
    assert named
    for name, file in named:
        assert f"def test_{name.replace(' ', '_')}(" in (DOCS.parent / file).read_text(encoding="utf-8")


@pytest.mark.parametrize("readme", READMES, ids=lambda page: page.name)
def test_the_readme_lists_every_page(readme):
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in TEXT[readme]] == []


@pytest.mark.parametrize("readme", READMES, ids=lambda page: page.name)
def test_the_readme_has_the_ratios_that_were_measured(readme):
    works = ("Queries in sequence", "Mutations in sequence", "Concurrent workflows", "Start to result")
    measured = [
        tuple(
            re.search(rf"\| {work} +\| {store} +\|[^|]* best peer +\| ([\d.]+)x", TEXT[DOCS / "benchmarks.md"])[1]
            for store in ("SQLite", "PostgreSQL")
        )
        for work in works
    ]
    assert re.findall(r"\| (\d+\.\d\d) \| (\d+\.\d\d) \|", TEXT[readme]) == measured


@pytest.mark.parametrize("page", DRAWINGS)
def test_the_diagrams_are_those_of_the_tables(page):
    assert TEXT[DOCS / page] == redrawn(page), "Run tests/docs/diagrams.py."


@pytest.mark.parametrize(
    ("page", "names"),
    [("settings.md", Settings.__struct_fields__), ("workflows.md", CapabilityOptions.__annotations__)],
)
def test_every_setting_and_option_is_described(page, names):
    assert [name for name in names if f"`{name}`" not in TEXT[DOCS / page]] == []
