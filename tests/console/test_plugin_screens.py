"""Capabilities, plugins and their workbenches in the console."""

from playwright.sync_api import expect
from support.browser import PHONE, assert_accessible, intercept
from support.plugins import Vendor, install_over_http, till

HOSTILE = "<img src=//example.invalid/a onerror=window.ran=1><script>window.ran=1</script>\u202egnp"
SHOWN = HOSTILE.replace("\u202e", "U+202E")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_publisher_is_trusted_and_a_plugin_installed_disabled_and_removed(server, browser, tmp_path, shop):
    vendor = Vendor(tmp_path)
    server.start()
    page = browser.open("/plugins")
    dialog = page.get_by_role("dialog")

    def upload(version):
        button(page, "Install a plugin").click()
        archive = {"name": "a.plugin", "mimeType": "", "buffer": vendor.sign(till(shop, version=version))}
        dialog.locator("input[type=file]").set_input_files(archive)
        button(dialog, "Install").click()

    expect(page.get_by_text("No plugin is installed")).to_be_visible()
    upload("2")
    expect(dialog.get_by_role("alert")).to_contain_text("The key that signed it is not trusted")
    assert_accessible(page)
    button(dialog, "Cancel").click()
    expect(button(page, "Install a plugin")).to_be_focused()
    button(page, "Trust a publisher").click()
    expect(dialog).to_contain_text("all of the server's rights")
    dialog.get_by_label("Name").fill("Acme Ltd")
    dialog.get_by_label("Public key").fill(vendor.public_key)
    button(dialog, "Trust").click()
    expect(dialog).to_have_count(0)
    upload("2")
    expect(page.get_by_role("heading", name="Pay someone")).to_be_visible()

    page.goto("/plugins")
    upload("1")
    button(dialog, "Install the older version").click()
    button(page, "Disable").click()
    expect(page.get_by_role("note")).to_contain_text("It is disabled")
    assert [(each["version"], each["state"]) for each in server.api.read("/plugins")["items"]] == [("1", "disabled")]
    button(page, "Enable").click()
    expect(button(page, "Pay")).to_be_visible()

    reader = browser.open("/plugins/till", token=server.token("read"))
    expect(reader.get_by_text("Making calls needs the control permission.")).to_be_visible()
    expect(reader.get_by_role("main").get_by_role("button")).to_have_count(0)

    page.goto("/plugins")
    button(page, "Stop trusting").click()
    button(dialog, "Stop trusting").click()
    expect(page.get_by_role("list", name="Installed")).to_contain_text("The key that signed it is not trusted")
    page.get_by_role("link", name="till").click()
    button(page, "Remove").click()
    button(dialog, "Remove").click()
    expect(page.get_by_text("No plugin is installed")).to_be_visible()


def test_a_button_passes_the_gate_and_a_lost_reply_pays_once(server, browser, processes, tmp_path, shop):
    processes.write("policy.toml", '[[rule]]\nname = "not b"\ndecision = "deny"\nwhen = \'args.name == "b"\'')
    install_over_http(server.start(INTERLOCK_POLICY="policy.toml").api, tmp_path, till(shop))
    page = browser.open("/plugins/till")
    bench = page.get_by_role("region", name="Pay someone")

    intercept(page, "**/press", lambda route: (route.fetch(), route.abort()), times=1)
    bench.get_by_label("Name").fill("a")
    button(bench, "Pay").click()
    expect(bench.get_by_text("Delivery unknown")).to_be_visible()
    expect(button(bench, "Pay")).to_be_disabled()
    page.reload()
    button(bench, "Retry sending").click()
    expect(bench.get_by_role("article")).to_contain_text("Allow till.pay?")
    assert (len(server.api.read("/executions")["items"]), shop.names) == (1, [])
    assert_accessible(page)
    button(bench, "Approve").press("Enter")
    expect(bench).to_contain_text("receipt-1")

    button(bench, "Start another").click()
    bench.get_by_label("Name").fill("b")
    button(bench, "Pay").dblclick()
    expect(bench).to_contain_text("refused it. It was not run.")
    expect(bench).to_contain_text("'not b'")
    assert (len(server.api.read("/executions")["items"]), shop.names) == (2, ["a"])


def test_contracts_are_in_plain_words_and_a_publishers_text_stays_text(server, browser, tmp_path, shop):
    manifest = f"""
        name = "odd"
        version = "1"
        description = "{HOSTILE}"
        capabilities = ["tools:look"]
        [[workbench]]
        id = "a"
        title = "{HOSTILE}"
        description = "{HOSTILE}"
        button = "{HOSTILE}"
        capability = "look"
        fields = [{{ name = "word", label = "{HOSTILE}", help = "{HOSTILE}" }}]
        arguments = {{ fixed = "{HOSTILE}" }}
    """
    tools = f"""
        from interlock import capability

        @capability(operation="query", untrusted=True, target={HOSTILE!r}, secrets=["mail_token"])
        def look(word: str, fixed: str) -> str:
            {HOSTILE!r}
            return fixed
    """
    skill = f'---\nname: a\ndescription: "{HOSTILE}"\n---\nText.'
    files = {"plugin.toml": manifest, "tools.py": tools, "skills/a/SKILL.md": skill}
    install_over_http(server.start(MAIL_TOKEN="a-mail-token").api, tmp_path, till(shop), files)

    page = browser.open("/capabilities")
    main = page.get_by_role("main")
    page.get_by_role("searchbox").fill("pays till.pay_for_apps")
    expect(main.get_by_role("button")).to_have_count(1)
    main.get_by_role("button").click()
    for words in ("It changes something outside.", "It asks first", "never blindly sent again", "Apps, Workflows"):
        expect(main.get_by_text(words)).to_be_visible()

    for options in ({}, {"theme": "dark", "size": PHONE, "language": "zh-CN"}):
        page = browser.open("/plugins", **options)
        for path in ("/plugins", "/plugins/odd", "/plugins/odd?tab=skills", "/capabilities"):
            page.goto(path)
            main = page.get_by_role("main")
            expect(main).to_contain_text(SHOWN)
            if path == "/capabilities":
                main.get_by_role("button", name="odd.look").click()
                expect(main.get_by_text("mail_token")).to_be_visible()
            if path == "/plugins/odd":
                main.get_by_role("textbox").fill("a")
                main.locator("[type=submit]").click()
                expect(main.get_by_text(f'"{SHOWN}"', exact=True)).to_be_visible()
            assert ("\u202e" in main.inner_text(), main.locator("img, script").count()) == (False, 0)
            assert page.evaluate("[window.ran, document.documentElement.scrollWidth > innerWidth]") == [None, False]
            assert_accessible(page)
