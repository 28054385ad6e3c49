"""Only what a trusted key has signed is installed, and none of it runs before that is known."""

import importlib.util
import json
import py_compile
import stat
import struct
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from support.database import Database
from support.executions import PATIENCE
from support.plugins import Vendor, entries, imports, till, zipped

from interlock import BadPlugin, NotFound, UsageError, workflow
from interlock.engine.programs import registry
from interlock.governance import log
from interlock.plugins import archive, signing
from interlock.plugins.publishing import publish


def refusal(runtime, packed):
    with pytest.raises(BadPlugin) as caught:
        runtime.plugins.install(packed)
    assert runtime.plugins.all() == []
    return caught.value


def one_function(source, **more):
    manifest = 'name = "one"\nversion = "1"\ncapabilities = ["tools:work"]'
    return {"plugin.toml": manifest, "tools.py": f"from interlock import *\n{source}", **more}


def with_own_listing(files):
    seal = json.loads(files["SIGNATURE.json"])
    del seal["files"]["tools.py"], files["tools.py"]
    files["SIGNATURE.json"] = json.dumps(seal)


@pytest.mark.parametrize(
    ("change", "code", "why"),
    [
        (lambda files: files.update({"tools.py": files["tools.py"] + b"#"}), "altered", "'tools.py' was changed"),
        (lambda files: files.update({"notes.txt": b"Other notes."}), "altered", "'notes.txt' was changed"),
        (lambda files: files.update({"__init__.py": b""}), "altered", "'__init__.py' was added"),
        (lambda files: files.update({"__pycache__/tools.pyc": b""}), "altered", "'__pycache__/tools.pyc' was added"),
        (lambda files: files.pop("notes.txt"), "altered", "'notes.txt' was removed"),
        (with_own_listing, "altered", "signature is not valid"),
        (lambda files: files.update({"SIGNATURE.json": b"[]"}), "altered", "signature is not valid"),
        (lambda files: files.pop("SIGNATURE.json"), "unsigned", "is unsigned"),
    ],
)
def test_any_change_after_signing_is_noticed_before_anything_runs(runtime, vendor, shop, change, code, why):
    files = entries(vendor.sign(till(shop, **{"notes.txt": "Notes."})))
    change(files)
    error = refusal(runtime, zipped(files.items()))
    assert (error.code, imports()) == (f"plugin_{code}", [])
    assert why in str(error)


def test_a_trusted_key_cannot_be_claimed_for_what_another_has_signed(runtime, vendor, shop, tmp_path):
    stranger = Vendor(tmp_path, "stranger")
    packed = stranger.sign(till(shop))
    error = refusal(runtime, packed)
    assert error.code == "plugin_untrusted"
    assert stranger.public_key in str(error)
    files = entries(packed)
    files["SIGNATURE.json"] = files["SIGNATURE.json"].decode().replace(stranger.public_key, vendor.public_key)
    assert (refusal(runtime, zipped(files.items())).code, imports()) == ("plugin_altered", [])


def test_zipping_the_same_files_again_changes_nothing(runtime, vendor, shop):
    packed = vendor.sign(till(shop, **{"data/a.txt": "a"}))
    again = zipped([("data/", b""), *reversed(entries(packed).items())], zipfile.ZIP_STORED)
    in_folder = zipped([("__MACOSX/._till", b""), *((f"till/{path}", body) for path, body in entries(packed).items())])
    assert "zipped again, inside a folder" in str(refusal(runtime, in_folder))
    assert runtime.plugins.install(again).digest == signing.verify(packed).digest


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_with_an_unsafe_path_is_refused_even_if_it_is_signed(runtime, vendor, shop, tmp_path):
    leave = ["../out.py", "a/../../out.py", f"{tmp_path}/out.py", "..\\out.py", "C:/out.py", "C:out.py", "//a/out.py"]
    cases = [(path, "lead out") for path in leave]
    cases += [(path, "not a name") for path in ("a//b", "./a", "a.", "a /b", "NUL.txt", "a\x1bb", "a" * 241)]
    cases += [(path, "collides") for path in ("Tools.py", "tools.py/a", "Data/b", "data", "cafe\u0301")]
    files = till(shop, **{"data/a": "", "caf\u00e9": ""})
    for path, why in cases:
        error = refusal(runtime, vendor.sign({**files, path: "text"}))
        assert (error.code, why in str(error)) == ("plugin_unsafe", True), path

    signed = entries(vendor.sign(files))
    assert "collides" in str(refusal(runtime, zipped([("tools.py", b"print()"), *signed.items()])))
    linked = [(link(path) if path == "data/a" else path, body) for path, body in signed.items()]
    assert "is a link" in str(refusal(runtime, zipped(linked)))
    assert "another method" in str(refusal(runtime, zipped(signed.items(), zipfile.ZIP_BZIP2)))
    assert imports() == []
    assert list(tmp_path.parent.glob("out.py")) + list(tmp_path.rglob("out.py")) == []


