import json
import subprocess
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import launched

import interlock

pytestmark = pytest.mark.timeout(900)  # Each build installs the console's packages.

CONSOLE = "interlock/server/static/"


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    package = Path(interlock.__file__).parent
    sources = {
        file.relative_to(package.parent).as_posix()
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {"interlock/py.typed", "interlock/journal/sqlite/migrations/0001_initial.sql"} < sources
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name for name in packed if not name.startswith(CONSOLE)} == {
        name for name in sources if not name.startswith(CONSOLE)
    }
    assert {f"{CONSOLE}index.html", f"{CONSOLE}assets/licenses.md"} < packed


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_demo_runs_in_an_empty_directory(source, request, run, tmp_path):
    programs = request.getfixturevalue(source)
    home = run(programs / "python", "-c", "import interlock.testing as it; print(it.__file__)", cwd=tmp_path)
    assert Path(home.strip()).is_relative_to(programs.parent)
    story = run(programs / "interlock", "demo", cwd=tmp_path)
    assert all(words in story for words in ("scripted", "SIGKILL", "unknown", "1 crash, 1 refund"))


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_printed_link_opens_the_console_which_loads_nothing_from_elsewhere(source, request, tmp_path):
    command = [request.getfixturevalue(source) / "interlock", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, env={}, stdout=subprocess.PIPE) as server, launched() as chromium:
        try:
            announced, asked = json.loads(server.stdout.readline()), []
            page = chromium.new_page(locale="en-US")
            page.on("request", lambda request: asked.append(request.url))
            page.goto(announced["sign_in"])
            expect(page.get_by_role("heading", name="Activity", level=1)).to_be_visible()
            assert "sign-in" not in page.url
            assert [url for url in asked if not url.startswith(announced["url"] + "/")] == []
        finally:
            server.kill()


def test_the_starter_runs_from_the_wheel(from_wheel, run, tmp_path):
    run(from_wheel / "interlock", "init", cwd=tmp_path)
    assert "Refunded 1250" in run(from_wheel / "interlock", "run", "app.py:complaint", "A17", cwd=tmp_path)
