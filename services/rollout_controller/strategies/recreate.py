"""Recreate: nothing starts until the last pod of any other version has ended."""

from tidelog.services.rollout_controller.strategies import rolling
from tidelog.services.rollout_controller.strategies.move import Move
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.rules.rollout_state import Family, Version


def move(family: Family) -> Move:
    coming = family.target if family.is_current else family.wanted
    halted = family.spec.paused and not (family.aborted and family.is_current)
    if not halted and waits_for_old_pods(family, coming):
        return Move({coming: coming.size} if coming else {})
    # With no old pods left, this is a rolling update with nothing to wait for.
    return rolling.move(family)


def waits_for_old_pods(family: Family, coming: Version | None) -> bool:
    return isinstance(family.strategy, Recreate) and any(
        version.size or any(not pod.finished for pod in version.pods)
        for version in family.versions
        if version is not coming
    )
