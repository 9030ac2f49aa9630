"""Ingresses on a real HAProxy."""

import asyncio
import random
import re
import socket
import stat
import string
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import quote

import aiohttp
import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.services.router.ingress_site import running_site
from tests.support import manifests
from tests.support.ingress import backend, ingress, key_pair, manifest, rule
from tests.support.waiting import eventually
from tidelog.services.router.haproxy.config import HOLD_SOCKET
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.haproxy.request_log import RequestLog
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.services.router.routes import FULL_SHARE
from tidelog.shared.config import IngressConfig
from tidelog.shared.model.base import derive_uid
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute


@pytest.fixture
async def site(config, apps):
    """With the Services a, b and c, each in front of the app of that name."""
    async with running_site(config) as site:
        await site.apply(*(site.service(app.name, app.address) for app in apps))
        yield site


def tls(*names):
    return [{"hosts": [f"{name}.test"], "secretName": name} for name in names]


def certificate(values):
    return x509.load_pem_x509_certificate(values["tls.crt"])


async def answers(site, cases):
    return {case: await site.who(*case) for case in cases}


@asynccontextmanager
async def under_load(site, host, **options):
    seen, stop = Counter(), asyncio.Event()

    async def ask():
        while not stop.is_set():
            seen[await site.who(host, **options)] += 1

    async with asyncio.TaskGroup() as group:
        for _ in range(3):
            group.create_task(ask())
        try:
            yield seen
        finally:
            stop.set()


async def test_paths_match_by_whole_segments_and_the_longest_wins(site):
    await site.apply(
        ingress(
            rule("exact.test", "/cart", "a", "Exact"),
            rule("exact.test", "/shelf/", "b", "Exact"),
            rule("prefix.test", "/cart", "a"),
            rule("prefix.test", "/cart/items/", "b"),
            rule("prefix.test", "/help", "c", "ImplementationSpecific"),
            rule("tie.test", "/cart", "a"),
            rule("tie.test", "/cart", "b", "Exact"),
            rule("tie.test", "/", "c", port="http"),
        )
    )
    cases = {
        ("exact.test", "/cart"): "a",
        ("exact.test", "/cart?page=2"): "a",
        ("exact.test", "/cart/"): 404,
        ("exact.test", "/CART"): 404,
        ("exact.test", "/cart/x"): 404,
        ("exact.test", "/shelf/"): "b",
        ("exact.test", "/shelf"): 404,
        ("prefix.test", "/cart"): "a",
        ("prefix.test", "/cart/"): "a",
        ("prefix.test", "/cart/itemsx"): "a",
        ("prefix.test", "/cart/items"): "b",
        ("prefix.test", "/cart/items/7"): "b",
        ("prefix.test", "/carts"): 404,
        ("prefix.test", "/Cart"): 404,
        ("prefix.test", "/help/me"): "c",
        ("prefix.test", "/"): 404,
        ("tie.test", "/cart"): "b",
        ("tie.test", "/cart/"): "a",
        ("tie.test", "/other"): "c",
    }
    assert await answers(site, cases) == cases


async def test_a_host_is_tried_then_its_wildcard_then_no_host_then_the_default(site):
    await site.apply(
        ingress(rule("www.shop.test", "/own", "a"), rule("*.shop.test", "/own/deep", "b"))
    )
    cases = {
        ("www.shop.test", "/own/deep"): "a",
        ("WWW.Shop.Test:8080", "/own"): "a",
        ("www.shop.test.", "/own"): "a",
        ("x.shop.test", "/own/deep"): "b",
        ("x.shop.test", "/own"): 404,
        ("y.x.shop.test", "/own/deep"): 404,
        ("shop.test", "/own/deep"): 404,
        ("www.shop.test/own", "/"): 400,
    }
    assert await answers(site, cases) == cases
    await site.apply(
        ingress(rule("", "/any", "c"), rule("*.shop.test", "/any/x", "b"), name="more"),
        ingress(name="default", defaultBackend=backend("a")),
    )
    cases = {
        ("www.shop.test", "/any/x"): "b",
        ("www.shop.test", "/any"): "c",
        ("www.shop.test", "/else"): "a",
        ("unknown.test", "/any"): "c",
        ("unknown.test", "/else"): "a",
    }
    assert await answers(site, cases) == cases


async def test_a_hosts_requests_never_fall_through_to_another_namespace(site):
    await site.apply(
        ingress(rule("", "/", "a")), ingress(rule("theirs.test", "/x", "a"), namespace="other")
    )
    cases = {("theirs.test", "/"): 404, ("theirs.test", "/x"): 503, ("else.test", "/"): "a"}
    assert await answers(site, cases) == cases


