"""A supervisor for the simulated services, with the real heartbeats and the real liveness rule."""

from tests.faults.invariants import require
from tidelog.shared.runtime.liveness import Activity, Liveness

HEALS = "a service is replaced if it hangs, and only then"

_REPLACED_WITHIN_SECONDS = 30


class Supervision:
    def __init__(self, harness):
        self._harness = harness
        self._liveness = {}

    def check(self):
        """Call it once a second."""
        harness = self._harness
        for instance in list(harness.instances):
            answered, instance.heard = instance.heard, False
            liveness = self._liveness.setdefault(instance, Liveness())
            hung = instance.hung_at is not None
            if liveness.has_hung(Activity(0), answered=answered):
                require(hung, HEALS, f"{instance.service} is killed, but has not hung")
                harness.crash(instance)
            elif hung:
                in_time = harness.elapsed - instance.hung_at < _REPLACED_WITHIN_SECONDS
                require(in_time, HEALS, f"{instance.service} has hung, and is not replaced")
