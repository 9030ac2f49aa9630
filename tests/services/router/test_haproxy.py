"""The router's proxy, on a real HAProxy and real sockets."""

import asyncio
import dataclasses
import os
import secrets
import signal
import socket
import sys
from collections import Counter
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest
from msgspec.structs import replace

from tests.support.haproxy import App, running
from tests.support.waiting import eventually
from tidelog.local.home.folder import HAPROXY
from tidelog.local.home.ports import pick_port
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.haproxy.request_log import RequestLog
from tidelog.services.router.router import Applied
from tidelog.services.router.routes import FULL_SHARE, Route
from tidelog.shared.model.base import Ref
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute, Listener


def pool(*apps):
    return {app.name: app.address for app in apps}


def route(*apps, protocol="HTTP", port=None, node_port=None, public=False, **rest):
    service = Ref("Service", "default", "web", secrets.token_hex(8))
    listener = Listener(port or pick_port(), node_port, protocol)
    return Route(service, listener, public, pool(*apps), **{"share": 0, **rest})


def changed(given, **changes):
    return dataclasses.replace(given, **changes)


async def serve(proxy, *routes):
    """Returns the first one's URL."""
    first, *_ = (await proxy.apply(routes)).listeners
    assert first.address, first.problem
    return f"http://{first.address}"


async def fetch(client, url, method="GET", **headers):
    async with client.request(method, url, headers=headers) as response:
        return await response.text() if response.ok else response.status


async def answers(client, url, times):
    return Counter([await fetch(client, url) for _ in range(times)])


async def pods_in_use(proxy, *routes):
    own = routes[0].service.uid
    return {pod for service, pod in (await proxy.apply(routes)).in_use if service == own}


