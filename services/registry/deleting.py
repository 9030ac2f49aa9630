"""A delete: it takes along what makes no sense alone, and refuses what would break the rest."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet

from msgspec.structs import replace

from tidelog.services.registry import stacks
from tidelog.shared.model.alarms.alarm import Action, Alarm, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.common.arns import AWS_UNUSED
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import Namespace
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.events.registry import Deleted, Updated
from tidelog.shared.model.kinds import known_by
from tidelog.shared.model.log.answers import Answer, Refused, Result
from tidelog.shared.model.log.inputs import Delete
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject
from tidelog.shared.rules.rollout_state import Family

Doomed = dict[Uid, Resource]


def delete(world: World, command: Delete) -> Decision:
    if command.grace is not None and command.grace < 0:
        raise Refused("a grace period cannot be negative")
    named = {ref.uid: subject(world, Resource, ref) for ref in command.resources}
    doomed = named | {r.uid: r for resource in named.values() for r in _contents(world, resource)}
    stacked = {
        resource.uid: resource
        for stack in doomed.values()
        if isinstance(stack, Stack) and not command.orphan
        for resource in stacks.going_with(world, stack)
    }
    objections = [
        *_still_running(
            world, () if command.orphan else (r for r in doomed.values() if r.uid not in stacked)
        ),
        *(f"{objection}; or use --force" for objection in in_use(world, doomed | stacked)),
    ]
    if objections and not command.force:
        raise Refused(*objections)
    events, results = remove(world, doomed | stacked, command)
    return Decision(events, answer=Answer(results))


def remove(
    world: World, doomed: Doomed, command: Delete, updated: AbstractSet[Uid] = frozenset()
) -> tuple[list[AnyEvent], tuple[Result, ...]]:
    """`updated` are those that the same commit gives new specs, which are left to it."""
    # As in AWS, a target takes along its policies and schedules, and alarms left with no action.
    along: Doomed = {
        user.uid: user
        for resource in doomed.values()
        for user in world.users(Resource, resource)
        if known_by(user.spec)
    }
    alarms = {
        alarm.uid: alarm for policy in along.values() for alarm in world.users(BaseAlarm, policy)
    }
    events: list[AnyEvent] = []
    for alarm in (
        alarm for alarm in alarms.values() if alarm.uid not in doomed and alarm.uid not in updated
    ):
        change = _without_actions(world, alarm, along, command.who)
        if change is None:
            along[alarm.uid] = alarm
        elif change.fields:
            events.append(change)
    everything = (doomed | along).values()
    events += (_deletion(resource, command) for resource in everything)
    return events, tuple(Result(resource.ref, "deleted") for resource in everything)


def _contents(world: World, resource: Resource) -> list[Resource]:
    """What is in a namespace, less what will go with its owner."""
    if not isinstance(resource, Namespace):
        return []
    return [r for r in world.all(Resource) if r.namespace == resource.name and not r.owner]


def _still_running(world: World, doomed: Iterable[Resource]) -> Iterator[str]:
    for resource in doomed:
        if isinstance(resource, Group) and resource.spec.guards_deletion:
            pods = sum(pod.stop is None for pod in world.children(Pod, resource.uid))
            if pods and resource.requested_size.desired == 0 and not resource.blocked:
                continue  # They are as good as stopped.
            if pods:
                where = "" if resource.namespace == "default" else f" -n {resource.namespace}"
                yield (
                    f"{resource.ref} still has {count(pods, 'pod')}. First run `tidelog scale asg "
                    f"{resource.name}{where} --min 0 --replicas 0`, then delete the group, then "
                    "its launch configuration; or use --force"
                )


def in_use(world: World, doomed: Doomed, updated: AbstractSet[Uid] = frozenset()) -> Iterator[str]:
    excused = doomed.keys() | updated
    for resource in doomed.values():
        if isinstance(resource, LaunchConfiguration):
            for group in world.users(Group, resource):
                if group.uid not in excused:
                    yield (
                        f"{resource.ref} is in use by {group.ref}. First scale the group to 0 and "
                        "delete it, or give it another launch configuration"
                    )
        elif isinstance(resource, BaseAlarm):
            yield from (
                f"{resource.ref} is in the rule of {user.ref}. First change or delete that"
                for user in world.users(Composite, resource)
                if user.uid not in excused
            )
        elif isinstance(resource, Group) and resource.owner and resource.owner.uid not in doomed:
            yield from _needed_to_go_back(world, resource, resource.owner.uid)
        elif isinstance(resource, Host) and not resource.lost:
            yield (
                f"{resource.ref} is not lost. First drain it and stop its agent, or it will join "
                "again"
            )


def _needed_to_go_back(world: World, group: Group, owner: Uid) -> Iterator[str]:
    deployment = world.get(Deployment, owner)
    if deployment is None:
        return
    family = Family(world, deployment, now=0)
    if not family.stable or family.stable.group is not group or family.wanted is family.stable:
        return
    what = f"{group.ref} is the stable version of {deployment.ref}"
    if family.stays_aborted:
        yield f"{what}, which is aborted and has no other to run. First apply one that works"
    elif deployment.kind == "Rollout":
        yield (
            f"{what}. Without it, the new version takes over with no steps and no analysis. "
            "First let the rollout finish, or undo it"
        )


def _without_actions(world: World, alarm: BaseAlarm, gone: Doomed, who: str) -> Updated | None:
    """The alarm less its actions on these policies, or None if that leaves it with no purpose."""

    def kept(actions: tuple[Action, ...]) -> tuple[Action, ...]:
        meant = ((action, world.policies_for(alarm, action)) for action in actions)
        return tuple(a for a, policies in meant if {p.uid in gone for p in policies} != {True})

    assert isinstance(alarm, Alarm | Composite)
    old = alarm.spec
    new = replace(
        old,
        alarm_actions=kept(old.alarm_actions),
        ok_actions=kept(old.ok_actions),
        insufficient_data_actions=kept(old.insufficient_data_actions),
    )
    if not (new.all_actions or AWS_UNUSED in alarm.annotations or world.users(Composite, alarm)):
        return None
    return Updated(new, ("actions",) if new != old else (), resource=alarm.ref, cause=who)


def _deletion(resource: Resource, command: Delete) -> AnyEvent:
    if not isinstance(resource, Pod):
        return Deleted(command.orphan, resource=resource.ref, cause=command.who)
    usual = 0 if command.force else resource.template.spec.termination_grace_period_seconds
    return PodStopRequested(
        "Deleted",
        grace=usual if command.grace is None else command.grace,
        force=command.force,
        resource=resource.ref,
        owner=resource.owner,
        cause=command.who,
    )
