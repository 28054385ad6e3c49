"""Pages over TLS on loopback. Each test has a Chromium of its own, which trusts the one key that the test made."""

import base64
import datetime
import hashlib
import itertools
import shlex
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.browsing import ref
from support.executions import only_wait
from support.site import Raw, Site, attachment, redirect

from interlock import UnknownOutcome
from interlock.tools import browser
from interlock.tools.browser.locating import find_browser

pytestmark = pytest.mark.usefixtures("own_store")

SHOP = """<form method=post action=/buy><button>Buy</button></form>
<button onclick="fetch('/buy', {method: 'POST'}).then(() => out.append('Bought'), () => out.append('Failed'))"
>Fetch</button><p id=out>"""


def certify(path):
    """Returns a server's TLS settings, and the hash by which Chromium knows its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(path)
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    return tls, base64.b64encode(hashlib.sha256(public).digest()).decode()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    tls, known_as = certify(tmp_path / "site.pem")
    command = shlex.join([find_browser(None), f"--ignore-certificate-errors-spki-list={known_as}"])
    (trusting := tmp_path / "trusting").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    trusting.chmod(0o700)
    monkeypatch.setenv("INTERLOCK_BROWSER", str(trusting))
    return tls


@pytest.fixture
def site(tls):
    with Site(tls) as site:
        yield site


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_write_whose_connection_closes_unanswered_is_not_sent_again(tls, site, agent, version):
    tls.maximum_version = ssl.TLSVersion[version]
    shop = site.page(SHOP)
    for goodbye, button in itertools.product((False, True), ("Buy", "Fetch")):
        site.page(Raw(tls_goodbye=goodbye), "/buy")
        site.requests.clear()
        clicked = agent.begin(browser.click, ref(agent.visit(shop), button))
        agent.runtime.resolve(only_wait(agent.handle, "reconciliation").effect_id, "abandon")
        with pytest.raises(UnknownOutcome):
            clicked()
        assert "may or may not have taken effect" in agent.snapshot().text
        assert button == "Buy" or agent.wait("Failed").met
        assert len(site.writes) == 1, (goodbye, button)


def test_answered_writes_and_repeated_reads_go_as_usual(site, agent):
    shop = site.page(SHOP)
    ends_by_closing = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\nThanks"
    for answer in ("Thanks", redirect(site.page("Thanks")), Raw(ends_by_closing), Raw(ends_by_closing, True)):
        site.page(answer, "/buy")
        assert "may or may not" not in agent.click(ref(agent.visit(shop), "Buy")).text
        assert "Thanks" in agent.snapshot().text
        agent.click(ref(agent.visit(shop), "Fetch"))
        assert agent.wait("Bought").met
    site.page(attachment("receipt.txt", "Paid"), "/buy")
    agent.click(ref(agent.visit(shop), "Buy"))
    assert [each.complete for each in agent.downloads().downloads] == [True]
    assert len(site.writes) == 9

    flaky = site.page(lambda _: "Here" if len(site.got("/flaky")) > 1 else Raw(), "/flaky")
    assert "Here" in agent.visit(flaky).text


def test_origins_and_certificates_are_checked(site, start, tmp_path):
    agent = start(browser_denied_origins=[site.other_site])
    with pytest.raises(browser.OffLimits):
        agent.open(site.page(redirect(f"{site.other_site}/denied")))
    agent.open(site.page(f"<script>fetch('{site.other_site}/denied').catch(() => document.write('No'))</script>"))
    assert agent.wait("No").met and not site.got("/denied")
    with Site(certify(tmp_path / "stranger.pem")[0]) as stranger:
        with pytest.raises(browser.BrowserRefused, match="ERR_CERT"):
            agent.open(stranger.page("Hello"))
        assert not stranger.requests
