"""scaleDownDelaySeconds and abortScaleDownDelaySeconds: keeping pods that have lost traffic."""

import math

from tidelog.services.rollout_controller.strategies.common import Sizes
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.workloads.strategies import DEFAULT_SCALE_DOWN_DELAY, BlueGreen, Canary
from tidelog.shared.rules.rollout_state import RolloutState, Version


def scale_down_times(rollout: RolloutState, strategy: Canary | BlueGreen) -> dict[Version, Instant]:
    """The versions whose scale-down is still delayed, each with the time when the delay ends."""
    default = (
        0
        if isinstance(strategy, Canary) and strategy.dynamic_stable_scale
        else DEFAULT_SCALE_DOWN_DELAY
    )
    delay, abort_delay = strategy.scale_down_delay_seconds, strategy.abort_scale_down_delay_seconds
    retired = {v: time for v in rollout.versions if v.size and (time := v.revision.retired)}
    newest = sorted(retired, key=lambda version: -version.revision.number)
    ends = {
        version: retired[version] + (default if delay is None else delay)
        for version in newest[: strategy.scale_down_delay_revision_limit]
        if not is_ahead(retired[version], rollout.now)
    }
    if rollout.aborted and rollout.latest:
        if abort_delay is None:
            ends[rollout.latest] = rollout.progress.since + default
        elif abort_delay == 0:
            ends[rollout.latest] = math.inf  # As in Argo Rollouts, 0 means never scale down.
        else:
            ends[rollout.latest] = rollout.progress.since + abort_delay
    return {version: end for version, end in ends.items() if end > rollout.now}


def delayed_sizes(rollout: RolloutState, ends: dict[Version, Instant]) -> Sizes:
    """These versions keep their sizes, unless the workload is scaled to zero."""
    return {version: version.size if rollout.replicas else 0 for version in ends}
