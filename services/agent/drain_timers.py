"""Gives up waiting for the routers to drain a pod, once its drain timeout is over."""

import asyncio
from collections.abc import Callable

from tidelog.shared.model.base import Seconds, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.world import World
from tidelog.shared.rules.one_writer import drain_timeout


class DrainTimers:
    def __init__(self, world: World, timed_out: Callable[[Uid, Seconds], None]) -> None:
        self._world = world
        self._timed_out = timed_out
        self._timers: dict[Uid, asyncio.TimerHandle] = {}
        self._draining_since: dict[Uid, float] = {}

    def update(self, pod: Pod) -> None:
        """A timeout counts from when the agent sees the drain, so an outage does not use it up."""
        if not pod.draining:
            return
        if _has_only_lost_callers(self._world, pod):
            self._timed_out(pod.uid, 0)
            return
        loop, timeout = asyncio.get_running_loop(), drain_timeout(self._world, pod)
        deadline = self._draining_since.setdefault(pod.uid, loop.time()) + timeout
        timer = self._timers.get(pod.uid)
        if timer is None or deadline < timer.when():
            if timer:
                timer.cancel()
            self._timers[pod.uid] = loop.call_at(deadline, self._timed_out, pod.uid, timeout)

    def update_all(self) -> None:
        """A workload has changed. Its pods' timeouts get shorter if a successor now waits."""
        for uid in list(self._timers):
            if pod := self._world.get(Pod, uid):
                self.update(pod)

    def forget(self, uid: Uid) -> None:
        self._draining_since.pop(uid, None)
        if timer := self._timers.pop(uid, None):
            timer.cancel()


def _has_only_lost_callers(world: World, pod: Pod) -> bool:
    """Whether each router that has the pod serves only the pods of a host that is lost or gone.

    Such a router never reports a drain, and has no client to wait for.
    """
    for attachment in pod.attachments:
        host, service = world.host(attachment.router), world.get(Service, attachment.service.uid)
        listeners = service.listeners.get(attachment.router, ()) if service else ()
        if (host and not host.lost) or not any(each.is_local_only for each in listeners):
            return False
    return True