async def test_patterns_match_in_any_case_and_rewrite_the_path(site, apps):
    await site.apply(
        ingress(rule("x.test", "/api(/|$)(.*)", "a"), nginx={"rewrite-target": "/v1/$2"}),
        ingress(rule("x.test", "/u/[0-9]+$", "b"), name="regex", nginx={"use-regex": "true"}),
        ingress(rule("x.test", "/", "c"), name="plain"),
        ingress(rule("x.test", "/odd[\\d-z]$*", "a"), name="odd", nginx={"use-regex": "true"}),
    )
    cases = {("x.test", "/API/a:b?c=d"): "a", ("x.test", "/u/7"): "b", ("x.test", "/apix"): "c"}
    assert await answers(site, cases) == cases
    assert [app.requests[0].raw_path for app in apps] == ["/v1/a:b?c=d", "/u/7", "/apix"]
    assert "is left out" in site.status("odd").problems[0], "RE2 takes it, and PCRE does not"


ROUTE_FIELDS = {
    "direct": {},
    "split": {"share": 0},
    "hop": {"share": 0, "canary": {}, "sticky": True},
}


@pytest.mark.parametrize("way", ROUTE_FIELDS)
async def test_the_pod_sees_the_clients_address_and_scheme_whatever_it_claims(site, apps, way):
    public = site.service("public", apps[0].address, kind="NodePort", **ROUTE_FIELDS[way])
    await site.apply(public, ingress(rule("x.test", "/", "public")))
    forged = "X-Forwarded-For: 1.2.3.4\r\nX-Forwarded-Proto: ftp\r\nX-Real-IP: 1.2.3.4\r\n"
    for scheme, port in (("http", site.http), ("https", site.https)):
        await site.get("x.test", tls=scheme == "https", headers=forged)
        seen = apps[0].requests[-1].headers.items()
        assert sorted((k.lower(), v) for k, v in seen if k.lower().startswith("x-")) == [
            ("x-forwarded-for", "127.0.0.9"),
            ("x-forwarded-host", "x.test"),
            ("x-forwarded-port", str(port)),
            ("x-forwarded-proto", scheme),
            ("x-real-ip", "127.0.0.9"),
        ]


async def test_weights_header_routes_and_websockets_apply(site, apps, client):
    split = site.service(
        "a",
        apps[0].address,
        canary={derive_uid("canary"): apps[1].address},
        share=FULL_SHARE // 4,
        headers=(HeaderRoute("beta", (HeaderMatch("X-Beta", "exact", "1"),)),),
    )
    await site.apply(split, ingress(rule("x.test", "/", "a")))
    assert Counter([await site.who("x.test") for _ in range(20)]) == {"a": 15, "b": 5}
    assert {await site.who("x.test", headers="X-Beta: 1\r\n") for _ in range(4)} == {"b"}
    url = f"wss://127.0.0.1:{site.https}/echo"
    async with client.ws_connect(url, headers={"Host": "x.test"}, ssl=False) as echo:
        await echo.send_str("hello")
        assert await echo.receive_str() == "hello"


