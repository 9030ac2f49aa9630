"""How a group or a Deployment stands."""

from typing import NamedTuple

from tidelog.services.gateway.views.kinds.pod import Json, condition, is_ready, without_blanks
from tidelog.services.gateway.views.kinds.rollout import rollout_status, standing
from tidelog.shared.model.base import Instant, Labels
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family

_PREFIXES = {"Deployment": "deployment.kubernetes.io", "Rollout": "rollout.argoproj.io"}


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
    available = sum(not wait or (pod.available_from(wait, now) or 0) <= now for pod in ready)
    return Counts(workload.requested_size.desired, len(active), len(ready), available)


def updated(family: Family) -> int:
    return family.wanted.active if family.wanted else 0


def revision_annotations(workload: Workload) -> Labels:
    if isinstance(workload, Deployment) and workload.revision:
        return {f"{_PREFIXES[workload.kind]}/revision": str(workload.revision)}
    if not isinstance(workload, Group) or not (revision := workload.revision):
        return {}
    prefix = _PREFIXES[workload.owner.kind if workload.owner else "Deployment"]
    return without_blanks(
        {
            f"{prefix}/desired-replicas": str(revision.replicas),
            f"{prefix}/max-replicas": str(revision.max_replicas),
            f"{prefix}/revision": str(revision.number),
            f"{prefix}/revision-history": ",".join(map(str, revision.earlier_numbers)),
        }
    )


def workload_status(world: World, workload: Workload, now: Instant) -> Json:
    have = counts(world, workload, now)
    status: Json = {
        "replicas": have.current,
        "readyReplicas": have.ready,
        "availableReplicas": have.available,
        "terminatingReplicas": sum(pod.stop is not None for pod in world.pods_of(workload)),
        "cooldownEnds": timestamp(ends) if (ends := workload.cools_until(now)) else None,
    }
    if isinstance(workload, Deployment):
        family = Family(world, workload, now)
        status |= rollout_status(family) if workload.kind == "Rollout" else {}
        status |= {
            "updatedReplicas": updated(family),
            "unavailableReplicas": have.unavailable,
            "conditions": [_available(workload, have), _progressing(family)],
        }
    if blocked := held_back(world, workload):
        failure = condition("ReplicaFailure", holds=True, reason="HeldBack", message=blocked)
        status["conditions"] = [*status.get("conditions", ()), failure]
    return without_blanks(status)


def held_back(world: World, workload: Workload) -> str:
    groups = [workload] if isinstance(workload, Group) else world.children(Group, workload.uid)
    return "; ".join(group.blocked for group in groups if group.blocked)


def _available(deployment: Deployment, have: Counts) -> Json:
    enough = have.available >= deployment.spec.strategy.limits(have.desired).fewest_available
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    return condition("Available", enough, reason)


def _progressing(family: Family) -> Json:
    kind, (phase, message) = family.deployment.kind, standing(family)
    if phase == "Degraded":
        reason = "ProgressDeadlineExceeded" if family.progress.stalled else "RolloutAborted"
        return condition("Progressing", holds=False, reason=reason, message=message)
    if phase == "Paused" or family.spec.paused:
        return condition("Progressing", holds=None, reason=f"{kind}Paused", message=message)
    done = family.is_current and family.finished
    reason = "NewReplicaSetAvailable" if done else "ReplicaSetUpdated"
    return condition("Progressing", holds=True, reason=reason, message=message)
