import ssl

import aiohttp
import click
import pytest
from msgspec.structs import replace

from tests.support.api import TOKEN, serving
from tidelog.cli.hosting import https_options
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import pick_port
from tidelog.local.hosts import certificates


def certified(folder):
    """A file with a certificate for loopback and its key, and a client's trust in it."""
    home = Home.prepare(folder, nats_port=1, api_port=2)
    home = Home(home.path, replace(home.profile, address="127.0.0.1"))
    certificates.renew(home)
    return home.certificate_file, ssl.create_default_context(cadata=certificates.authority(home))


async def test_https_takes_up_a_renewed_certificate_and_outlasts_a_broken_one(tmp_path):
    (file, old), (renewed, new) = certified(tmp_path / "old"), certified(tmp_path / "new")
    https = https_options.read(f"127.0.0.1:{pick_port()}", file, None, kept=None)

    async def status(trust):
        url, headers = (
            f"https://127.0.0.1:{https.port}/metrics",
            {"Authorization": f"Bearer {TOKEN}"},
        )
        async with aiohttp.ClientSession() as client:
            return (await client.get(url, headers=headers, ssl=trust)).status

    async with serving(https=https):
        assert await status(old) == 200
        file.write_text("halfway")
        assert await status(old) == 200
        renewed.replace(file)
        assert await status(new) == 200
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await status(old)


def test_https_is_kept_until_it_is_turned_off_and_bad_files_are_named(tmp_path):
    assert https_options.read(None, None, None, kept="as it was") == "as it was"
    assert https_options.read("off", None, None, kept="as it was") is None
    (junk := tmp_path / "junk.pem").write_text("junk")
    with pytest.raises(click.UsageError, match="ADDRESS:PORT"):
        https_options.read("7443", junk, None, kept=None)
    with pytest.raises(click.ClickException, match=r"junk\.pem cannot serve HTTPS"):
        https_options.read("[::1]:7443", junk, None, kept=None)
