"""Whether to wait for a workload that a request has scaled up from zero. No I/O."""

from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World


def may_become_ready(world: World, target: Workload) -> bool:
    """False if all of its pods are stuck: crashing, unable to start, or unschedulable."""
    if isinstance(target, Deployment) and _stable_is_coming(world, target):
        return True
    pods = [pod for pod in world.pods_of(target) if pod.active]
    stuck = (
        not pod.ready
        and (pod.unplaced or any(each.waiting for each in pod.status.containers.values()))
        for pod in pods
    )
    return not pods or not all(stuck)


def _stable_is_coming(world: World, deployment: Deployment) -> bool:
    """Whether a wake is about to give the stable version pods, beside a stuck trial pod."""
    may_start = not isinstance(deployment.spec.strategy, Recreate)
    return any(
        (group.size.desired or (may_start and group.revision.replicas == 0))
        and not any(pod.active for pod in world.children(Pod, group.uid))
        for group in world.children(Group, deployment.uid)
        if group.revision and group.revision.stable and not group.blocked
    )
