import pytest
from support.browsing import ref
from support.models import Scripted
from support.site import attachment
from support.waiting import until

from interlock import Agent, File, NotPerformed
from interlock.broker.downloads import safe_name
from interlock.tools import browser

UPLOAD = """<form method=post action=/upload enctype=multipart/form-data><input type=file name=one aria-label=One>
<div hidden><input type=file name=many id=many multiple></div><button type=button onclick=many.click()>Attach</button>
<button>Send</button></form>"""


def files_in(folder):
    return {each.name: each.read_bytes() for each in folder.glob("*")}


@pytest.mark.parametrize(
    "control",
    [
        "<button onclick=\"location = '/report'\">Get</button>",
        "<a href=/report download>Get</a>",
        "<a href=/report target=_blank>Get</a>",
        """<button onclick="setTimeout(() => Object.assign(document.createElement('a'), {download: 'report.csv',
        href: window.URL.createObjectURL(new Blob(['a,b']))}).click(), 100)">Get</button>""",
    ],
    ids=["navigation", "link", "new tab", "script"],
)
def test_a_download_is_reported_and_is_one_file_in_its_conversations_workspace(start, site, control):
    agent, other = start(), start()
    site.page(attachment("report.csv", b"a,b"), "/report")
    page = agent.visit(url := site.page(control))
    other.open(url)
    assert agent.click(ref(page, "Get")).url == url
    listed = agent.downloads()
    assert listed.downloads == [browser.Download("report.csv", 3, True, False, "downloads/report.csv")]
    assert '"report.csv" is complete: 3 bytes' in listed.text
    assert files_in(agent.people.workspace / "downloads") == {"report.csv": b"a,b"}
    assert (other.downloads(seconds=0).downloads, files_in(other.people.workspace)) == ([], {})


def test_a_download_overwrites_nothing(agent, site):
    (folder := agent.people.workspace / "downloads").mkdir()
    (folder / "report.csv").write_bytes(b"mine")
    agent.open(site.page(attachment("report.csv", b"theirs")))
    assert [each.path for each in agent.downloads().downloads] == ["downloads/report-2.csv"]
    assert files_in(folder) == {"report.csv": b"mine", "report-2.csv": b"theirs"}


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        (attachment("part.bin", b"x" * 2000, claimed_length=4000), "it was cut off"),
        (attachment("big.bin", b"x" * 5001), "browser_max_download_bytes"),
    ],
    ids=["cut off", "too large"],
)
def test_a_download_that_is_not_whole_is_marked_incomplete_and_not_kept(start, site, served, reason):
    agent = start(browser_max_download_bytes=5000)
    agent.open(site.page(served))
    listed = agent.downloads()
    assert [(each.complete, each.running, each.path) for each in listed.downloads] == [(False, False, None)]
    assert "is incomplete" in listed.text and reason in listed.text
    assert files_in(agent.people.workspace) == {}


def test_a_download_does_not_follow_a_link_out_of_the_workspace(agent, site, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (agent.people.workspace / "downloads").symlink_to(outside)
    agent.open(site.page(attachment("report.csv", b"a,b")))
    assert "leads out of the workspace" in agent.downloads().text
    assert files_in(outside) == {}


@pytest.mark.parametrize(
    ("suggested", "name"),
    [
        ("../../.bashrc", "bashrc"),
        ("-rf $(x).sh", "rf_x_.sh"),
        ("..", "download"),
        ("é" * 300 + ".pdf", "é" * 60 + ".pdf"),
    ],
)
def test_names_are_made_safe(suggested, name):
    assert safe_name(suggested) == name


def test_files_come_from_the_workspace_and_from_attachments_as_they_were_at_the_call(agent, site, tmp_path):
    conversation = agent.runtime.conversation(agent.people.conversation.id)
    conversation.send(
        Agent("reader", model=Scripted("Ok.")), "Here.", attachments=[File("cv.txt", b"attached")]
    ).result(60)
    (tmp_path / "private.txt").write_text("private words")
    (own := agent.people.workspace / "own.txt").write_text("from the workspace")
    page = agent.visit(site.page(UPLOAD))
    with pytest.raises(browser.BrowserRefused, match="one file at a time"):
        agent.upload(ref(page, "One"), ["own.txt", "own.txt"])
    with pytest.raises(browser.BrowserRefused, match="browser_upload"):
        agent.click(ref(page, "One"))
    assert "asks for a file" in agent.click(ref(page, "Attach")).text
    agent.upload(ref(page, "One"), "own.txt")
    agent.upload(ref(page, "Attach"), "own.txt", attachment="cv.txt")
    own.unlink()
    own.symlink_to(tmp_path / "private.txt")
    page = agent.snapshot()
    assert '= "own.txt"' in page.text
    agent.click(ref(page, "Send"))
    [body] = [each.body for each in site.writes]
    assert (body.count(b"from the workspace"), body.count(b"attached"), b"private" in body) == (2, 1, False)
    assert b'name="many"; filename="cv.txt"' in body


def test_an_upload_from_anywhere_else_is_refused(start, site, tmp_path):
    agent, other = start(browser_max_download_bytes=100), start()
    (private := tmp_path / "private.txt").write_text("private words")
    (other.people.workspace / "theirs.txt").write_text("private words")
    (agent.people.workspace / "link.txt").symlink_to(private)
    (agent.people.workspace / "large.txt").write_text("x" * 101)
    page = agent.visit(site.page(UPLOAD))
    for reason, arguments in [
        ("leads out of the workspace", {"path": str(private)}),
        ("leads out of the workspace", {"path": f"../../{other.people.folder.name}/workspace/theirs.txt"}),
        ("through a symbolic link", {"path": "link.txt"}),
        ("No such file", {"path": "missing.txt"}),
        ("Is a directory", {"path": "."}),
        ("larger than 100 bytes", {"path": "large.txt"}),
        ("no such attachment", {"attachment": other.open(site.url) and other.screenshot().id}),
        ("Give 1 to 20 files", {}),
    ]:
        with pytest.raises(NotPerformed, match=reason):
            agent.upload(ref(page, "One"), **arguments)
    agent.click(ref(page, "Send"))
    assert site.writes[0].body.count(b'filename=""') == 2


def test_a_page_cannot_download_without_end(agent, site):
    save = "Object.assign(document.createElement('a'), {download: 'x', href: 'data:,x'}).click()"
    script = f"let left = 20; const next = () => left-- ? ({save}, setTimeout(next, 120)) : fetch('/done'); next()"
    agent.open(site.page(f"<script>{script}</script>"))
    until(lambda: site.got("/done"))
    assert "since the browser was last used" in agent.downloads().text
    assert len(files_in(agent.people.workspace / "downloads")) == 16
