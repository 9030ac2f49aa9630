"""One ReplicaSet for each template that a Deployment has had."""

from itertools import count

from msgspec.json import encode
from msgspec.structs import replace

from tidelog.services.rollout_controller.arithmetic import Limits
from tidelog.shared.model.base import Ref, derive_uid, name_suffix
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.events.rollouts import RevisionStarted, SetAdopted
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.workloads import (
    TEMPLATE_HASH_LABEL,
    Deployment,
    Group,
    GroupSpec,
    Revision,
)
from tidelog.shared.model.world import World

_KEPT_NUMBERS = 10


def number(group: Group) -> int:
    return group.revision.number if group.revision else 0


def is_current(group: Group, deployment: Deployment) -> bool:
    """The templates are compared, hash label aside. The hash itself only names the set."""
    ours, theirs = deployment.spec.template, group.spec.template
    if theirs is None:
        return False
    unhashed = {TEMPLATE_HASH_LABEL: ""}
    return (
        theirs.spec == ours.spec
        and theirs.metadata.annotations == ours.metadata.annotations
        and theirs.metadata.labels | unhashed == ours.metadata.labels | unhashed
    )


def adopt(world: World, deployment: Deployment, limits: Limits) -> list[AnyEvent]:
    """Take up the sets that an orphaning delete left behind, with their pods."""
    return [
        SetAdopted(
            group.revision or Revision(0, limits.replicas, limits.most),
            resource=group.ref,
            owner=deployment.ref,
            cause=max(deployment.applied, group.because),
        )
        for group in sorted(world.ownerless(Group, "ReplicaSet", deployment.namespace), key=number)
        if deployment.spec.selector.matches(group.labels)
    ]


def start(world: World, deployment: Deployment, group: Group | None, limits: Limits) -> AnyEvent:
    """Give the current template the next number: in its old set, if it still has one."""
    revision = Revision(deployment.revision + 1, limits.replicas, limits.most)
    if group is None:
        ref, spec = _new_set(world, deployment)
        return RevisionStarted(
            revision, spec, resource=ref, owner=deployment.ref, cause=deployment.applied
        )
    if old := group.revision:
        earlier = (*old.earlier_numbers, old.number)[-_KEPT_NUMBERS:] if old.number else ()
        revision = replace(old, number=revision.number, earlier_numbers=earlier)
    return RevisionStarted(
        revision, resource=group.ref, owner=deployment.ref, cause=deployment.applied
    )


def _new_set(world: World, deployment: Deployment) -> tuple[Ref, GroupSpec]:
    template, selector = deployment.spec.template, deployment.spec.selector
    for collisions in count():
        # The hash covers the owner's kind, so that owners of two kinds may share a name and labels.
        digest = derive_uid(deployment.kind, encode(template, order="sorted"), collisions)
        label = {TEMPLATE_HASH_LABEL: name_suffix(digest, 10)}
        name = f"{deployment.name}-{label[TEMPLATE_HASH_LABEL]}"
        if not world.named(Group, "ReplicaSet", deployment.namespace, name):
            break
    metadata = replace(template.metadata, labels=template.metadata.labels | label)
    spec = GroupSpec(
        template=replace(template, metadata=metadata),
        selector=replace(selector, match_labels=selector.match_labels | label),
        min_ready_seconds=deployment.spec.min_ready_seconds,
    )
    uid = derive_uid(deployment.uid, name, deployment.revision)
    return Ref("ReplicaSet", deployment.namespace, name, uid), spec


def prune(world: World, deployment: Deployment, old: list[Group]) -> list[AnyEvent]:
    """Keep the history to its limit: the lowest numbers go first, and only when empty."""
    excess = max(0, len(old) - deployment.spec.revision_history_limit)
    return [
        Deleted(resource=group.ref, cause=deployment.because)
        for group in sorted(old, key=number)[:excess]
        if group.size.desired == 0 and not world.children(Pod, group.uid)
    ]
