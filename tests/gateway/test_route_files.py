"""Routes in interlock.toml, and the lists of servers that MCP clients keep."""

import json
import re
from pathlib import Path

import pytest
from docs.diagrams import DOCS
from support.linked import Linked, bearer
from support.mcp import MockServer

from interlock import Runtime
from interlock.core.errors import SettingsError
from interlock.gateway.link import Description, Refused
from interlock.gateway.routes import Route, routes_of
from interlock.gateway.terms import ToolTerms
from interlock.remote import pins
from interlock.settings import load_settings

ENTRY = '{"command": "npx", "args": ["-y", "shop", "a//b/*c*/,]"], "env": {"CITY": "Köln"}}'
CLEAN = '{"mcpServers": {"shop": ' + ENTRY + "}}"


def configured(toml):
    Path("interlock.toml").write_text(toml)
    return routes_of(load_settings())


def listed(content, name="servers.json", toml=""):
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content) if isinstance(content, dict) else content
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return configured(f'mcp_servers = "{name}"\n{toml}')


def entry(**keys):
    return listed({"mcpServers": {"shop": keys}})["shop"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        '// Mine.\r\n{\r\n\t/* "mcpServers": {} */ "mcpServers": {"shop": ' + ENTRY + ", // It's \"new\r\n},\r\n}",
        '{"globalShortcut": "", "mcpServers": {"//": "Mine.", "shop": ' + ENTRY + '}, "preferences": {}}',
        '{"inputs": [], "servers": {"shop": {"type": "stdio", ' + ENTRY[1:] + "}}",
        '{"editor.fontSize": 14, "mcp": {"servers": {"shop": ' + ENTRY + "}}}",
        CLEAN.replace('"command"', '"disabled": false, "autoApprove": ["refund"], "timeout": 60, "x": {}, "command"'),
    ],
    ids=["bom", "utf-16", "comments", "claude-desktop", "vs-code", "vs-code-settings", "cline"],
)
def test_a_list_as_its_client_saves_it_gives_the_same_route(content):
    expected = Route(command=("npx", "-y", "shop", "a//b/*c*/,]"), env={"CITY": "Köln"}, cwd=str(Path.cwd()))
    assert listed(content) == listed(CLEAN) == {"shop": expected}


def test_claude_codes_own_file_adds_the_servers_of_this_project():
    servers = {name: {"command": "user"} for name in ("both", "users", "off")}
    here = {"mcpServers": {"both": {"command": "local"}}, "disabledMcpServers": ["off"]}
    projects = {str(Path.cwd()): here, "/elsewhere": {"mcpServers": {"theirs": {"command": "other"}}}}
    routes = listed({"mcpServers": servers, "projects": projects}, ".claude.json")
    assert routes.pop("off").on_purpose
    assert {name: route.command for name, route in routes.items()} == {"both": ("local",), "users": ("user",)}
    assert list(listed({"projects": projects}, ".claude.json")) == ["both"]