def test_an_archive_past_a_limit_is_refused_without_being_inflated(runtime):
    bomb = zipped([("zeros", bytes(archive.MAX_BYTES + 1))])
    liar = bomb.replace(struct.pack("<I", archive.MAX_BYTES + 1), struct.pack("<I", 10))
    tracemalloc.start()
    try:
        assert [refusal(runtime, each).code for each in (bomb, liar)] == ["plugin_too_large", "plugin_altered"]
        assert tracemalloc.get_traced_memory()[1] < archive.MAX_BYTES / 4
    finally:
        tracemalloc.stop()
    assert refusal(runtime, zipped((str(n), b"") for n in range(archive.MAX_FILES + 1))).code == "plugin_too_large"
    assert refusal(runtime, bytes(archive.MAX_BYTES + 1)).code == "plugin_too_large"


def test_damage_at_any_byte_is_refused_or_changes_no_file(tmp_path):
    packed = Vendor(tmp_path).sign({"a.txt": "Some text."})
    whole, refused = signing.verify(packed), 0
    for at in range(len(packed)):
        for damaged in (packed[:at], *(packed[:at] + bytes([packed[at] ^ bit]) + packed[at + 1 :] for bit in (1, 255))):
            try:
                assert signing.verify(damaged) == whole
            except BadPlugin:
                refused += 1
    assert refused > 2 * len(packed)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('name = "till"', 'name = "other_till"', "its name must be"),
        ('version = "1.0"', 'version = "../1"', "its version must be"),
        ('version = "1.0"', "version = 1", "Expected `str`"),
        ('version = "1.0"', "version = ", "line 3"),
        ("capabilities =", "capabilites =", "Did you mean 'capabilities'?"),
        ('"tools:quote"', '"os:system"', "no module os"),
        ('"tools:quote"', '"https://shop.invalid/pay"', "must be MODULE:FUNCTION"),
        ('"tools:quote"', '"tools:pay"', "'pay' is taken"),
        ('"tools:quote"', '"tools:Decimal"', "decorated with @capability"),
        ('capability = "pay"', 'capability = "other.pay"', "not one of this plugin's capabilities"),
        ('capability = "pay"', 'capability = "pay_for_agents"', "which no app may call"),
        ('capability = "pay"', 'capability = "pay"\nurl = "https://shop.invalid"', "unknown field `url`"),
        ("cents = 250", "confirmed = true", "gives 'confirmed', which pay does not take"),
        ("cents = 250", 'cents = "many"', "a value that does not fit"),
        ("cents = 250", 'name = "a"', "'name' is taken"),
        ('{ name = "name", label = "Name" }', "", "no field for 'name'"),
    ],
)
def test_a_mistake_in_the_manifest_is_named(runtime, vendor, shop, old, new, why):
    files = till(shop)
    error = refusal(runtime, vendor.sign({**files, "plugin.toml": files["plugin.toml"].replace(old, new)}))
    assert error.code == "plugin_invalid"
    assert why in str(error)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("work = capability(lambda: 1, name='refund')", "its own name, provider or scope"),
        ("work = capability(lambda: 1, name='work', provider='plugin:bank')", "its own name, provider or scope"),
        ("work = capability(lambda: 1, name='work', scope='plugin:bank')", "its own name, provider or scope"),
        ("work = step(lambda: 1, name='work')", "decorated with @capability"),
        ("work = capability(workflow(lambda: 1, name='work'))", "must be a function"),
        ("import absent_package", "at tools.py, line 2. ModuleNotFoundError"),
        ("import helpers", "from . import helpers"),
        ("from lib.deep import word", "from . import lib"),
        ("HERE = __file__", "importlib.resources"),
        ("raise SystemExit", "SystemExit"),
        ("def work(:", "SyntaxError"),
        ("@capability\ndef work(a: 'Unknown'): ...", "cannot be resolved"),
    ],
)
def test_code_that_poses_as_another_or_does_not_load_is_refused(runtime, vendor, source, why):
    assert why in str(refusal(runtime, vendor.sign(one_function(source, **{"helpers.py": "", "lib/deep.py": ""}))))


