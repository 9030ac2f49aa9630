"""The ports and files that Ingresses need."""

import socket
from dataclasses import replace

import aiohttp

from tests.services.router.ingress_site import tls
from tests.support.ingress import ingress, rule
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.shared.config import IngressConfig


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