async def test_a_share_is_exact_whatever_the_pod_counts_and_takes_no_reload(proxy, client, apps):
    a, b, c = apps
    web = route(a, canary=pool(b, c), share=FULL_SHARE // 100)
    url = await serve(proxy, web)
    worker = (await proxy.master.status()).current.pid
    assert (await answers(client, url, 200))["a"] == 198
    for percent in (65, 100, 0):
        await serve(proxy, changed(web, share=percent * FULL_SHARE // 100))
        assert (await answers(client, url, 20))["a"] == (100 - percent) // 5
    await serve(proxy, changed(web, stable=pool(c), canary=None, share=0))
    assert await answers(client, url, 5) == {"c": 5}
    assert (await proxy.master.status()).current.pid == worker


async def test_a_version_with_no_pod_that_answers_gets_no_traffic(proxy, client, apps):
    a, b, _ = apps
    web = route(a, canary={}, share=FULL_SHARE // 2)
    url = await serve(proxy, web)
    assert await answers(client, url, 4) == {"a": 4}
    await serve(proxy, changed(web, canary={"dead": f"127.0.0.1:{pick_port()}"}))
    assert await answers(client, url, 4) == {"a": 4}
    await serve(proxy, changed(web, stable={}, canary=pool(b)))
    assert await answers(client, url, 4) == {"b": 4}
    await serve(proxy, changed(web, stable={}))
    assert await answers(client, url, 1) == {503: 1}


async def test_header_routes_take_a_users_text_as_text(proxy, client, apps):
    a, b, _ = apps
    odd = "-i \"a\" 'b' ${HOME} %[src] } # \\ é, x"
    headers = (
        HeaderRoute("exact", (HeaderMatch("x-it's#$", "exact", odd),)),
        HeaderRoute(
            "both", (HeaderMatch("user", "prefix", "qa-"), HeaderMatch("v", "regex", r"\d+"))
        ),
        HeaderRoute("lines", (HeaderMatch("user", "exact", "x\n    bind :1"),)),
        HeaderRoute("broken", (HeaderMatch("user", "regex", "(("),)),
        HeaderRoute("nameless", (HeaderMatch("a b)", "exact", ""),)),
    )
    [listener] = (await proxy.apply([route(a, canary=pool(b), headers=headers)])).listeners
    assert listener.problem.count("is left out") == 2
    assert "'broken' is left out: its regex is wrong" in listener.problem
    for sent, expected in (
        ({"x-it's#$": odd}, "b"),
        ({"x-it's#$": "x"}, "a"),
        ({"user": "qa-1", "v": "12"}, "b"),
        ({"user": "qa-1", "v": "12a"}, "a"),
        ({"user": "qa-1"}, "a"),
    ):
        assert await fetch(client, f"http://{listener.address}", **sent) == expected


async def test_a_pod_is_told_where_a_request_came_from(proxy, client, apps):
    a = apps[0]
    url = await serve(proxy, route(a))
    await fetch(client, url)
    await fetch(client, url, **{"X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"})
    direct, proxied = (request.headers for request in a.requests)
    assert [direct[f"X-Forwarded-{name}"] for name in ("For", "Proto", "Host", "Port")] == [
        "127.0.0.1",
        "http",
        url.removeprefix("http://"),
        url.rpartition(":")[2],
    ]
    assert proxied.getall("X-Forwarded-Proto") == ["https"]
    assert "X-Forwarded-Port" not in proxied
    assert proxied.getall("X-Forwarded-For") == ["192.0.2.1", "127.0.0.1"]


@pytest.mark.parametrize("name", ["X-Forwarded-Host", "X-Forwarded-Port"])
async def test_a_header_from_a_proxy_in_front_gets_no_second_value(proxy, client, apps, name):
    await fetch(client, await serve(proxy, route(apps[0])), **{name: "443"})
    [request] = apps[0].requests
    assert request.headers.getall(name) == ["443"]
    assert request.headers.getall("X-Forwarded-Proto") == ["http"]


@pytest.mark.parametrize("count", [1, 120])
async def test_30_kib_of_headers_pass_both_ways(proxy, apps, count):
    a = apps[0]
    a.headers = {f"x-{n:03}": "a" * (30 * 1024 // count - len("x-000: \r\n")) for n in range(count)}
    url = await serve(proxy, route(a))
    async with aiohttp.ClientSession(max_field_size=2**16) as client:
        async with client.get(url, headers=a.headers) as response:
            assert a.headers.items() <= dict(response.headers).items()
        assert a.headers.items() <= dict(a.requests[0].headers).items()
        assert await fetch(client, url, cookie="a" * 33_000) in {400, 431}
        a.headers = {"set-cookie": "a" * 33_000}
        assert await fetch(client, url) == 502


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a second loopback address")
async def test_a_public_service_does_not_believe_where_a_stranger_says_it_is(proxy, apps):
    url = await serve(proxy, route(apps[0], public=True))
    elsewhere = aiohttp.TCPConnector(local_addr=("127.0.0.2", 0))
    async with aiohttp.ClientSession(connector=elsewhere) as client:
        await fetch(client, url, **{"X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"})
    [request] = apps[0].requests
    assert request.headers.getall("X-Forwarded-For") == ["127.0.0.2"]
    assert request.headers.getall("X-Forwarded-Proto") == ["http"]


async def test_only_a_request_that_can_have_had_no_effect_is_tried_again(proxy, client, apps):
    a, b, _ = apps
    a.hangs_up = True
    web = route(a, b)
    url = await serve(proxy, web)
    assert await answers(client, url, 6) == {"b": 6}
    assert a.requests
    a.requests.clear(), b.requests.clear()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as fresh:
        posted = Counter([await fetch(fresh, url, "POST") for _ in range(6)])
    assert posted == {502: len(a.requests), "b": len(b.requests)}
    assert a.requests
    await serve(proxy, changed(web, stable=pool(b) | {"dead": f"127.0.0.1:{pick_port()}"}))
    assert [await fetch(client, url, "POST") for _ in range(4)] == ["b"] * 4


async def test_a_request_that_crashes_its_pod_is_tried_on_only_one_more(proxy, client, apps):
    for app in apps:
        app.hangs_up = True
    assert await fetch(client, await serve(proxy, route(*apps))) == 502
    assert sorted(len(app.requests) for app in apps) == [0, 1, 1]


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_request_gets_past_three_pods_that_have_just_died(proxy, client, apps, method):
    async with AsyncExitStack() as stack:
        dying = [await stack.enter_async_context(running(App(name))) for name in "xyz"]
        url = await serve(proxy, route(*dying, apps[0]))
    assert [await fetch(client, url, method) for _ in range(4)] == ["a"] * 4


async def test_a_client_that_leaves_is_passed_on_and_counted(home, proxy, client, apps):
    a, b, _ = apps
    log = RequestLog(home.router_directory)
    listening = asyncio.create_task(log.listen())
    web = route(a, b)
    held = asyncio.create_task(fetch(client, f"{await serve(proxy, web)}/held"))
    [request] = await eventually(lambda: a.requests + b.requests)
    held.cancel()
    await eventually(lambda: request.transport is None)
    [stats] = await eventually(
        lambda: [each for (uid, _), each in log.take(None).items() if uid == web.service.uid]
    )
    listening.cancel()
    assert (stats.requests, stats.abandoned, stats.failed) == (1, 1, 0)
    assert a.requests + b.requests == [request]


@pytest.mark.parametrize("reloads", [False, True])
@pytest.mark.parametrize("protocol", ["HTTP", "TCP"])
async def test_a_pod_is_in_use_until_its_last_request_ends(config, client, apps, protocol, reloads):
    a, b, _ = apps
    web = route(a, protocol=protocol)
    url = await serve(HAProxy(config), web)
    held = asyncio.create_task(fetch(client, f"{url}/held", Connection="close"))
    await eventually(lambda: a.requests)
    # A new router, which knows only what HAProxy tells it.
    proxy, routes = HAProxy(config), [changed(web, stable=pool(b)), *[route()] * reloads]
    assert await pods_in_use(proxy, *routes) == {"a", "b"}
    assert await fetch(client, url) == "b"
    a.release.set()
    assert await held == "a"

    async def drained():
        return await pods_in_use(proxy, *routes) == {"b"}

    await eventually(drained)


async def test_a_connection_from_before_a_reload_follows_later_changes(proxy, client, apps):
    a, b, _ = apps
    web, other = route(a), route()
    url = await serve(proxy, web)
    async with client.ws_connect(f"{url}/echo") as echo:
        assert await fetch(client, url) == "a"
        await serve(proxy, web, other)
        await serve(proxy, changed(web, stable=pool(b)), other)
        assert await fetch(client, url) == "b"
        assert b.requests[0].headers.getall("X-Forwarded-For") == ["127.0.0.1"]
        await echo.send_str("still here")
        assert await echo.receive_str() == "still here"


async def test_no_request_is_lost_to_reloads_or_to_swaps_of_pods(proxy, client, apps):
    web, seen, done = route(apps[0]), Counter(), asyncio.Event()
    url = await serve(proxy, web)

    async def load():
        while not done.is_set():
            seen[await fetch(client, url, "POST")] += 1

    async with asyncio.TaskGroup() as tasks:
        for _ in range(8):
            tasks.create_task(load())
        for app in apps * 2:
            await serve(proxy, changed(web, stable=pool(app)), route())
            await eventually(lambda app=app, before=seen[app.name]: seen[app.name] > before)
        done.set()
    assert seen.keys() == {"a", "b", "c"}


async def test_a_port_that_is_taken_harms_no_other_service(proxy, client, apps):
    with socket.create_server(("127.0.0.1", pick_port())) as stranger:
        port = stranger.getsockname()[1]
        routes = [route(apps[0], node_port=port), route(apps[1], port=port)]
        needy, easy = (await proxy.apply(routes)).listeners
        assert (needy.address, needy.problem) == (
            None,
            f"cannot bind 127.0.0.1:{port}: address already in use",
        )
        assert await fetch(client, f"http://{easy.address}") == "b"
    routes.insert(0, route(apps[2], node_port=easy.kept))
    late, needy, kept = (await proxy.apply(routes)).listeners
    assert "Service/web of the namespace default has that port" in late.problem
    assert (needy.kept, kept) == (port, easy)


async def test_a_random_host_port_leaves_the_services_number_to_a_later_one(proxy, apps):
    port = pick_port()
    private = route(apps[0], port=port, random_port=True)
    await serve(proxy, private)
    first, second = (await proxy.apply([private, route(apps[1], node_port=port)])).listeners
    assert (first.problem, second.problem) == ("", "")
    assert first.kept != second.kept == port


async def test_a_service_keeps_its_port_when_its_type_changes(proxy, client):
    web = route()
    [private] = (await proxy.apply([web])).listeners
    web = changed(web, listener=replace(web.listener, kept=private.kept))
    assert "_127.0.0.1_" in (await proxy.master.status()).current.frontends[0]
    assert (await proxy.apply([changed(web, public=True)])).listeners == [private]
    assert await fetch(client, f"http://{private.address}") == 503
    assert "_0.0.0.0_" in (await proxy.master.status()).current.frontends[0]


async def test_a_haproxy_that_dies_comes_back_as_it_last_was(home, proxy, client, apps):
    a, b, _ = apps
    web = route(a, canary={})
    url = await serve(proxy, web)
    await serve(proxy, changed(web, canary=pool(b), share=FULL_SHARE))
    first = home.pid(HAPROXY)
    os.kill(first, signal.SIGKILL)

    async def is_back():
        with suppress(aiohttp.ClientError):
            return home.pid(HAPROXY) not in {None, first} and await fetch(client, url)

    assert await eventually(is_back) == "b"


async def test_every_request_is_counted_and_a_retry_hides_no_failure(home, proxy, client, apps):
    a, b, c = apps
    a.hangs_up, c.status = True, 500
    log = RequestLog(home.router_directory)
    listening = asyncio.create_task(log.listen())
    web = route(
        a, b, canary={"c": c.address.replace("127.0.0.1", "localhost")}, share=FULL_SHARE // 5
    )
    url = await serve(proxy, web)
    assert await answers(client, url, 20) == {"b": 16, 500: 4}
    totals = Counter()

    async def all_are_counted():
        for (service, pod), stats in log.take(await proxy.master.status()).items():
            if service == web.service.uid:
                totals[pod, "requests"] += stats.requests
                totals[pod, "failed"] += stats.failed + stats.retried + stats.abandoned
                totals["timed"] += stats.latencies.total()
        return totals["timed"] == 20

    await eventually(all_are_counted)
    listening.cancel()
    assert +totals == {
        "timed": 20,
        ("a", "failed"): len(a.requests),
        ("b", "requests"): 16,
        ("c", "requests"): 4,
        ("c", "failed"): 4,
    }


async def test_where_haproxy_cannot_be_had_the_service_says_so(config, tmp_path):
    def missing():
        raise OSError("haproxy is not installed.\n  brew install haproxy")

    proxy = HAProxy(dataclasses.replace(config, directory=tmp_path, find_haproxy=missing))
    assert await proxy.apply([]) == Applied((), set(), "")
    [listener], _, problem, _ = await proxy.apply([route()])
    assert listener.problem == problem == "haproxy is not installed. brew install haproxy"
    assert listener.address is None
