"""Commands on one pod of an AutoScalingGroup: scale-in protection, set health, terminate."""

from tidelog.services.group_manager.pod_lifecycle import stop
from tidelog.shared.model.base import Instant, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.groups import PodMarked, PodProtected
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Protect, Scale, SetHealth, Terminate
from tidelog.shared.model.workloads.group import Group, HealthCheck, Resize
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, done, subject


def protect(world: World, command: Protect) -> Decision:
    pod, _ = _pod_in_group(world, command.resource)
    event = PodProtected(command.protected, resource=pod.ref, cause=command.who)
    verb = "protected" if command.protected else "unprotected"
    return done(pod.ref, verb, [event] if pod.protected != command.protected else [])


def set_health(world: World, command: SetHealth, now: Instant) -> Decision:
    pod, check = _pod_in_group(world, command.resource)
    grace_ends = pod.wait_ends(pod.started or now, check.grace, now)
    if command.respect_grace and not command.healthy and now < grace_ends:
        raise Refused(f"{pod.ref} is in its grace period until {timestamp(grace_ends)}")
    event = PodMarked(command.healthy, resource=pod.ref, cause=command.who)
    verb = "marked healthy" if command.healthy else "marked unhealthy"
    return done(pod.ref, verb, [event] if pod.unhealthy == command.healthy else [])


def terminate(world: World, command: Terminate) -> Decision:
    """Stop a pod and lower the desired size by one, so that it is not replaced."""
    pod, _ = _pod_in_group(world, command.resource)
    assert pod.owner
    size = subject(world, Group, pod.owner).requested_size
    if pod.stop:
        raise Refused(f"{pod.ref} is already stopping")
    if size.desired <= size.minimum:
        raise Refused(f"{pod.owner} is at its minimum of {size.minimum}. Lower that first")
    smaller = Scale(pod.owner, Resize(size.desired - 1), id=command.id, who=command.who)
    events = [*resize.scale(world, smaller).events, stop(pod, "Deleted", command.who)]
    return done(pod.ref, "terminated", events)


def _pod_in_group(world: World, ref: Ref) -> tuple[Pod, HealthCheck]:
    pod = subject(world, Pod, ref)
    group = pod.owner and world.get(Group, pod.owner.uid)
    if not group or not group.spec.health_check:
        raise Refused(f"{pod.ref} is not in an AutoScalingGroup")
    return pod, group.spec.health_check
