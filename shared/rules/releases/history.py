"""A stack's releases, and what a failed one goes back to."""

from collections.abc import Mapping, Sequence

from tidelog.shared.model.base import Resource
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import Key, key_of


def releases_of(world: World, stack: Stack) -> list[Release]:
    """Oldest first."""
    return sorted(world.children(Release, stack.uid), key=lambda release: release.number)


def siblings(world: World, release: Release) -> list[Release]:
    """The releases of its stack, oldest first, itself included."""
    stack = world.get(Stack, release.owner.uid) if release.owner else None
    return releases_of(world, stack) if stack else []


def releases_with(world: World, member: Resource) -> list[Release]:
    """The releases of the stack that a resource belongs to."""
    return [each for stack in world.referrers(Stack, member) for each in releases_of(world, stack)]


def last_good(releases: Sequence[Release]) -> Release | None:
    return next((each for each in reversed(releases) if each.phase == "Succeeded"), None)


def baseline(world: World, release: Release) -> dict[Key, Document]:
    """What there was before it: the last good release, and whatever else it has adopted."""
    good = last_good([each for each in siblings(world, release) if each.number < release.number])
    documents = (*release.spec.adopted, *(good.spec.documents if good else ()))
    return {key_of(each): each for each in documents}


def has_way_back(before: dict[Key, Document]) -> bool:
    """Whether a baseline runs anything. If not, a failed release is left as it is."""
    return any(KINDS[kind].is_workload or kind == "CronJob" for kind, _, _ in before)


def rollback_target(releases: Sequence[Release], to: int | None) -> Release:
    """Release `to`, or else the last good one before the one that is running or in progress."""
    good = [each for each in releases if each.phase == "Succeeded"]
    if to is not None:
        if wanted := next((each for each in good if each.number == to), None):
            return wanted
        known = any(each.number == to for each in releases)
        problem = f"release {to} did not succeed" if known else f"there is no release {to}"
        numbers = ", ".join(str(each.number) for each in good)
        raise Refused(f"{problem}. Choose from {numbers}" if good else f"{problem}. Deploy one")
    if good and not releases[-1].finished:
        # A rollback that is asked for twice must not cancel itself.
        goal = releases[-1].spec.rollback_to
        return next((each for each in good if each.number == goal), good[-1])
    earlier = [each for each in good if each.spec.documents != good[-1].spec.documents]
    if not earlier:
        raise Refused("there is no earlier good release to go back to. Deploy a version that works")
    return earlier[-1]


def changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(sorted(key for key in {*old, *new} if old.get(key) != new.get(key)))
