from collections import Counter

from tests.support.documents import deployment, service
from tests.support.scene import Scene
from tidelog.services.router.meter import Meter, Tally
from tidelog.shared.model import codec
from tidelog.shared.samples import read_samples


def test_traffic_is_published_for_each_service_version_and_pod():
    with Scene() as scene:
        scene.add_host("one")
        scene.apply(service(), service("other"), deployment(2))
        web, other = scene.get("svc/web").uid, scene.get("svc/other").uid
        busy, idle = scene.pods
        traffic = {
            (web, busy.uid): Tally(10, failed=1, retried=2, latencies=Counter({0.25: 10})),
            (web, None): Tally(4, failed=4, in_flight=3),
            (other, busy.uid): Tally(6, in_flight=1),
        }
        sent = Meter(scene.world).samples(scene.routers["edge"].routes, traffic, 2, scene.now)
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
    assert found["requests_per_second", busy.name] == 9
    assert found["requests_per_second", idle.name] == found["concurrency", idle.name] == 0
    assert ("error_rate", idle.name) not in found
