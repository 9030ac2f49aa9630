"""A file for each strategy. Each computes the next sizes and traffic, and emits no events."""

from tidelog.services.rollout_controller.strategies import (
    blue_green,
    canary,
    recreate,
    rolling,
    routed_canary,
)
from tidelog.services.rollout_controller.strategies.common import NextState
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Recreate, RollingUpdate
from tidelog.shared.rules.rollout_state import Family


def next_state(family: Family) -> NextState:
    match strategy := family.strategy:
        case Recreate():
            return recreate.move(family)
        case RollingUpdate():
            return rolling.move(family)
        case _ if family.stable is None:
            # The first revision has no stable version to compare with, so it skips the steps.
            return rolling.move(family)
        case BlueGreen():
            return blue_green.move(family, strategy, family.stable)
        case Canary(traffic_routing=None):
            return canary.move(family, strategy, family.stable)
        case Canary():
            return routed_canary.move(family, strategy, family.stable)
