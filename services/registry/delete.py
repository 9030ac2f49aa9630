"""Delete: it cascades to dependent resources, and is refused if a resource is still needed."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet

from tidelog.services.registry.kinds.base import Deletions
from tidelog.services.registry.kinds.table import RULES_BY_KIND
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log.answers import Answer, Refused, Result
from tidelog.shared.model.log.inputs import Delete
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject


def delete(world: World, command: Delete) -> Decision:
    if command.grace is not None and command.grace < 0:
        raise Refused("a grace period cannot be negative")
    named = [subject(world, Resource, ref) for ref in command.resources]
    deletions = _by_uid(named)
    for resource in named:
        deletions |= _by_uid(RULES_BY_KIND[resource.kind].contents(world, resource))
    errors: list[str] = []
    if not command.orphan:
        dependents: Deletions = {}
        for resource in deletions.values():
            dependents |= _by_uid(RULES_BY_KIND[resource.kind].dependents(world, resource))
        for resource in deletions.values():
            if resource.uid not in dependents:
                errors += RULES_BY_KIND[resource.kind].still_running_errors(world, resource)
        deletions |= dependents
    in_use = list(in_use_errors(world, deletions))
    if command.orphan and not in_use:
        # Pods outlive their owners here, so they go on using their claims.
        going = _by_uid(each for each in deletions.values() if isinstance(each, Claim | Pod))
        in_use += in_use_errors(world, going)
    errors += (f"{error}; or use --force" for error in in_use)
    if errors and not command.force:
        raise Refused(*errors)
    events, results = remove(world, deletions, command)
    return Decision(events, answer=Answer(results))


def in_use_errors(
    world: World, deletions: Deletions, updated: AbstractSet[Uid] = frozenset()
) -> Iterator[str]:
    for resource in deletions.values():
        yield from RULES_BY_KIND[resource.kind].in_use_errors(world, resource, deletions, updated)


def remove(
    world: World, deletions: Deletions, command: Delete, updated: AbstractSet[Uid] = frozenset()
) -> tuple[list[AnyEvent], tuple[Result, ...]]:
    """Delete without checking. `updated` get new specs in the same commit, and are left alone."""
    # As in AWS, policies and scheduled actions are deleted with their target.
    cascaded = _by_uid(user for user in _users(world, deletions) if user.spec.name_scope)
    events: list[AnyEvent] = []
    for user in _users(world, cascaded):
        if user.uid in deletions or user.uid in updated:
            continue
        rules = RULES_BY_KIND[user.kind]
        if rules.is_useless_without(world, user, cascaded):
            cascaded[user.uid] = user
        else:
            events += rules.drop_references(world, user, cascaded, command.who)
    deleted = (deletions | cascaded).values()
    events += (RULES_BY_KIND[each.kind].deletion_event(each, command) for each in deleted)
    return events, tuple(Result(each.ref, "deleted") for each in deleted)


def _users(world: World, used: Deletions) -> list[Resource]:
    """The resources whose specs name any of these, each once."""
    users = _by_uid(user for each in used.values() for user in world.referrers(Resource, each))
    return list(users.values())


def _by_uid(resources: Iterable[Resource]) -> Deletions:
    return {resource.uid: resource for resource in resources}
