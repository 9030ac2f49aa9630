"""The ACME client, against Pebble and against servers that misbehave."""

import ssl
import time
from email.utils import formatdate
from functools import partial

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509

from tests.support.haproxy import App, running
from tests.support.pebble import running_pebble
from tidelog.local.home.ports import pick_port
from tidelog.services.router.acme.client import AcmeAuthority, AcmeError
from tidelog.services.router.acme.keys import AccountKey
from tidelog.shared.config import Acme


@pytest.fixture
def key(tmp_path):
    return tmp_path / "account.key"


async def order(acme, key, hosts):
    return await AcmeAuthority(acme, key).order(hosts, 60)


class Site(App):
    """Answers challenges as a router does, with its name as the thumbprint."""

    async def handle(self, request):
        return web.Response(text=f"{request.path.rpartition('/')[2]}.{self.name}")


@pytest.mark.long
async def test_pebble_issues_a_certificate_only_to_the_key_that_the_site_names(
    key, tmp_path, monkeypatch
):
    async with running(Site(AccountKey(key).thumbprint)) as site:
        with running_pebble(tmp_path, int(site.address.partition(":")[2])) as pebble:
            acme = Acme(pebble.directory, "ops@example.com")
            with pytest.raises(AcmeError, match="certificate verify failed"):
                await order(acme, key, ["a.test"])
            trust = ssl.create_default_context(cafile=pebble.own_certificate)
            connector = partial(aiohttp.TCPConnector, ssl=trust)
            monkeypatch.setattr(aiohttp.client, "TCPConnector", connector)
            chain, _, issued = await order(acme, key, ["a.test", "b.test"])
            leaf = x509.load_pem_x509_certificates(chain)[0]
            names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            assert sorted(names.get_values_for_type(x509.DNSName)) == ["a.test", "b.test"]
            assert issued.not_after - issued.not_before == pytest.approx(3600, abs=1)
            site.name = "another"
            with pytest.raises(AcmeError, match="unauthorized: ") as failure:
                await order(Acme(pebble.directory, "new@example.com"), key, ["c.test"])
            assert failure.value.refused


def test_the_account_key_is_private_and_lasts_unless_it_is_damaged(key):
    first = AccountKey(key).thumbprint
    assert key.stat().st_mode & 0o777 == 0o600
    assert AccountKey(key).thumbprint == first
    key.write_bytes(key.read_bytes()[:50])
    assert first != AccountKey(key).thumbprint == AccountKey(key).thumbprint


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, lambda: "7200", 7200),
        (429, lambda: formatdate(time.time() + 7200, usegmt=True), 7200),
        (503, lambda: "600", 600),
        (429, lambda: "9" * 400, 30 * 86400),
        (429, lambda: "soon", 0),
    ],
)
async def test_retry_after_is_read_as_seconds_or_as_a_date(key, status, header, seconds):
    app = App('{"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too\\nmany."}')
    app.status, app.headers = status, {"Retry-After": header()}
    async with running(app):
        with pytest.raises(AcmeError, match=r"^rateLimited: too many$") as failure:
            await order(Acme(f"http://{app.address}/dir"), key, ["a.test"])
    assert failure.value.retry_after == pytest.approx(seconds, abs=60)
    assert failure.value.refused == (status == 429)


async def test_a_server_that_is_absent_or_no_authority_gives_a_clear_error(key):
    async with running(App("<html>")) as app:
        for address, message in (
            (app.address, "gave an answer that is not ACME"),
            (f"127.0.0.1:{pick_port()}", "did not answer"),
        ):
            with pytest.raises(AcmeError, match=message) as failure:
                await order(Acme(f"http://{address}/dir"), key, ["a.test"])
            assert not failure.value.refused


async def test_no_test_can_reach_a_real_authority(key, monkeypatch):
    monkeypatch.setattr(aiohttp.ClientSession, "request", lambda *_, **__: pytest.fail("it sent"))
    with pytest.raises(AcmeError, match="is not loopback"):
        await order(Acme("https://authority.invalid/dir"), key, ["a.test"])
