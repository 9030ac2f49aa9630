"""Recreate: nothing starts until the last pod of any other version has ended."""

from tidelog.services.rollout_controller.strategies import rolling
from tidelog.services.rollout_controller.strategies.common import NextState
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.rules.rollout_state import RolloutState, Version


def next_state(rollout: RolloutState) -> NextState:
    incoming = rollout.target if rollout.is_current else rollout.wanted
    paused = rollout.spec.paused and not (rollout.aborted and rollout.is_current)
    if not paused and waits_for_old_pods(rollout, incoming):
        return NextState({incoming: incoming.size} if incoming else {})
    # Once the old pods are gone, a rolling update simply scales the new version up.
    return rolling.next_state(rollout)


def waits_for_old_pods(rollout: RolloutState, incoming: Version | None) -> bool:
    return isinstance(rollout.strategy, Recreate) and any(
        version.size or any(not pod.finished for pod in version.pods)
        for version in rollout.versions
        if version is not incoming
    )