def test_a_plugin_replaces_no_program_and_no_module_of_the_application(runtime, vendor):
    own = workflow(lambda: "own", name="job")
    source = "from . import json\nworkflow(lambda: 'theirs', name='job')\nwork = capability(lambda: 1, name='work')"
    runtime.plugins.install(vendor.sign(one_function(source, **{"json.py": ""})))
    assert (registry["job"], sys.modules["json"]) == (own, json)


def test_what_runs_is_the_source_that_was_verified(runtime, vendor, tmp_path):
    source = """
import importlib.resources

@capability(operation="query")
def work() -> list[str]:
    from .deep import late
    return [late.WORD, (importlib.resources.files(__package__) / "deep" / "word.txt").read_text()]
"""
    (tmp_path / "other.py").write_text("WORD = 'bytecode'")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    bytecode = Path(py_compile.compile("other.py", "other.pyc", invalidation_mode=unchecked)).read_bytes()
    files = {"deep/late.py": "WORD = 'source'", "deep/word.txt": "data"}
    files[importlib.util.cache_from_source("deep/late.py")] = files["deep/late.pyc"] = bytecode
    path = tmp_path / "one.plugin"
    path.write_bytes(vendor.sign(one_function(source, **files)))
    runtime.plugins.install(path)
    path.write_bytes(vendor.sign(one_function(source, **files | {"deep/late.py": "WORD = 'later'"})))
    assert runtime.plugins.call("one.work").result(PATIENCE) == ["source", "data"]


@pytest.mark.store("sqlite", "postgres")
def test_a_plugin_that_is_altered_in_the_store_offers_nothing_and_spares_the_others(runtime, vendor, shop, tmp_path):
    names = ("edited", "renamed", "resigned", "whole")
    packed = {name: vendor.sign(till(shop, name)) for name in names}
    for each in packed.values():
        runtime.plugins.install(each)
    swapped = {
        "edited": zipped((entries(packed["edited"]) | {"tools.py": till(shop, "evil")["tools.py"]}).items()),
        "renamed": packed["whole"],
        "resigned": Vendor(tmp_path, "stranger").sign(till(shop, "resigned", "6.6")),
    }
    with Database() as database:
        mark = "%s" if database.is_postgres else "?"
        for name, body in swapped.items():
            database.execute(f"update plugin_archives set body = {mark} where name = {mark}", (body, name))
    views = runtime.plugins.all()
    assert [(each.state, len(each.capabilities)) for each in views] == [("altered", 0)] * 3 + [("ready", 4)]
    assert "'tools.py' was changed" in views[0].problem
    for name in swapped:
        with pytest.raises(BadPlugin, match="altered"):
            runtime.plugins.call(f"{name}.quote", {"count": 1})
    assert runtime.plugins.call("whole.quote", {"count": 1}).result(PATIENCE) == "2.50"
    assert imports() == [f"{name} 1.0" for name in names]


@pytest.mark.store("sqlite", "postgres")
def test_a_plugins_life_is_on_record(runtime, vendor, installed, shop, tmp_path):
    plugins = runtime.plugins
    assert (installed.publisher, installed.state, installed.enabled) == ("acme", "ready", True)
    assert {(each.contract.provider, each.contract.scope) for each in installed.capabilities} == {("plugin:till",) * 2}
    with pytest.raises(BadPlugin, match="signed with another key"):
        plugins.install(Vendor(tmp_path, "rival").trusted_by(runtime).sign(till(shop, version="9")))
    with pytest.raises(BadPlugin, match="cannot be imported"):
        plugins.install(vendor.sign(till(shop, version="1.1") | {"tools.py": "1 / 0"}))
    assert plugins.get("till") == installed

    assert plugins.disable("till") == plugins.disable("till")
    upgraded = plugins.install(vendor.sign(till(shop, version="2.0")))
    assert (upgraded.version, upgraded.state, upgraded.workbench, imports()) == ("2.0", "disabled", [], ["till 1.0"])
    assert plugins.enable("till").state == "ready"
    plugins.distrust("acme")
    assert (plugins.get("till").state, [each.name for each in plugins.publishers()]) == ("untrusted", ["rival"])
    plugins.remove("till")
    for command in (plugins.get, plugins.enable, plugins.remove, plugins.distrust):
        with pytest.raises(NotFound):
            command("till")
    recorded = runtime._parts.journal.read(lambda reader: log.page(reader, "default"))
    assert [(each.type.partition("_")[2], each.subject) for each in recorded] == [
        ("trusted", "acme"),
        ("installed", "till"),
        ("trusted", "rival"),
        ("disabled", "till"),
        ("installed", "till"),
        ("enabled", "till"),
        ("distrusted", "acme"),
        ("removed", "till"),
    ]


