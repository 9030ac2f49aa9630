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
from tidelog.shared.rules.rollout_state import RolloutState


def next_state(rollout: RolloutState) -> NextState:
    match strategy := rollout.strategy:
        case Recreate():
            return recreate.next_state(rollout)
        case RollingUpdate():
            return rolling.next_state(rollout)
        case _ if rollout.stable is None:
            # The first revision has no stable version to compare with, so it skips the steps.
            return rolling.next_state(rollout)
        case BlueGreen():
            return blue_green.next_state(rollout, strategy, rollout.stable)
        case Canary(traffic_routing=None):
            return canary.next_state(rollout, strategy, rollout.stable)
        case Canary():
            return routed_canary.next_state(rollout, strategy, rollout.stable)
