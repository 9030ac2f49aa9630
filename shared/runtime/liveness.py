"""Telling a process that has hung from one that is only slow.

Silence is counted in checks, not by a clock, so a suspended machine makes nothing look hung.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from tidelog.shared.model.base import Seconds

CHECK_SECONDS = 1.0
IDLE_CHECKS = 20
"""How many checks may find a process silent and doing nothing."""
BUSY_CPU_SECONDS = 60.0
"""How much processor time a process may use without answering, as in an endless loop."""

_IDLE_CPU_SECONDS = 0.02


class Activity(NamedTuple):
    cpu_seconds: Seconds
    waits_for_disk: bool = False


class Liveness:
    """The history of one process's checks."""

    def __init__(self) -> None:
        self._idle_checks = 0
        self._cpu_seconds = 0.0
        self._cpu_seconds_at_answer: Seconds | None = None

    def has_hung(self, activity: Activity, *, answered: bool) -> bool:
        """Record a check. Call it at most once in CHECK_SECONDS."""
        used, self._cpu_seconds = activity.cpu_seconds - self._cpu_seconds, activity.cpu_seconds
        if answered:
            self._idle_checks, self._cpu_seconds_at_answer = 0, activity.cpu_seconds
        elif used < _IDLE_CPU_SECONDS and not activity.waits_for_disk:
            self._idle_checks += 1
        # Before its first answer it may work for any time, as NATS does to load a large store.
        since = self._cpu_seconds_at_answer
        spins = since is not None and activity.cpu_seconds - since > BUSY_CPU_SECONDS
        return spins or self._idle_checks >= IDLE_CHECKS


async def send_heartbeats(beat: Callable[[], None]) -> None:
    """Show that the event loop runs. It does while a service replays the log or waits for NATS."""
    while True:
        beat()
        await asyncio.sleep(CHECK_SECONDS)
