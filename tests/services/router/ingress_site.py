"""The real registry, Ingress controller and HAProxy, with small servers that stand for pods."""

import asyncio
import ssl
from collections import Counter
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from cryptography import x509

from tests.support import documents as d
from tests.support.ingress import key_pair
from tidelog.local.home.ports import pick_port
from tidelog.services.registry import service as registry
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.ingress.controller import IngressController
from tidelog.services.router.routes import routes_of
from tidelog.services.router.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.config import IngressConfig
from tidelog.shared.model.base import Resource, Target, derive_uid
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.log.inputs import Apply, Delete
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service, ServicePort, ServiceSpec
from tidelog.shared.runtime.runtime import Runtime


class Response(NamedTuple):
    status: int
    headers: dict
    body: str
    certificate: x509.Certificate | None


class Site:
    def __init__(self, config, backend):
        self.http, self.https = pick_port(), pick_port()
        self.config = replace(config, ingress=IngressConfig(None, self.http, self.https))
        self.backend = backend
        self.proxy = HAProxy(self.config)
        self.registry = registry.build(backend)
        self.router = Runtime(subjects.router("edge"), RULES, backend, self._work)
        self.route_fields = {}
        """By Service's name: its pods, and whatever else a test sets on its Route."""
        self.started = asyncio.Event()
        self._ids = count()

    async def _work(self, runtime):
        self.controller = IngressController(runtime, self.config, self.proxy)
        self.started.set()
        await self.controller.run()

    async def apply(self, *documents):
        return await self._command(Apply, documents)

    async def delete(self, kind, name):
        ref = self.router.world.find(Resource, "default", Target(kind, name)).ref
        await self._command(Delete, (ref,))

    async def _command(self, kind, what):
        answer = await self.registry.submit(kind(what, id=f"c{next(self._ids)}", who="user"))
        assert not answer.errors
        await self.settle()

    async def settle(self):
        """Make the router's passes until it has read every Secret."""
        async with asyncio.timeout(30):
            while self.router.world.position < self.registry.world.position:
                await asyncio.sleep(0.001)
            while True:
                self.applied = await self.controller.apply(self.routes())
                assert not self.applied.problem
                if self.controller.is_settled:
                    return
                await asyncio.sleep(0.01)

    def routes(self):
        world = self.router.world
        return [
            replace(route, **self.route_fields[service.name])
            for service in world.all(Service)
            for route in routes_of(world, "edge", service, [])
        ]

    def service(self, name, address, port_name="http", kind="ClusterIP", **fields):
        self.route_fields[name] = {"stable": {derive_uid(name): address}, **fields}
        spec = ServiceSpec(
            {"app": name}, (ServicePort(80, port_name, node_port=pick_port()),), kind
        )
        return d.document("Service", name, spec)

    async def secret(self, name, values=None):
        values = values or key_pair(f"{name}.test")
        reference = await self.backend.vault.put(values)
        return d.document("Secret", name, SecretSpec(tuple(values), reference))

    def status(self, name="web"):
        return self.router.world.find(Ingress, "default", Target("Ingress", name)).routers["edge"]

    async def worker(self):
        return (await self.proxy.master.status()).current.pid

    async def get(self, host, path="/", *, tls=False, headers=""):
        """Sends the host and the path exactly as they are given."""
        context = None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        reader, writer = await asyncio.open_connection(
            "127.0.0.1",
            self.https if tls else self.http,
            ssl=context,
            server_hostname=host if tls else None,
            local_addr=("127.0.0.9", 0),
        )
        with closing(writer):
            peer = tls and writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{headers}Connection: close\r\n\r\n"
            writer.write(request.encode())
            head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
        first, *lines = head.split("\r\n")
        return Response(
            int(first.split()[1]),
            dict(line.split(": ", 1) for line in lines),
            body,
            x509.load_der_x509_certificate(peer) if peer else None,
        )

    async def who(self, host, path="/", **options):
        """The name of the app that answers, or else the status."""
        response = await self.get(host, path, **options)
        return response.body if response.status == 200 else response.status


@asynccontextmanager
async def running_site(config):
    site = Site(config, memory_backend())
    tasks = [asyncio.create_task(runtime.run()) for runtime in (site.registry, site.router)]
    try:
        await site.started.wait()
        yield site
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def tls(*names):
    return [{"hosts": [f"{name}.test"], "secretName": name} for name in names]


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
