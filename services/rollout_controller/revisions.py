"""One ReplicaSet for each template that a Deployment or a Rollout has had."""

from itertools import count

from msgspec.structs import replace

from tidelog.services.rollout_controller.strategies.recreate import waits_for_old_pods
from tidelog.services.rollout_controller.strategies.scale_down_delay import scale_down_times
from tidelog.shared.model.base import THIS_COMMIT, EventId, Ref, derive_uid, name_suffix
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.progress import Shortcut, StartedOver, StepsSkipped
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.events.rollouts import ChangeCauseNoted, RevisionStarted, SetAdopted
from tidelog.shared.model.log.codec import canonical
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL
from tidelog.shared.model.workloads.deployment import CHANGE_CAUSE, Deployment
from tidelog.shared.model.workloads.group import Group, GroupSpec, Revision
from tidelog.shared.model.workloads.strategies import BlueGreen
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState, Version

_MAX_EARLIER_NUMBERS = 10


def would_adopt(deployment: Deployment, group: Group) -> bool:
    """A Deployment and a Rollout may have the same labels, but never share ReplicaSets."""
    same_kind = (ROLLOUT_HASH_LABEL in group.labels) == (deployment.kind == "Rollout")
    same_namespace = deployment.namespace == group.namespace
    return same_namespace and same_kind and deployment.spec.selector.matches(group.labels)


def adopt(rollout: RolloutState) -> list[AnyEvent]:
    """Adopt the ReplicaSets that a delete with --cascade=orphan left behind."""
    deployment, limits = rollout.deployment, rollout.limits
    orphans = rollout.world.ownerless(Group, "ReplicaSet", deployment.namespace)
    return [
        SetAdopted(
            group.revision or Revision(0, limits.replicas, limits.most),
            resource=group.ref,
            owner=deployment.ref,
            cause=max(deployment.applied, group.because),
        )
        for group in sorted(orphans, key=lambda group: group.applied)
        if would_adopt(deployment, group)
    ]


def start(rollout: RolloutState) -> list[AnyEvent]:
    """Start a revision for the spec's template, reusing its ReplicaSet if there still is one."""
    deployment, wanted, plan_hash = rollout.deployment, rollout.wanted, rollout.spec.plan_hash
    if rollout.is_current or rollout.spec.paused or waits_for_old_pods(rollout, wanted):
        return []
    owner, cause, number = deployment.ref, deployment.applied, deployment.revision
    if wanted and wanted is rollout.latest:
        return [StartedOver(plan_hash, retried=False, revision=number, resource=owner, cause=cause)]
    change_cause = deployment.annotations.get(CHANGE_CAUSE, "")
    revision = Revision(
        number + 1, rollout.replicas, rollout.limits.most, change_cause=change_cause
    )
    if wanted is None:
        ref, spec = _new_replica_set(rollout.world, deployment)
        return [RevisionStarted(revision, plan_hash, spec, resource=ref, owner=owner, cause=cause)]
    old = wanted.revision
    earlier = (*old.earlier_numbers, old.number)[-_MAX_EARLIER_NUMBERS:] if old.number else ()
    revision = replace(
        old, number=number + 1, earlier_numbers=earlier, change_cause=change_cause, retired=None
    )
    events: list[AnyEvent] = [
        RevisionStarted(revision, plan_hash, resource=wanted.group.ref, owner=owner, cause=cause)
    ]
    if reason := _reason_to_skip_steps(rollout, wanted):
        started = EventId(THIS_COMMIT, 0)
        events.append(StepsSkipped(reason, revision=number + 1, resource=owner, cause=started))
    return events


def _reason_to_skip_steps(rollout: RolloutState, version: Version) -> Shortcut | None:
    """A rollback normally runs every step again. These are the exceptions."""
    strategy, stable, by_age = rollout.strategy, rollout.stable, rollout.versions
    was_active = isinstance(strategy, BlueGreen) and version in scale_down_times(rollout, strategy)
    if was_active and version.revision.retired:
        return "StillRunning"
    if stable and 0 < by_age.index(stable) - by_age.index(version) <= rollout.spec.rollback_window:
        return "RollbackWindow"
    return None


def _new_replica_set(world: World, deployment: Deployment) -> tuple[Ref, GroupSpec]:
    template, selector = deployment.spec.template, deployment.spec.selector
    for collisions in count():
        # Hashing the kind lets a Deployment and a Rollout have the same name and labels.
        digest = derive_uid(deployment.kind, canonical(template), collisions)
        label = {deployment.hash_label: name_suffix(digest, 10)}
        name = f"{deployment.name}-{label[deployment.hash_label]}"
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


def record_change_cause(rollout: RolloutState) -> list[AnyEvent]:
    """As with kubectl, the annotation may also be set after the change that it is about."""
    deployment, latest = rollout.deployment, rollout.latest
    given = deployment.annotations.get(CHANGE_CAUSE, "")
    if not (latest and rollout.is_current and given) or given == latest.revision.change_cause:
        return []
    cause = deployment.labelled_by or deployment.applied
    return [ChangeCauseNoted(given, resource=latest.group.ref, owner=deployment.ref, cause=cause)]


def prune(rollout: RolloutState) -> list[AnyEvent]:
    """Enforce revisionHistoryLimit: delete the oldest revisions, once they have no pods."""
    if (rollout.under_way and not rollout.idle) or not rollout.is_current:
        return []
    old = [
        version for version in rollout.versions if version not in {rollout.latest, rollout.stable}
    ]
    excess = max(0, len(old) - rollout.spec.revision_history_limit)
    return [
        Deleted(resource=version.group.ref, cause=rollout.deployment.because)
        for version in sorted(old, key=lambda version: version.revision.number)[:excess]
        if not version.size and not version.pods
    ]
