"""How a group or a Deployment stands."""

from typing import NamedTuple

from tidelog.services.gateway.views.pods import Json, condition, is_ready, without_blanks
from tidelog.shared.model.base import Instant, Labels, Target
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.template import PodTemplate
from tidelog.shared.model.text import timestamp
from tidelog.shared.model.workloads import (
    TEMPLATE_HASH_LABEL,
    Deployment,
    Group,
    LaunchConfiguration,
    Workload,
)
from tidelog.shared.model.world import World

_PREFIX = "deployment.kubernetes.io"


class Counts(NamedTuple):
    desired: int
    current: int
    ready: int
    available: int

    @property
    def unavailable(self) -> int:
        return max(self.desired, self.current) - self.available


def counts(world: World, workload: Workload, now: Instant) -> Counts:
    active = [pod for pod in world.pods_of(workload) if pod.active]
    ready = [pod for pod in active if is_ready(world, pod)]
    wait = world.top(workload).spec.min_ready_seconds
    # With no wait, a host whose clock runs ahead must not make a ready pod look unavailable.
    available = sum(not wait or (pod.available_from(wait) or 0) <= now for pod in ready)
    return Counts(workload.requested_size.desired, len(active), len(ready), available)


def template_of(world: World, workload: Group | Deployment) -> PodTemplate | None:
    if isinstance(workload, Group) and (name := workload.spec.launch_configuration):
        target = Target("LaunchConfiguration", name)
        configuration = world.find(LaunchConfiguration, workload.namespace, target)
        return configuration.spec.template if configuration else None
    return workload.spec.template


def newest_set(world: World, deployment: Deployment) -> Group | None:
    """The set that has the Deployment's template. There is none just after that has changed."""

    def essence(template: PodTemplate | None) -> object:
        return template and (
            template.spec,
            template.metadata.annotations,
            template.metadata.labels | {TEMPLATE_HASH_LABEL: ""},
        )

    wanted = essence(deployment.spec.template)
    sets = [s for s in world.children(Group, deployment.uid) if essence(s.spec.template) == wanted]
    return max(sets, key=lambda each: each.revision.number if each.revision else 0, default=None)


def updated(world: World, deployment: Deployment) -> int:
    newest = newest_set(world, deployment)
    return sum(pod.active for pod in world.children(Pod, newest.uid)) if newest else 0


def revision_annotations(workload: Workload) -> Labels:
    if isinstance(workload, Deployment) and workload.revision:
        return {f"{_PREFIX}/revision": str(workload.revision)}
    if not isinstance(workload, Group) or not (revision := workload.revision):
        return {}
    return without_blanks(
        {
            f"{_PREFIX}/desired-replicas": str(revision.replicas),
            f"{_PREFIX}/max-replicas": str(revision.max_replicas),
            f"{_PREFIX}/revision": str(revision.number),
            f"{_PREFIX}/revision-history": ",".join(map(str, revision.earlier_numbers)),
        }
    )


def workload_status(world: World, workload: Workload, now: Instant) -> Json:
    have = counts(world, workload, now)
    status: Json = {
        "replicas": have.current,
        "readyReplicas": have.ready,
        "availableReplicas": have.available,
        "terminatingReplicas": sum(pod.stop is not None for pod in world.pods_of(workload)),
        "cooldownEnds": timestamp(workload.cooldown_ends) if workload.cooldown_ends > now else None,
    }
    if isinstance(workload, Deployment):
        status |= {
            "updatedReplicas": updated(world, workload),
            "unavailableReplicas": have.unavailable,
            "conditions": [_available(workload, have), _progressing(world, workload)],
        }
    if blocked := held_back(world, workload):
        failure = condition("ReplicaFailure", holds=True, reason="HeldBack", message=blocked)
        status["conditions"] = [*status.get("conditions", ()), failure]
    return without_blanks(status)


def held_back(world: World, workload: Workload) -> str:
    groups = [workload] if isinstance(workload, Group) else world.children(Group, workload.uid)
    return "; ".join(group.blocked for group in groups if group.blocked)


def _available(deployment: Deployment, have: Counts) -> Json:
    rolling = deployment.spec.rolling_update
    spare = rolling.max_unavailable if rolling else 0
    if isinstance(spare, str):
        spare = have.desired * int(spare.removesuffix("%")) // 100
    enough = have.available >= have.desired - spare
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    return condition("Available", enough, reason)


def _progressing(world: World, deployment: Deployment) -> Json:
    if deployment.spec.paused:
        return condition("Progressing", holds=None, reason="DeploymentPaused")
    done = deployment.rolled_out == deployment.revision and newest_set(world, deployment)
    reason = "NewReplicaSetAvailable" if done else "ReplicaSetUpdated"
    return condition("Progressing", holds=True, reason=reason)
