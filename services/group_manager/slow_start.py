"""Slow start: pods are launched in doubling batches, so a broken template cannot launch hundreds.

A pod is confirmed once all its containers have run for a moment. Each confirmed pod allows one
more unconfirmed one.
"""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod

INITIAL_BATCH = 8
CONFIRM_SECONDS = 1
CONFIRM_SECONDS_AFTER_A_CRASH = 10


def confirmed_at(pod: Pod, now: Instant) -> Instant | None:
    """When the pod will be confirmed if it keeps running, or None if it is not running."""
    containers = (pod.status.containers.get(c.name) for c in pod.template.spec.containers)
    if pod.started is None or not all(status and status.running for status in containers):
        return None
    seconds = CONFIRM_SECONDS_AFTER_A_CRASH if pod.failing else CONFIRM_SECONDS
    return pod.wait_ends(pod.started, seconds, now)


class SlowStart:
    def __init__(self, state: GroupState) -> None:
        # Pods of an older template say nothing about whether the current one works.
        placed = [pod for pod in state.members if pod.host and pod.template == state.template]
        self.unconfirmed = [
            pod
            for pod in placed
            if (time := confirmed_at(pod, state.now)) is None or time > state.now
        ]
        confirmed = len(placed) - len(self.unconfirmed)
        self.allowance = max(INITIAL_BATCH, confirmed) - len(self.unconfirmed)
        """How many more pods may be placed on hosts now. It can be negative."""