def test_the_spellings_of_an_entry():
    for keys in ({"url": "U"}, {"type": "streamable-http", "url": "U"}, {"serverUrl": "U"}, {"httpUrl": "U"}):
        assert entry(**keys, headers={"X": 1}) == Route(url="U", headers={"X": "1"})
    assert entry(command='npx -y "my shop"').command == ("npx", "-y", "my shop")
    Path("My Server").touch()
    assert entry(command="./My Server").command == ("./My Server",)
    typed = entry(command="x", args=["--port", 80], env={"DEBUG": True, "GONE": None})
    assert (typed.command, typed.env) == (("x", "--port", "80"), {"DEBUG": "true"})
    narrowed = entry(command="x", includeTools=["a", "b"], disabledTools=["b"])
    assert [narrowed.allows(tool) for tool in "abc"] == [True, False, False]
    assert list(listed({"mcpServers": {"@acme/my shop.v2": {"command": "x"}}})) == ["acme_my_shop_v2"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ('{"type": "sse", "url": "U"}', "retired SSE transport"),
        ('{"transportType": "sse", "url": "U"}', "retired SSE transport"),
        ('{"url": "U", "oauth": {"clientId": "x"}}', "OAuth"),
        ('{"command": "x", "sandboxEnabled": true}', "sandbox"),
        ('{"command": "x", "url": "U"}', 'either "command" or "url"'),
        ('{"comand": "x"}', 'either "command" or "url"'),
        ('{"command": "x", "args": "hunter2"}', "$.args"),
        ('{"command": "x", "disabled": "true"}', "$.disabled"),
        ('{"command": "x", "env": {"A": "hunter2", "A": "b"}}', "'A' twice"),
        ('{"command": "x", "args": ["${command:pick}"]}', "only its editor"),
        ('{"command": "x"}, "shop": {"command": "y"}', "shares its name"),
        ('{"command": "x"}, "shop!": {"command": "y"}', "shares its name"),
        ('{"command": "x", "disabled": true}', "is disabled"),
        ('{"command": "/opt/bin/interlock", "args": ["mcp", "--", "x"]}', "is Interlock itself"),
        ("null", "is not valid"),
    ],
)
def test_an_entry_that_cannot_be_used_says_why_and_spoils_no_other(given, why):
    routes = listed('{"mcpServers": {"shop": ' + given + ', "other": {"command": "x"}}}')
    assert why in routes["shop"].why and "hunter2" not in routes["shop"].why
    assert routes["other"].command == ("x",)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ('{\n/* a\nb */ "mcpServers": {"a": hunter2}}', "line 3, column 26"),
        ("", "line 1, column 1"),
        (CLEAN.encode("latin-1"), "not JSON in UTF-8"),
        ('{"mcpservers": {}}', "It has 'mcpservers'"),
        ("[]", 'no object "mcpServers"'),
        ('{"mcpServers": {}, "mcpServers": {}}', "twice"),
        pytest.param("[" * 1_000_000, "not JSON", id="deep"),
    ],
)
def test_a_list_that_cannot_be_read_is_named_with_the_place(content, why):
    with pytest.raises(SettingsError, match=r"servers\.json") as caught:
        listed(content)
    assert why in str(caught.value) and "hunter2" not in str(caught.value)


def test_a_projects_list_starts_its_server_with_placeholders_and_the_terms_of_the_toml(tmp_path, monkeypatch):
    mock = MockServer(tmp_path)
    monkeypatch.setenv("SHOP_REGION", "eu")
    env = {"A": "${workspaceFolder}/data", "B": "${input:shop-region}", "C": "${env:SHOP_REGION}", "D": "listed"}
    shop = {"command": mock.command[0], "args": mock.command[1:], "env": env, "envFile": "${workspaceFolder}/.env"}
    servers = {"shop": shop, "off": shop | {"disabled": True}, "old": {"type": "sse", "url": "U"}}
    toml = '[routes.shop]\ntools = ["whoami"]\nenv = { D = "own" }\ncontracts.whoami.operation = "query"'
    listed({"servers": servers}, "project/.vscode/mcp.json", toml)
    Path("project/.env").write_text("E=filed")
    with Linked() as link:
        assert link.run(link.gateway.routes(bearer())) == ["shop", "old"]
        assert list(link.tools()) == ["whoami"]
        assert link.describe().terms.contracts["whoami"].operation == "query"
        seen = link.data("whoami")
        assert [seen["env"][name] for name in "ABCDE"] == [f"{tmp_path}/project/data", "eu", "eu", "own", "filed"]
        assert seen["cwd"] == f"{tmp_path}/project"
        with pytest.raises(Refused, match=r"the entry 'off' in mcp\.json is disabled"):
            link.describe("off")


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ("", "either command"),
        ('command = ["x"]\nurl = "U"', "either command"),
        ('command = "x hunter2"', "Write it as a list"),
        ('command = ["x"]\ntimeuot = 5', "no key 'timeuot'. Did you mean 'timeout'"),
        ('command = ["x"]\ntimeout = 0', "routes.shop.timeout is not valid"),
        ('command = ["x"]\ntrust_annotations = "no"', "routes.shop.trust_annotations is not valid"),
        ('command = ["x"]\nheaders = { A = "hunter2" }', "takes env, and no headers"),
        ('url = "U"\naccounts.bob.env = { A = "hunter2" }', "takes headers"),
        ('url = "U"\naccounts.bob.header = { A = "hunter2" }', "routes.shop.accounts.bob has no key 'header'"),
        ('url = "U"\ncontracts.refund.operation = "read"', "routes.shop.contracts.refund.operation is not valid"),
        ('url = "U"\ncontracts.refund.requires_humen = true', "routes.shop.contracts.refund has no key"),
        ('url = "U"\ntools = ["refund"]\ncontracts.refnud.risk = "high"', "Did you mean 'refund'"),
        ('url = "U"\n[routes.a__b]\nurl = "U"', "cannot name a route"),
    ],
)
def test_a_mistake_in_a_route_is_named(table, why):
    with pytest.raises(SettingsError) as caught:
        configured(f"[routes.shop]\n{table}")
    assert why in str(caught.value) and "hunter2" not in str(caught.value)


