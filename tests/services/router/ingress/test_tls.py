"""Redirects to HTTPS, and which certificate a real HAProxy serves."""

import stat

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.services.router.ingress_site import tls, under_load
from tests.support.ingress import ingress, key_pair, rule


def certificate(values):
    return x509.load_pem_x509_certificate(values["tls.crt"])


async def test_a_host_with_tls_is_redirected_unless_its_ingress_says_not_to(site):
    await site.apply(
        ingress(rule("x.test", "/", "a"), rule("plain.test", "/", "a"), tls=tls("x")),
        ingress(rule("x.test", "/open", "b"), name="open", nginx={"ssl-redirect": "false"}),
    )
    moved = await site.get(f"x.test:{site.http}", "/a?b=c")
    assert (moved.status, moved.headers["location"]) == (308, f"https://x.test:{site.https}/a?b=c")
    assert [await site.who("x.test", "/open"), await site.who("plain.test")] == ["b", "a"]
    waiting = await site.get("x.test", tls=True)
    assert (waiting.body, site.status().certificates[0].state) == ("a", "Pending")
    assert waiting.certificate.subject.rfc4514_string() == "CN=Tidelog default certificate"


@pytest.mark.long
async def test_routes_and_certificates_change_with_no_reload_and_no_lost_request(site):
    await site.apply(await site.secret("x"), ingress(rule("x.test", "/", "a"), tls=tls("x")))
    worker = await site.worker()
    async with under_load(site, "x.test", tls=True) as seen:
        for turn, (path, name) in enumerate(zip(["/", "/.*"] * 4, "bcabcabc", strict=True)):
            values = key_pair("x.test")
            await site.apply(
                await site.secret("x", values),
                ingress(rule("x.test", path, name), tls=tls("x"), nginx={"use-regex": "true"}),
                ingress(rule(f"{turn}.test", "/", "a"), name="other"),
            )
            response = await site.get("x.test", tls=True)
            assert (response.body, response.certificate) == (name, certificate(values))
    assert seen.keys() <= set("abc")
    assert await site.worker() == worker
    assert await site.who("0.test") == 404
    files = list((site.config.directory / "ingress").glob("*.pem"))
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]


async def test_a_bad_certificate_is_refused_by_name_and_harms_no_site(site, apps):
    good, first = key_pair("good.test"), key_pair("bad.test")
    await site.apply(
        await site.secret("good", good),
        await site.secret("bad", first),
        ingress(rule("good.test", "/", "a"), rule("bad.test", "/", "b"), tls=tls("good", "bad")),
    )
    weak = key_pair("bad.test", key=rsa.generate_private_key(65537, 1024))
    for values, why in (
        (first | {"tls.key": good["tls.key"]}, "does not match"),
        (first | {"tls.crt": b"\n\nshow info"}, "not valid PEM"),
        ({"tls.crt": first["tls.crt"]}, "has no tls.key"),
        (weak, "HAProxy cannot load it"),
    ):
        await site.apply(await site.secret("bad", values))
        valid, refused = site.status().certificates
        assert valid.expires == certificate(good).not_valid_after_utc.timestamp()
        assert (refused.secret, refused.state) == ("bad", "Invalid")
        assert why in refused.message
    await site.apply(site.service("causes-a-reload", apps[0].address))
    assert (await site.get("good.test", tls=True)).certificate == certificate(good)
    assert (await site.get("bad.test", tls=True)).certificate == certificate(first)


async def test_a_second_secret_for_a_host_says_that_the_first_is_served(site):
    first, second = key_pair("x.test"), key_pair("x.test")
    await site.apply(await site.secret("x", first), ingress(rule("x.test", "/", "a"), tls=tls("x")))
    other = [{"hosts": ["x.test"], "secretName": "other"}]
    await site.apply(
        await site.secret("other", second),
        ingress(rule("x.test", "/b", "b"), name="younger", tls=other),
    )
    assert (await site.get("x.test", tls=True)).certificate == certificate(first)
    assert "x.test is served with Secret x" in site.status("younger").certificates[0].message
    await site.apply(await site.secret("other", {"tls.crt": second["tls.crt"]}))
    assert site.status("younger").certificates[0].message == (
        "it has no tls.key, and x.test is served with Secret x, which was named for it first"
    )
    await site.apply(await site.secret("other", second))
    await site.delete("Ingress", "web")
    assert (await site.get("x.test", tls=True)).certificate == certificate(second)
    assert site.status("younger").certificates[0].message == ""
