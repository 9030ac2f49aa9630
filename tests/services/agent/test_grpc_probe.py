"""A gRPC probe against a server built on grpcio, the reference implementation."""

import asyncio
import sys

import pytest

from tests.services.agent.bench import quick
from tidelog.services.agent import grpc_probe
from tidelog.shared.model.compute.probes import Grpc

# In a process of its own: both libraries register the same protobuf messages.
SERVER = """
import os, time
from concurrent.futures import ThreadPoolExecutor
import grpc
from grpc_health.v1 import health, health_pb2_grpc

server, servicer = grpc.server(ThreadPoolExecutor(2)), health.HealthServicer()
servicer.set("down", "NOT_SERVING")
servicer.set("shop", "SERVING")
health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
server.add_insecure_port(f"{os.environ['HOST']}:{os.environ['PORT']}")
bare = grpc.server(ThreadPoolExecutor(1))
bare.add_insecure_port(f"{os.environ['HOST']}:{os.environ['PORT_BARE']}")
bare.start()
server.start()
while not os.path.exists("closed"):
    time.sleep(0.05)
servicer.set("shop", "NOT_SERVING")
server.wait_for_termination()
"""


async def test_readiness_follows_the_health_of_the_named_service(bench):
    container = {
        "command": [sys.executable, "-c", SERVER],
        "ports": [{"containerPort": 50051}, {"containerPort": 50052, "name": "bare"}],
        "readinessProbe": quick(grpc={"port": 50051, "service": "shop"}),
    }
    pod = await bench.ready(await bench.run(container))

    async def check(port, service=""):
        address = pod.status.address.rpartition(":")[0]
        return await grpc_probe.check(Grpc(port, service), address, pod.status.ports[port])

    assert await check(50051) == ""
    assert await check(50051, "down") == "the gRPC health check of down gave NOT_SERVING"
    assert await check(50051, "absent") == "the gRPC health check of absent gave NOT_FOUND"
    assert "does not implement grpc.health.v1.Health" in await check(50052)

    await bench.output(pod, "touch closed")
    await bench.until(pod, lambda p: p.status.unready.endswith("of shop gave NOT_SERVING"))


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 200 OK\r\n\r\n"])
async def test_an_open_port_is_not_enough(reply):
    def answer(_, writer):
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        problem = await grpc_probe.check(Grpc(80), *server.sockets[0].getsockname())
    assert problem == "the gRPC health check got no valid answer on port 80"


async def test_a_silent_server_is_left_to_the_timeout():
    async def listen(reader, writer):
        await reader.read()
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as server:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1):
                await grpc_probe.check(Grpc(80), *server.sockets[0].getsockname())
