"""The group manager's entry point: what handles each input, and what each change reconciles."""

from collections.abc import Iterable, Iterator

from tidelog.services.group_manager import (
    cordon_and_drain,
    instance_commands,
    jobs,
    lost_hosts,
    refresh_commands,
)
from tidelog.services.group_manager.claims import reconcile_claim
from tidelog.services.group_manager.pod_lifecycle import clean_up, place_bare_pod
from tidelog.services.group_manager.reconcile import reconcile, resize_and_step
from tidelog.services.group_manager.recreate import recreate_siblings
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.launch_template import LaunchTemplate
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    CancelRefresh,
    Cordon,
    HeartbeatReport,
    Input,
    Protect,
    Reconcile,
    Scale,
    SetHealth,
    StartRefresh,
    Terminate,
)
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.claims import claims_of
from tidelog.shared.rules.decision import Decision, Rules, subject


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: PLR0911
    match given:
        case Reconcile():
            return _reconcile(world, given.uid, now)
        case Scale():
            group = subject(world, Group, given.resource)
            return resize_and_step(world, group, resize.scale(world, given), now)
        case HeartbeatReport():
            return lost_hosts.check_hosts(world, given)
        case Cordon():
            return cordon_and_drain.cordon(world, given)
        case Protect():
            return instance_commands.protect(world, given)
        case SetHealth():
            return instance_commands.set_health(world, given, now)
        case Terminate():
            return instance_commands.terminate(world, given)
        case StartRefresh():
            return refresh_commands.start(world, given, now)
        case CancelRefresh():
            return refresh_commands.cancel(world, given, now)
    raise Refused(f"the group manager does not take {type(given).__name__}")


def _reconcile(world: World, uid: Uid, now: Instant) -> Decision:
    resource = world.resources.get(uid)
    if isinstance(resource, Group):
        return reconcile(world, resource, now)
    if isinstance(resource, Job):
        return jobs.reconcile(world, resource, now)
    if isinstance(resource, Claim):
        return reconcile_claim(world, resource)
    if isinstance(resource, Pod) and resource.owner is None:
        return _place_and_clean_up(world, [resource])
    # Any other owner, such as an AnalysisRun, creates its own pods, and only needs them placed
    # and cleaned up. This also stops the pods of an owner that has been deleted.
    return _place_and_clean_up(world, sorted(world.children(Pod, uid), key=lambda pod: pod.uid))


def _place_and_clean_up(world: World, pods: list[Pod]) -> Decision:
    if events := clean_up(world, pods):
        return Decision(events)
    return Decision([event for pod in pods for event in place_bare_pod(world, pod)])


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    yield from _to_reconcile_for_storage(world, resource)
    yield from _to_reconcile_for_launch(world, resource)
    yield from jobs.to_reconcile(world, resource)
    match resource:
        case Group():
            yield resource.uid
            yield from (other.uid for other in recreate_siblings(world, resource) if other.blocked)
        case Host():
            yield from _owners(world.pods_on(resource.name))
            yield from _waiting_for_capacity(world)
        case Pod() as pod:
            yield from _owners([pod])
            if pod.owner is None:
                yield from _would_adopt(world, pod)
            elif not pod.active and (group := world.get(Group, pod.owner.uid)):
                yield from (other.uid for other in recreate_siblings(world, group) if other.blocked)
            if (
                pod.host
                and (pod.finished or pod.uid not in world.resources)
                and _has_resource_requests(pod)
            ):
                yield from _waiting_for_capacity(world)


def _to_reconcile_for_launch(world: World, resource: Resource) -> Iterator[Uid]:
    """The groups that launch from it, and those whose refresh an alarm could fail."""
    match resource:
        case LaunchConfiguration() | LaunchTemplate():
            yield from (group.uid for group in world.referrers(Group, resource))
        case MachineImage():
            for user in world.referrers(Resource, resource):
                yield from _to_reconcile_for_launch(world, user)
        case BaseAlarm():
            groups = world.ownerless(Group, "AutoScalingGroup", resource.namespace)
            yield from (group.uid for group in groups if group.refresh)


def _to_reconcile_for_storage(world: World, resource: Resource) -> Iterator[Uid]:
    """What a change means for claims, for the pods that wait for one, and for StatefulSets."""
    match resource:
        case Claim():
            yield resource.uid
            yield from _owners(world.referrers(Pod, resource))
            sets = world.ownerless(StatefulSet, "StatefulSet", resource.namespace)
            yield from (each.uid for each in sets)
        case Host():
            yield from (claim.uid for claim in world.all(Claim) if claim.host == resource.name)
            yield from (each.uid for each in world.all(StatefulSet))
        case Pod():
            yield from (claim.uid for claim in claims_of(world, resource))
            # A StatefulSet may be waiting for the pod's name.
            name = resource.name.rpartition("-")[0]
            waiting = world.named(StatefulSet, "StatefulSet", resource.namespace, name)
            yield from (each.uid for each in waiting)


def _waiting_for_capacity(world: World) -> Iterator[Uid]:
    """Groups and pods that may have something to place, rebalance or move off a draining host."""
    yield from _owners(world.pods_on(None))
    yield from (group.uid for group in world.all(Group) if group.spec.zones)
    for host in world.all(Host):
        if host.draining:
            yield from _owners(world.pods_on(host.name))


def _owners(pods: Iterable[Pod]) -> Iterator[Uid]:
    """A pod is reconciled through its owner, or by itself if it has none."""
    return (pod.owner.uid if pod.owner else pod.uid for pod in pods)


def _would_adopt(world: World, pod: Pod) -> Iterator[Uid]:
    for group in world.all(Group):
        selector = group.spec.selector
        if selector and group.namespace == pod.namespace and selector.matches(pod.labels):
            yield group.uid


def _has_resource_requests(pod: Pod) -> bool:
    return any(pod.template.spec.request(resource) for resource in ("cpu", "memory"))


RULES = Rules(decide, to_reconcile)
