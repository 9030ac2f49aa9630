"""A real HAProxy that hangs, loses its files or its supervisor, or collects old workers."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, closing, suppress
from unittest.mock import patch

import aiohttp
import psutil
import pytest

from tests.services.router.test_haproxy import changed, fetch, pool, route, serve
from tests.support.waiting import eventually
from tidelog.local.home.folder import HAPROXY, HAPROXY_SUPERVISOR
from tidelog.local.programs.haproxy_watchdog import MAX_OLD_WORKERS
from tidelog.local.supervision import control
from tidelog.services.router.haproxy.config import HOLD_SCRIPT, SHARES
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.router import ProxyUnavailable
from tidelog.services.router.routes import FULL_SHARE
from tidelog.shared.config import HAPROXY_CONFIGURATION
from tidelog.shared.ports import listens

DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "cut at a line": lambda data: data[: data.rfind(b"\nfrontend") + 1],
    "zeroed": lambda data: bytes(len(data)),
}


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


async def answer(url):
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(1), aiohttp.ClientSession() as client:
            return await fetch(client, url)


@pytest.mark.long
@pytest.mark.parametrize("hung", ["master", "worker", "worker of a dead master"])
async def test_a_haproxy_that_hangs_is_replaced_without_the_router(proxy, apps, hung):
    web = route(apps[0])
    url = await serve(proxy, web)
    await asyncio.sleep(2)  # For the watchdog to see this worker.
    status = await proxy.master.status()
    pid = status.pid if hung == "master" else status.current.pid
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(ProxyUnavailable):
        await proxy.apply([web])
    if hung == "worker of a dead master":
        os.kill(status.pid, signal.SIGKILL)
    await eventually(lambda: has_ended(pid), 30)
    assert await eventually(lambda: answer(url), 30) == "a"


@pytest.mark.long
async def test_an_old_worker_that_hangs_is_killed_alone(proxy, client, apps):
    web = route(apps[0])
    async with client.ws_connect(f"{await serve(proxy, web)}/echo"):
        old = (await proxy.master.status()).current.pid
        await serve(proxy, web, route())
        current = (await proxy.master.status()).current.pid
        os.kill(old, signal.SIGSTOP)
        while not has_ended(old):
            with suppress(ProxyUnavailable):  # The router asks from two loops.
                await asyncio.gather(proxy.master.status(), proxy.master.status())
    assert (await proxy.master.status()).current.pid == current


@pytest.mark.long
async def test_old_workers_are_limited_and_the_busiest_is_kept(proxy, client, apps):
    web = route(apps[0])
    url = await serve(proxy, web)
    async with AsyncExitStack() as stack:
        first = await stack.enter_async_context(client.ws_connect(f"{url}/echo"))
        for _ in range(MAX_OLD_WORKERS + 4):
            await stack.enter_async_context(client.ws_connect(f"{url}/echo"))
            await serve(proxy, web, route())

        async def is_limited():
            return len((await proxy.master.status()).old) == MAX_OLD_WORKERS

        await eventually(is_limited, 30)
        await first.send_str("still here")
        assert await first.receive_str() == "still here"


@pytest.mark.long
async def test_stopping_leaves_no_hung_worker_behind(home, proxy):
    await serve(proxy, route())
    worker = (await proxy.master.status()).current.pid
    os.kill(worker, signal.SIGSTOP)
    await asyncio.to_thread(control.stop, home)
    await eventually(lambda: has_ended(worker))


@pytest.fixture
async def holding(proxy):
    task = asyncio.create_task(proxy.sockets.serve())
    yield task
    task.cancel()
    await asyncio.wait([task])


def port_of(url):
    return int(url.rpartition(":")[2])


@pytest.mark.parametrize("killed", ["master", "worker"])
async def test_a_connection_waits_for_a_haproxy_that_restarts(home, proxy, holding, apps, killed):
    # Their sockets are too many for one message.
    routes = [route(apps[0]), *(route() for _ in range(100))]
    url = await serve(proxy, *routes)
    status, supervisor = await proxy.master.status(), home.pid(HAPROXY_SUPERVISOR)
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(status.pid if killed == "master" else status.current.pid, signal.SIGKILL)
        await eventually(lambda: has_ended(status.pid) and has_ended(status.current.pid))
        reader, writer = await asyncio.open_connection("127.0.0.1", port_of(url))
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        meanwhile = asyncio.create_task(serve(proxy, *routes))
    finally:
        os.kill(supervisor, signal.SIGCONT)
    with closing(writer):
        assert (await reader.read()).endswith(b"\r\n\r\na")
    assert await meanwhile == url
    # A reload still takes the sockets from the old worker, and frees the others.
    held = os.fstat(proxy.sockets.held[port_of(url)].fileno())
    assert await serve(proxy, routes[0]) == url
    assert os.path.samestat(held, os.fstat(proxy.sockets.held[port_of(url)].fileno()))
    await eventually(lambda: not listens("127.0.0.1", routes[1].listener.port))


async def test_a_socket_that_the_router_holds_stays_non_blocking(proxy, holding, client, apps):
    url = await serve(proxy, route(apps[0]))
    assert not os.get_blocking(proxy.sockets.held[port_of(url)].fileno())
    assert await fetch(client, url) == "a"


async def test_a_port_that_the_router_holds_can_move_to_all_addresses(proxy, holding, apps):
    web = route(apps[0])
    url = await serve(proxy, web)
    assert await serve(proxy, changed(web, public=True)) == url
    assert proxy.sockets.held[port_of(url)].getsockname()[0] == "0.0.0.0"


async def test_a_router_that_ends_holds_no_port(home, proxy, holding):
    port = port_of(await serve(proxy, route()))
    await asyncio.to_thread(control.stop, home)
    assert listens("127.0.0.1", port)
    holding.cancel()
    await eventually(lambda: not listens("127.0.0.1", port))


@pytest.mark.long
async def test_ports_are_not_held_for_a_haproxy_that_cannot_start(home, proxy, holding):
    web = route()
    port = port_of(await serve(proxy, web))
    status, supervisor = await proxy.master.status(), home.pid(HAPROXY_SUPERVISOR)
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(status.pid, signal.SIGKILL)
        await eventually(lambda: has_ended(status.current.pid))
        assert (await proxy.apply([web])).problem
        assert not listens("127.0.0.1", port)
    finally:
        os.kill(supervisor, signal.SIGCONT)


async def test_a_haproxy_that_was_starting_with_the_old_routes_is_reloaded(proxy, apps):
    await serve(proxy, route(apps[0]))
    with patch.object(proxy, "_status", return_value=None):  # It does not answer yet.
        [listener] = (await proxy.apply([route(apps[1])])).listeners
    assert await answer(f"http://{listener.address}") == "b"


async def test_a_new_supervisor_adopts_the_running_haproxy(home, proxy, apps):
    web = route(apps[0])
    url = await serve(proxy, web)
    master, supervisor = home.pid(HAPROXY), home.pid(HAPROXY_SUPERVISOR)
    os.kill(supervisor, signal.SIGKILL)
    await eventually(lambda: not home.pid(HAPROXY_SUPERVISOR))
    await serve(proxy, web)
    await eventually(lambda: home.pid(HAPROXY_SUPERVISOR))
    assert home.pid(HAPROXY) == master
    os.kill(master, signal.SIGKILL)
    await eventually(lambda: home.pid(HAPROXY) not in {None, master})
    assert await eventually(lambda: answer(url)) == "a"


@pytest.mark.long
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", [HAPROXY_CONFIGURATION, SHARES, HOLD_SCRIPT])
async def test_a_damaged_file_is_rebuilt(home, config, apps, name, damage):
    a, b, _ = apps
    routes = [route(a, holds_requests=True), route(a, canary=pool(b), share=FULL_SHARE)]
    proxy = HAProxy(config)
    url = f"http://{(await proxy.apply(routes)).listeners[1].address}"
    path, master = home.router_directory / name, home.pid(HAPROXY)
    whole = path.read_bytes()
    path.write_bytes(DAMAGE[damage](whole))
    os.kill(master, signal.SIGKILL)
    await asyncio.sleep(0.5)  # For HAProxy to start from that file, if it can.

    async def is_served():
        with suppress(ProxyUnavailable):
            return not (await proxy.apply(routes)).problem and await answer(url) == "b"

    await eventually(is_served, 30)
    assert path.read_bytes() == whole
    await asyncio.to_thread(control.stop, home)  # Or the next restart would be backed off.