def test_terms_for_a_server_that_is_not_listed_are_a_mistake():
    with pytest.raises(SettingsError, match="Did you mean 'shop'"):
        listed(CLEAN, toml='[routes.shpo]\ntools = ["find_order"]')
    with pytest.raises(SettingsError, match=r"missing\.json cannot be read"):
        configured('mcp_servers = "missing.json"')


def test_a_table_switches_a_listed_server_off_and_never_on():
    assert listed(CLEAN, toml="[routes.shop]\nenabled = false")["shop"].code == "route_disabled"
    disabled = CLEAN.replace('"command"', '"disabled": true, "command"')
    assert listed(disabled, toml="[routes.shop]\nenabled = true")["shop"].code == "route_disabled"
    with pytest.raises(SettingsError, match="Did you mean 'shop'"):
        listed(CLEAN, toml="[routes.shpo]\nenabled = false")


def test_terms_for_the_server_of_a_proxy_stop_no_other_command_in_its_folder():
    configured("[routes.shop]\ntrust_annotations = true")
    with Runtime(worker=False) as runtime:
        [route], [check] = runtime.routes.all(), runtime.routes.check()
        assert (route.enabled, "has no command or url" in route.unusable) == (True, True)
        assert (check.code, "has no command or url" in check.problem) == ("bad_route", True)
        pins.see(runtime._parts.journal, "default", "shop", Description({}, {}, None, []))  # As a proxy does.
        assert (runtime.routes.check(), runtime.routes.all()[0].unusable) == ([], route.unusable)
    with Linked() as link, pytest.raises(Refused, match="only `interlock mcp --name shop -- COMMAND`"):
        link.describe("shop")


def test_terms_for_a_tool_that_the_server_lacks_are_warned_of(tmp_path, caplog):
    contracts = {"refnud": {"requires_human": True}, "find_order": {"operation": "query"}}
    with Linked(shop=MockServer(tmp_path).route(contracts=contracts, recheck=0)) as link:
        link.call("whoami")
    assert caplog.messages == [
        "routes.shop names the tool 'refnud', which its server does not have. Did you mean 'refund'?"
    ]


def test_an_exclusion_that_excludes_nothing_is_warned_of(tmp_path, caplog):
    with Linked(shop=MockServer(tmp_path).route(exclude=["refnud", "die"], recheck=0)) as link:
        link.call("whoami")
    assert caplog.messages == [
        "routes.shop names the tool 'refnud', which its server does not have. Did you mean 'refund'?"
    ]


def test_settings_and_routes_can_be_printed():
    routes = configured('[routes.shop]\nurl = "U/hunter2"\naccounts.bob.headers = { A = "hunter2" }')
    assert "hunter2" not in repr([load_settings(), routes, routes["shop"].accounts, routes["shop"].terms])


def test_the_manual_has_every_key_and_its_examples_load():
    page = (DOCS / "routes.md").read_text()
    assert [key for key in Route.__struct_fields__ + ToolTerms.__struct_fields__ if f"`{key}`" not in page] == []
    listed(re.search(r"(?s)```json\n(.*?)```", page)[1], ".mcp.json")
    examples = re.findall(r"(?s)```toml\n(.*?)```", page)
    assert {type(route) for example in examples for route in configured(example).values()} == {Route}
