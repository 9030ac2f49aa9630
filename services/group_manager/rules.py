from collections.abc import Iterable, Iterator

from tidelog.services.group_manager import health, hosts
from tidelog.services.group_manager.pods import place_bare_pod, tend
from tidelog.services.group_manager.reconcile import reconcile, recreated_with, with_first_step
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    Cordon,
    Input,
    Look,
    Protect,
    RollCall,
    Scale,
    SetHealth,
    Terminate,
)
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, Rules, subject


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: PLR0911
    match given:
        case Look():
            return _look(world, given.uid, now)
        case Scale():
            group = subject(world, Group, given.resource)
            return with_first_step(world, group, resize.scale(world, given), now)
        case RollCall():
            return hosts.call_the_roll(world, given)
        case Cordon():
            return hosts.cordon(world, given)
        case Protect():
            return health.protect(world, given)
        case SetHealth():
            return health.set_health(world, given, now)
        case Terminate():
            return health.terminate(world, given)
    raise Refused(f"the group manager does not take {type(given).__name__}")


def _look(world: World, uid: Uid, now: Instant) -> Decision:
    match world.resources.get(uid):
        case Group() as group:
            return reconcile(world, group, now)
        case Pod(owner=None) as pod:
            return Decision(tend(world, [pod]) or place_bare_pod(world, pod))
        case _:
            # An analysis has pods of its own, and a group that is gone may have left some behind.
            pods = sorted(world.children(Pod, uid), key=lambda pod: pod.uid)
            placed = (event for pod in pods for event in place_bare_pod(world, pod))
            return Decision(tend(world, pods) or list(placed))


def wakes(world: World, resource: Resource) -> Iterator[Uid]:
    match resource:
        case Group():
            yield resource.uid
            yield from (other.uid for other in recreated_with(world, resource) if other.blocked)
        case LaunchConfiguration():
            yield from (group.uid for group in world.users(Group, resource))
        case MachineImage():
            for configuration in world.users(LaunchConfiguration, resource):
                yield from wakes(world, configuration)
        case Host():
            yield from _keepers(world.pods_on(resource.name))
            yield from _may_want_room(world)
        case Pod() as pod:
            yield from _keepers([pod])
            if pod.owner is None:
                yield from _would_adopt(world, pod)
            elif not pod.active and (group := world.get(Group, pod.owner.uid)):
                yield from (other.uid for other in recreated_with(world, group) if other.blocked)
            if pod.host and (pod.finished or pod.uid not in world.resources) and _takes_room(pod):
                yield from _may_want_room(world)


def _may_want_room(world: World) -> Iterator[Uid]:
    """Whoever has a pod to place, to move to another zone, or to move off a draining host."""
    yield from _keepers(world.pods_on(None))
    yield from (group.uid for group in world.all(Group) if group.spec.zones)
    for host in world.all(Host):
        if host.draining:
            yield from _keepers(world.pods_on(host.name))


def _keepers(pods: Iterable[Pod]) -> Iterator[Uid]:
    """A pod is looked after as part of its group, unless it has none."""
    return (pod.owner.uid if pod.owner else pod.uid for pod in pods)


def _would_adopt(world: World, pod: Pod) -> Iterator[Uid]:
    for group in world.all(Group):
        selector = group.spec.selector
        if selector and group.namespace == pod.namespace and selector.matches(pod.labels):
            yield group.uid


def _takes_room(pod: Pod) -> bool:
    return any(pod.template.spec.request(resource) for resource in ("cpu", "memory"))


RULES = Rules(decide, wakes)
