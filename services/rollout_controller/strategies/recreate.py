"""Recreate: nothing starts until the last pod of any other version has ended."""

from tidelog.services.rollout_controller.strategies import rolling
from tidelog.services.rollout_controller.strategies.common import NextState
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family) -> NextState:
    incoming = family.target if family.is_current else family.wanted
    paused = family.spec.paused and not (family.aborted and family.is_current)
    if not paused and waits_for_old_pods(family, incoming):
        return NextState({incoming: incoming.size} if incoming else {})
    # Once the old pods are gone, a rolling update simply scales the new version up.
    return rolling.move(family)


def waits_for_old_pods(family: Family, incoming: Version | None) -> bool:
    return isinstance(family.strategy, Recreate) and any(
        version.size or any(not pod.finished for pod in version.pods)
        for version in family.versions
        if version is not incoming
    )
