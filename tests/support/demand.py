"""Load for the virtual-time harness, as the agent and the router would report it."""

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.usage_metrics import pod_samples
from tidelog.services.replay.simulation.demand import (
    CONCURRENCY,
    CPU,
    REQUESTS,
    at_services,
    reported_by,
    serving,
    share_of,
)
from tidelog.shared.model.workloads.group import Workload


def spread(world, workload, load, now):
    """One second's samples, with the load shared evenly among the pods that are ready."""
    pods = serving(world, workload)
    share = share_of(load, len(pods))
    for pod in pods:
        yield from reported_by(world, pod, share, now)


def drive(scene, seconds, samples):
    """In the middle of each second, publish whatever `samples()` gives."""
    for _ in range(seconds):
        scene.run_for((0.5 - scene.now) % 1)
        if batch := list(samples()):
            scene.publish(*batch)
        scene.run_for(0.4)


def cpu(scene, seconds, cores_of):
    """For pods that differ, or that work before they are ready."""

    def samples():
        for pod in scene.pods:
            if pod.started:
                yield from pod_samples(scene.world, pod, Usage(cores_of(pod), 2**20), scene.now)

    drive(scene, seconds, samples)


def under(scene, seconds, load):
    """Each workload bears that load, as it would in a simulation."""

    def samples():
        for workload in scene.world.all(Workload):
            if workload.owner is None:
                yield from spread(scene.world, workload, load, scene.now)
                if REQUESTS in load:
                    yield from at_services(scene.world, workload, load)

    drive(scene, seconds, samples)


def shared_cpu(scene, seconds, cores):
    under(scene, seconds, {CPU: cores})


def requests(scene, seconds, rate):
    under(scene, seconds, {REQUESTS: rate, CONCURRENCY: 0})
