"""A workload's total load, and what its pods would report under it. Pure."""

from collections.abc import Iterator
from typing import NamedTuple

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.usage_metrics import pod_samples
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample, with_namespace
from tidelog.shared.model.base import Instant, Target
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.service_selection import services_of


class WorkloadName(NamedTuple):
    """Identifies a workload by name, as uids differ between a recording and a simulation."""

    namespace: str
    target: Target

    @staticmethod
    def of(workload: Workload) -> "WorkloadName":
        return WorkloadName(workload.namespace, Target(workload.kind, workload.name))

    @staticmethod
    def behind(world: World, pod: Pod) -> "WorkloadName | None":
        """The top-level workload that owns a pod, such as its Deployment."""
        owner = pod.owner and world.get(Workload, pod.owner.uid)
        return WorkloadName.of(world.top_level(owner)) if owner else None

    def find(self, world: World) -> Workload | None:
        return world.find(Workload, self.namespace, self.target)


class Metric(NamedTuple):
    """A per-pod metric."""

    name: str
    namespace: str = OWN_NAMESPACE
    dimensions: tuple[tuple[str, str], ...] = ()
    """In addition to the pod's name."""

    @property
    def is_shared(self) -> bool:
        """Whether more pods mean less for each."""
        return self.name not in {"memory", "latency", "error_rate"}


CPU, MEMORY = Metric("cpu"), Metric("memory")
REQUESTS, CONCURRENCY = Metric("requests_per_second"), Metric("concurrency")

Load = dict[Metric, float]
"""For a shared metric, the total over all pods. For any other, each pod's value."""


class Demand(NamedTuple):
    """A workload's load, from this time until its next Demand."""

    arrival: Instant
    workload: WorkloadName
    load: Load
    recorded_pods: frozenset[str] | None = None
    """The pods that really served this load, if their own samples were recorded."""


def serving(world: World, workload: Workload) -> list[Pod]:
    return [pod for pod in world.pods_of(workload) if pod.ready and pod.active]


def share_of(load: Load, pods: int) -> Load:
    return {m: total / (pods or 1) if m.is_shared else total for m, total in load.items()}


def reported_by(world: World, pod: Pod, share: Load, now: Instant) -> list[Sample]:
    """One second's samples of a pod that bears this share of the load."""
    samples, others = [], dict(share)
    if (cores := others.pop(CPU, None)) is not None:
        used = Usage(min(cores, pod.template.spec.enforced_cpu_limit), int(others.pop(MEMORY, 0)))
        samples = pod_samples(world, pod, used, now)
    own = with_namespace({"pod": pod.name}, pod.namespace)
    return samples + [
        Sample(metric.name, value, metric.namespace, own | dict(metric.dimensions))
        for metric, value in others.items()
    ]


def at_services(world: World, workload: Workload, load: Load) -> Iterator[Sample]:
    """The router's samples. It counts requests even with no pods, which scales up from zero."""
    for service in services_of(world, workload):
        own = with_namespace({"service": service.name}, service.namespace)
        for metric in (REQUESTS, CONCURRENCY):
            yield Sample(metric.name, load.get(metric, 0), OWN_NAMESPACE, own)