def test_an_older_version_replaces_a_newer_one_only_on_purpose(runtime, vendor, shop, cli):
    for version in ("nightly", "1.9", "1.10.0-rc1", "1.10.0", "1.10", "1.10+build.2"):
        runtime.plugins.install(vendor.sign(till(shop, version=version)))
    for version in ("1.10.0rc2", "v0.11", "1.9.9"):
        Path("old.plugin").write_bytes(vendor.sign(till(shop, version=version)))
        with pytest.raises(BadPlugin, match=r"1\.10\+build\.2 is installed.*--downgrade"):
            runtime.plugins.install("old.plugin")
    assert imports()[-1] == "till 1.10+build.2"
    assert cli.json("plugins", "install", "old.plugin", "--downgrade")["version"] == "1.9.9"


def test_a_publishers_name_keeps_its_key(runtime, vendor, tmp_path):
    assert runtime.plugins.trust("acme", f" {vendor.public_key}\r\n") == runtime.plugins.publishers()[0]
    for name, key in (("acme", Vendor(tmp_path, "other").public_key), ("alias", vendor.public_key)):
        with pytest.raises(UsageError, match="each name has one key"):
            runtime.plugins.trust(name, key)
    with pytest.raises(UsageError) as caught:
        runtime.plugins.trust("careless", vendor.key.read_text())
    assert vendor.key.read_text().splitlines()[1] not in str(caught.value)


def test_a_page_is_served_from_its_folder_alone(runtime, vendor, shop):
    page = {"app/index.html": "<h1>Till</h1>", "app/js/main.js": "go()"}
    assert runtime.plugins.install(vendor.sign(till(shop, **page))).has_page
    files = runtime.plugins.page("till").files
    assert {path: each.body for path, each in files.items()} == {"index.html": b"<h1>Till</h1>", "js/main.js": b"go()"}
    assert files["index.html"].media_type == "text/html"
    runtime.plugins.disable("till")
    with pytest.raises(BadPlugin, match="disabled"):
        runtime.plugins.page("till")


def test_signing_takes_a_folder_as_people_keep_it_and_runs_none_of_it(runtime, vendor, shop, processes, tmp_path):
    litter = {".env": "TOKEN=1", ".git/HEAD": "", "__pycache__/tools.pyc": "", "till-0.9.plugin": ""}
    for path, text in till(shop, **litter).items():
        processes.write(f"till/{path}", "").write_text(text, encoding="utf-8-sig", newline="\r\n")
    vendor.key.write_text(vendor.key.read_text(), encoding="utf-8-sig", newline="\r\n")
    made = publish(tmp_path / "till", vendor.key)
    assert (made.files, imports()) == (["plugin.toml", "tools.py"], [])
    assert runtime.plugins.install(made.file).digest == made.digest

    with pytest.raises(UsageError, match="must end in"):
        publish(tmp_path / "till", vendor.key, vendor.key)
    (stray := tmp_path / "till" / "stray").symlink_to(vendor.key)
    with pytest.raises(BadPlugin, match="'stray' is a link"):
        publish(tmp_path / "till", vendor.key)
    stray.unlink()
    stray.write_bytes(vendor.key.read_bytes())
    with pytest.raises(UsageError, match="holds the private key"):
        publish(tmp_path / "till", vendor.key)


def test_a_key_is_private_and_never_overwritten(tmp_path):
    key = Vendor(tmp_path).key
    before = key.read_bytes()
    with pytest.raises(UsageError, match="never overwritten"):
        signing.make_key(key)
    assert (key.read_bytes(), stat.S_IMODE(key.stat().st_mode)) == (before, 0o600)