async def test_each_rollout_keeps_its_own_weight_which_changes_with_no_reload(site, apps):
    canary = {derive_uid("canary"): apps[1].address}
    await site.apply(
        *(site.service(n, apps[0].address, canary=canary, share=FULL_SHARE // 2) for n in "xy"),
        ingress(rule("x.test", "/", "x"), rule("y.test", "/", "y")),
    )
    worker = await site.worker()
    for percent in (50, 10, 100, 0):
        site.route_fields["x"]["share"] = FULL_SHARE * percent // 100
        await site.settle()
        turns = [(await site.who("x.test"), await site.who("y.test")) for _ in range(10)]
        x, y = map(Counter, zip(*turns, strict=True))
        assert (x["b"], x.total(), y) == (percent // 10, x["a"] + x["b"], {"a": 5, "b": 5})
    assert await site.worker() == worker


async def test_a_browser_gets_a_cookie_only_while_there_is_a_canary(site, apps):
    sticky = site.service("a", apps[0].address, share=0, sticky=True)
    await site.apply(sticky, ingress(rule("x.test", "/", "a")))
    assert "set-cookie" not in (await site.get("x.test")).headers
    site.route_fields["a"] |= {"canary": {derive_uid("b"): apps[1].address}, "share": 500_000}
    await site.settle()
    first = await site.get("x.test")
    cookie = f"Cookie: {first.headers['set-cookie'].partition(';')[0]}\r\n"
    assert {await site.who("x.test", headers=cookie) for _ in range(6)} == {first.body}


async def test_a_request_is_held_until_there_is_a_pod(site, apps):
    asleep = site.service("a", apps[0].address, stable={}, holds_requests=True)
    await site.apply(asleep, ingress(rule("x.test", "/", "a")))
    asked = asyncio.Event()

    def keep_waiting(_, writer):
        asked.set()
        writer.write(b"wait\n")
        writer.close()

    with short_socket_path(site.config.directory / HOLD_SOCKET) as path:
        server = await asyncio.start_unix_server(keep_waiting, path)
    async with server:
        request = asyncio.create_task(site.who("x.test"))
        await asked.wait()
        site.route_fields["a"]["stable"] = {derive_uid("a"): apps[0].address}
        await site.settle()
        assert await request == "a"


@pytest.mark.parametrize("way", ROUTE_FIELDS)
async def test_a_request_counts_once_in_its_pods_metrics(site, apps, way):
    log = RequestLog(site.config.directory)
    listening = asyncio.create_task(log.listen())
    name = f"counted-{way}"
    await site.apply(
        site.service(name, apps[0].address, **ROUTE_FIELDS[way]), ingress(rule("x.test", "/", name))
    )
    totals = Counter()

    def failures():
        for (_, pod), stats in log.take(None).items():
            if pod == derive_uid(name):
                totals.update(requests=stats.requests, failed=stats.failed)
        return totals["failed"]

    assert [await site.who("x.test") for _ in range(3)] == ["a"] * 3
    apps[0].status = 500
    assert await site.who("x.test") == 500
    await eventually(failures)
    listening.cancel()
    assert totals == {"requests": 4, "failed": 1}


@pytest.mark.long
async def test_a_reload_loses_no_request(site, apps):
    await site.apply(ingress(rule("x.test", "/", "a")))
    async with under_load(site, "x.test", tls=True) as seen:
        for share in (0, None, 0):
            worker = await site.worker()
            await site.apply(site.service("a", apps[0].address, share=share))
            assert await site.worker() != worker
    assert seen.keys() == {"a"}


async def test_a_pod_is_in_use_until_its_last_request_through_the_ingress_ends(site, apps):
    await site.apply(ingress(rule("x.test", "/", "a")))
    held = asyncio.create_task(site.who("x.test", "/held"))
    while not apps[0].requests:
        await asyncio.sleep(0.01)
    site.route_fields["a"] = {"stable": {derive_uid("next"): apps[1].address}}
    await site.settle()
    assert derive_uid("a") in {pod for _, pod in site.applied.in_use}
    assert await site.who("x.test") == "b"
    apps[0].release.set()
    assert await held == "a"


@asynccontextmanager
async def grpc_server(name, values=None):
    async def who(_request, _context):
        return name.encode()

    server = grpc.aio.server()
    methods = {"Who": grpc.unary_unary_rpc_method_handler(who)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", methods)])
    if values:
        credentials = grpc.ssl_server_credentials([(values["tls.key"], values["tls.crt"])])
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        await server.stop(None)


async def grpc_calls(address, values=None):
    """Twenty calls on one connection."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "rpc.test")]
    if values:
        credentials = grpc.ssl_channel_credentials(values["tls.crt"])
        channel = grpc.aio.secure_channel(address, credentials, options)
    else:
        channel = grpc.aio.insecure_channel(address, options)
    async with channel:
        who = channel.unary_unary("/Test/Who")
        return Counter([(await who(b"", timeout=20)).decode() for _ in range(20)])


async def test_grpc_is_balanced_and_split_by_request_inside_and_outside(site):
    async with grpc_server("x") as x, grpc_server("y") as y:
        values = key_pair("rpc.test")
        await site.apply(
            site.service("rpc", x, "grpc"),
            await site.secret("rpc", values),
            ingress(rule("rpc.test", "/", "rpc"), tls=tls("rpc")),
        )
        for fields, expected in (
            ({"stable": {"1": x, "2": y}}, {"x": 10, "y": 10}),
            ({"stable": {"1": x}, "canary": {"2": y}, "share": FULL_SHARE // 4}, {"x": 15, "y": 5}),
        ):
            site.route_fields["rpc"] = fields
            await site.settle()
            assert await grpc_calls(site.applied.listeners[-1].address) == expected
            assert await grpc_calls(f"127.0.0.1:{site.https}", values) == expected


async def test_a_backend_that_speaks_tls_is_reached_by_tls(site):
    values = key_pair("rpc.test")
    async with grpc_server("x", values) as x:
        await site.apply(site.service("rpc", x, "grpc"), await site.secret("rpc", values))
        assert await grpc_calls(site.applied.listeners[-1].address, values) == {"x": 20}
        grpcs = {"backend-protocol": "GRPCS"}
        await site.apply(ingress(rule("rpc.test", "/", "rpc"), tls=tls("rpc"), nginx=grpcs))
        assert await grpc_calls(f"127.0.0.1:{site.https}", values) == {"x": 20}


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


async def test_a_thousand_hosts_are_added_at_once_with_no_reload(site):
    await site.apply(ingress(rule("x.test", "/", "a")))
    worker = await site.worker()
    await site.apply(ingress(*(rule(f"h{n}.test", "/", "abc"[n % 3]) for n in range(1000))))
    assert [await site.who(f"h{n}.test") for n in (0, 500, 997, 1000)] == ["a", "c", "b", 404]
    assert await site.worker() == worker


async def test_nothing_listens_without_an_ingress_and_no_key_stays(site):
    await site.apply(await site.secret("x"), ingress(rule("x.test", "/", "a"), tls=tls("x")))
    assert site.status().https_address == f"127.0.0.1:{site.https}"
    await site.delete("Ingress", "web")
    assert not any(
        "ingress" in name for name in (await site.proxy.master.status()).current.frontends
    )
    assert not list(site.config.directory.rglob("*.pem"))


async def test_a_port_that_is_taken_is_replaced_until_it_is_free(site):
    with socket.create_server(("127.0.0.1", site.http)):
        await site.apply(ingress(rule("", "/", "a")))
        status = site.status()
        port = status.address.rpartition(":")[2]
        assert status.problems[0].startswith(f"HTTP is on port {port}, as 127.0.0.1:{site.http}")
        async with aiohttp.request("GET", f"http://{status.address}") as response:
            assert await response.text() == "a"
    await site.settle()
    assert (await site.who("x.test"), site.status().problems) == ("a", ())


async def test_a_new_router_moves_the_listener_and_repairs_the_files(site):
    await site.apply(ingress(rule("x.test", "/", "a")))
    for file in (site.config.directory / "ingress").iterdir():
        file.write_text("damaged (")
    moved = replace(site.config, ingress=IngressConfig("127.0.0.8", site.http, site.https))
    applied = await HAProxy(moved).apply(site.routes(), site.controller.plan)
    assert applied.ingress.address == f"127.0.0.8:{site.http}"
    url = f"https://127.0.0.8:{site.https}"
    async with aiohttp.ClientSession(headers={"Host": "x.test"}) as session:
        assert await (await session.get(url, ssl=False)).text() == "a"


PIECES = [
    *string.punctuation,
    *("a", "B", " ", "é", "\n", "\r", "\t", "\0", "%2f", "%[src]", "${HOME}", "\\1", "\\x41"),
    *("<<", "; show info", "\\;", "@1 ", "-i", "#0x1"),
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
async def test_hosts_paths_patterns_and_rewrites_stay_text(site, apps, seed):
    """Whatever the reader accepts matches just itself, added live, loaded from disk and removed."""
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 5)))

    cases = []
    while len(cases) < 60:
        host = f"h{len(cases)}{text() if chance.random() < 0.2 else ''}.test"
        path, target, nginx = f"/p{text()}x", f"/t{text()}x", {}
        sent = quote(path, safe=re.sub("[?#]", "", string.punctuation))
        if (form := len(cases) % 3) == 1:
            nginx = {"use-regex": "true"}
            path = f"{re.escape(sent)}$"
        elif form == 2:
            path, sent, nginx = "/old", "/old", {"rewrite-target": target}
        source = manifest(rule(host, path, "a", "Exact"), name=f"i{len(cases)}", nginx=nginx)
        if not (found := manifests.read(source)).errors:
            cases.append((found.documents[0], host, sent, target if form == 2 else sent))

    async def check():
        for _, host, sent, received in cases:
            assert await site.who(host, sent) == "a", (host, sent)
            assert apps[0].requests[-1].raw_path == received
            assert await site.who(host, f"{sent}y") == 404
        assert await site.who("bystander.test") == "b"

    await site.apply(ingress(rule("bystander.test", "/", "b")))
    worker = await site.worker()
    await site.apply(*(document for document, *_ in cases))
    await check()
    assert await site.worker() == worker
    await site.apply(site.service("causes-a-reload", apps[0].address))
    await check()
    await site.apply(*(ingress(rule(h, "/new", "c"), name=each.name) for each, h, *_ in cases))
    assert site.applied.ingress.problems == ()
    assert {await site.who(host, sent) for _, host, sent, _ in cases} == {404}
