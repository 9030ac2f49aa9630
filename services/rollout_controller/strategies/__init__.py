"""A file for each strategy's rule. Each says what the next move is, and changes nothing."""

from tidelog.services.rollout_controller.strategies import (
    blue_green,
    canary,
    recreate,
    rolling,
    routed_canary,
)
from tidelog.services.rollout_controller.strategies.move import Move
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Recreate, RollingUpdate
from tidelog.shared.rules.rollout_state import Family


def next_move(family: Family) -> Move:
    match strategy := family.strategy:
        case Recreate():
            return recreate.move(family)
        case RollingUpdate():
            return rolling.move(family)
        case _ if family.stable is None:
            # The first version has nothing to be tried against. Services wait until it is whole.
            return rolling.move(family)
        case BlueGreen():
            return blue_green.move(family, strategy, family.stable)
        case Canary(traffic_routing=None):
            return canary.move(family, strategy, family.stable)
        case Canary():
            return routed_canary.move(family, strategy, family.stable)
