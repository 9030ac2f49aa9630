"""How long a workload's recent pods took from being created to being ready. Pure."""

from statistics import median_high

from tidelog.shared.model.base import Instant, Seconds, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.forecast import LONGEST_START_DELAY

_UNKNOWN_SECONDS = 30
_RECENT_PODS = 5


class StartDelay:
    def __init__(self) -> None:
        self.seconds: Seconds = _UNKNOWN_SECONDS
        self._ready: set[Uid] = set()
        self._recent: dict[tuple[Instant, Uid], int] = {}
        """By when each was created. They outlive the pods."""

    def watch(self, ready: list[Pod]) -> None:
        for pod in [pod for pod in ready if pod.uid not in self._ready]:
            delay = round((pod.status.ready_since or 0) - pod.created)
            # After a restart or a long time, it has probably been ready before.
            if not pod.restarts and 0 <= delay <= LONGEST_START_DELAY:
                self._recent.setdefault((pod.created, pod.uid), delay)
                self._recent = dict(sorted(self._recent.items())[-_RECENT_PODS:])
                self.seconds = median_high(self._recent.values())
        self._ready = {pod.uid for pod in ready}
