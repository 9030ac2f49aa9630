"""What happens to a request on its way from an Ingress to a pod."""

import asyncio
from collections import Counter

import pytest

from tests.services.router.ingress_site import under_load
from tests.support.ingress import ingress, rule
from tests.support.waiting import eventually
from tidelog.services.router.haproxy.config import HOLD_SOCKET
from tidelog.services.router.haproxy.request_log import RequestLog
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.services.router.routes import FULL_SHARE
from tidelog.shared.model.base import derive_uid
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute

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
