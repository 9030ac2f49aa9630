"""Which pods run on an outdated ConfigMap or Secret. A container reads them only as it starts."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.common.formatting import first_few
from tidelog.shared.model.compute.config_reads import config_reads
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import Configuration
from tidelog.shared.model.kinds import ROLLOUT_KINDS
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def outdated_sources(world: World, pod: Pod) -> list[Target]:
    """A pinned pod is never outdated: it has its revision's values. A Job's is left to end."""
    if pod.template.pins or not pod.active or pod.runs_a_job:
        return []
    return sorted(set(_changed_since_start(world, pod)), key=str)


def _changed_since_start(world: World, pod: Pod) -> Iterator[Target]:
    spec = pod.template.spec
    for container in spec.long_running:
        status = pod.status.containers.get(container.name)
        if not (status and status.running and status.started_by):
            continue
        mounted = {mount.name for mount in container.volume_mounts}
        volumes = tuple(volume for volume in spec.volumes if volume.name in mounted)
        alone = replace(spec, containers=(container,), init_containers=(), volumes=volumes)
        for source, read in config_reads(alone).items():
            live = world.find(Configuration, pod.namespace, source)
            if live and live.differs_from(status.started_by, read.keys):
                yield source


def outdated_pods(world: World, resource: Resource) -> dict[str, list[str]]:
    """The names of its outdated pods, by what they run on and how to update them."""
    pods = [resource] if isinstance(resource, Pod) else []
    if isinstance(resource, Workload):
        pods = sorted(world.pods_of(resource), key=lambda pod: pod.name)
    found = defaultdict(list)
    for pod in pods:
        if sources := " and ".join(map(str, outdated_sources(world, pod))):
            found[f"started before {sources} changed. {_remedy(world, pod)}"].append(pod.name)
    return dict(found)


def outdated_messages(world: World, resource: Resource) -> list[str]:
    return [f"{first_few(pods)} {rest}" for rest, pods in outdated_pods(world, resource).items()]


def _remedy(world: World, pod: Pod) -> str:
    owner = world.get(Workload, pod.owner.uid) if pod.owner else None
    namespace = "" if pod.namespace == "default" else f" -n {pod.namespace}"
    if owner is None:
        return f"To update it, run `tidelog delete pod {pod.name}{namespace}`, and apply it again"
    top = world.top_level(owner)
    if top.kind in {*ROLLOUT_KINDS, "AutoScalingGroup"}:
        return f"To update, run `tidelog rollout restart {top.kind.lower()}/{top.name}{namespace}`"
    return f"To update, have each replaced in turn: `tidelog delete pod NAME{namespace}`"
