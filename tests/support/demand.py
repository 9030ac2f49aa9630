"""Load for the virtual-time harness, as the agent and the router would report it."""

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.meter import pod_samples
from tidelog.shared.samples import OWN_NAMESPACE, Sample


def drive(scene, seconds, samples):
    """In the middle of each second, publish whatever `samples()` gives."""
    for _ in range(seconds):
        scene.run_for((0.5 - scene.now) % 1)
        if batch := list(samples()):
            scene.publish(*batch)
        scene.run_for(0.4)


def cpu(scene, seconds, cores_of):
    def samples():
        for pod in scene.pods:
            if pod.started:
                yield from pod_samples(scene.world, pod, Usage(cores_of(pod), 2**20), scene.now)

    drive(scene, seconds, samples)


def shared_cpu(scene, seconds, cores):
    """A total that the ready pods share evenly."""
    cpu(scene, seconds, lambda pod: pod.ready and cores / sum(p.ready for p in scene.pods))


def requests(scene, seconds, rate):
    def samples():
        ready = [pod for pod in scene.pods if pod.ready]
        shares = [({"pod": pod.name}, rate / len(ready)) for pod in ready]
        shares += [({"service": service.name}, rate) for service in scene.all("svc")]
        for dimensions, value in shares:
            yield Sample("requests_per_second", value, OWN_NAMESPACE, dimensions)
            yield Sample("concurrency", 0, OWN_NAMESPACE, dimensions)

    drive(scene, seconds, samples)
