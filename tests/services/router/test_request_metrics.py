import asyncio
import socket
from collections import Counter

import pytest

from tests.support.documents import deployment, service
from tests.support.scene import Scene
from tests.support.waiting import eventually
from tidelog.services.router.haproxy.config import LOG_SOCKET
from tidelog.services.router.haproxy.request_log import RequestLog
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.services.router.request_metrics import RequestMetrics, RequestStats
from tidelog.shared.messages.samples import read_samples
from tidelog.shared.model.log import codec


def test_traffic_is_published_for_each_service_version_and_pod():
    with Scene() as scene:
        scene.add_host("one")
        scene.apply(service(), service("other"), deployment(2))
        web, other = scene.get("svc/web").uid, scene.get("svc/other").uid
        busy, idle = scene.pods
        traffic = {
            (web, busy.uid): RequestStats(10, failed=1, retried=2, latencies=Counter({0.25: 10})),
            (web, None): RequestStats(4, failed=4, in_flight=3),
            (other, busy.uid): RequestStats(6, abandoned=2, in_flight=1),
        }
        sent = RequestMetrics(scene.world).samples(
            scene.routers["edge"].routes, traffic, 2, scene.now
        )
        samples, rejections = read_samples(codec.encode(sent), scene.now, scene.world.settings)
    assert not rejections
    found = {(s.name, *s.dimensions.values()): s.counts or s.value for s in samples}
    version = busy.labels["pod-template-hash"]
    assert found["requests_per_second", "web"] == 7
    assert found["concurrency", "web"] == 3
    assert found["error_rate", "web"] == [9, 5]
    assert found["latency", "web", version] == [10]
    # What a retry spared the client still counts against the version.
    assert found["error_rate", "web", version] == [9, 3]
    # So does a request that its client gave up on.
    assert found["error_rate", "other", version] == [4, 2]
    assert found["error_rate", "other"] == [6, 0]
    assert found["requests_per_second", busy.name] == 9
    assert found["requests_per_second", idle.name] == found["concurrency", idle.name] == 0
    assert ("error_rate", idle.name) not in found


async def test_latencies_are_kept_within_a_percent_among_haproxys_other_lines(tmp_path):
    log, times = RequestLog(tmp_path), [120, 4_321, 87_654, 2_000_001]
    lines = [f"web-80-stable/pod-ab/200/-- {time}" for time in times]
    lines[2:2] = ["Proxy web stopped (conns: 7).", "web-80_127.0.0.1_80/<NOSRV>/400/PR -"]
    listening = asyncio.create_task(log.listen())
    await eventually((tmp_path / LOG_SOCKET).exists)
    with short_socket_path(tmp_path / LOG_SOCKET) as path, socket.socket(socket.AF_UNIX) as haproxy:
        haproxy.connect(path)
        haproxy.sendall("".join(f"{line}\n" for line in lines).encode())
    traffic = await eventually(lambda: log.take(None))
    listening.cancel()
    assert traffic.keys() == {("web", "pod")}
    assert [*traffic["web", "pod"].latencies] == pytest.approx([t / 1e6 for t in times], rel=0.003)
