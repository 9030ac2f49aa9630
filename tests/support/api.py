import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.waiting import eventually
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.services.gateway import service as gateway
from tidelog.services.group_manager import service as group_manager
from tidelog.services.policy import service as policy
from tidelog.services.registry import service as registry
from tidelog.services.replay.virtual.fake_host import FakeHost
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.services.rollout_controller import service as rollout_controller
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.config import GatewayConfig
from tidelog.shared.ports import listens

TOKEN = "the-token"


class Api:
    """The gateway on a real socket, with the real services behind it on the memory backend."""

    metrics_token = "the-metrics-token"

    def __init__(self, session, **settings):
        self.session = session
        self.backend = memory_backend()
        self.port = pick_port()
        config = GatewayConfig(self.port, TOKEN, self.metrics_token, local_host="a", **settings)
        self.builders = {
            "registry": lambda: registry.build(self.backend),
            "policy": lambda: policy.build(self.backend),
            "group-manager": lambda: group_manager.build(self.backend),
            "rollout-controller": lambda: rollout_controller.build(self.backend),
            "agent": FakeHost("a", ROOMY_HOST, self.backend).build,
            "gateway": lambda: gateway.build(self.backend, config),
        }
        self.tasks = {}

    async def start(self, name):
        service = self.builders[name]()
        self.tasks[name] = asyncio.create_task(service.run())
        await eventually(lambda: service.health().ready)

    async def stop(self, name):
        task = self.tasks.pop(name)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    def open(self, method, route, *, token=TOKEN, headers=None, data=None, **query):
        path = route if route.startswith("/") else f"/api/v1/{route}"
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        url = f"http://127.0.0.1:{self.port}{path}"
        return self.session.request(method, url, params=query, headers=headers, data=data)

    async def call(self, method, route, status=200, **options):
        async with self.open(method, route, **options) as response:
            text = await response.text()
            assert response.status == status, text
            assert (response.content_type == "application/problem+json") == (status != 200)
        if response.content_type == "application/x-ndjson":
            return [json.loads(line) for line in text.splitlines() if line]
        return json.loads(text)

    async def get(self, route, status=200, **options):
        return await self.call("GET", route, status, **options)

    async def post(self, route, status=200, **options):
        return await self.call("POST", route, status, **options)

    async def apply(self, *manifests, status=200, **options):
        text = "\n---\n".join(m if isinstance(m, str) else json.dumps(m) for m in manifests)
        return await self.post("apply", status, data=text, **options)

    async def items(self, resource, **query):
        return (await self.get("resources", resource=resource, **query))["items"]

    async def ready_pods(self, number):
        async def pods():
            found = await self.items("pods")
            assert [pod["status"]["reason"] for pod in found] == ["Running"] * number
            return [pod["metadata"]["name"] for pod in found] or True

        return await eventually(pods)


@asynccontextmanager
async def serving(prepare=lambda _: None, **settings):
    async with aiohttp.ClientSession() as session:
        api = Api(session, **settings)
        prepare(api)
        try:
            for name in api.builders:
                await api.start(name)
            yield api
        finally:
            for name in list(api.tasks):
                await api.stop(name)
    assert not listens(LOOPBACK, api.port)
