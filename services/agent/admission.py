"""Holds a pod back until its claims are provisioned, and its predecessor has ended."""

import asyncio
from collections.abc import Iterator

from tidelog.services.agent import restart_policy
from tidelog.services.agent.store import PodDirectory, PodStore
from tidelog.shared.model.base import Ref, Uid
from tidelog.shared.model.compute.pod import Pod, Waiting
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.claims import claims_of
from tidelog.shared.rules.one_writer import why_wait


class Admission:
    def __init__(self, world: World, store: PodStore) -> None:
        self._world, self._store = world, store
        self._admitted: set[Uid] = set()
        self._changed = asyncio.Event()

    def admit(self, pod: Pod, pod_dir: PodDirectory) -> Waiting | None:
        """Let the pod start, or say why it may not."""
        if not self._is_admitted(pod_dir):
            if waiting := why_wait(self._world, pod, self.running()):
                return waiting
            self._admitted.add(pod.uid)
        return None

    def running(self) -> Iterator[tuple[Ref, PodSpec]]:
        """The pods that were admitted and have not ended, even if the log has removed them."""
        for pod_dir in self._store.present:
            if self._is_admitted(pod_dir) and not _has_ended(pod_dir):
                yield pod_dir.record.ref, pod_dir.spec

    def claim_locations(self, pod: Pod) -> dict[str, str]:
        return {claim.name: claim.location for claim in claims_of(self._world, pod)}

    def forget(self, uid: Uid) -> None:
        self._admitted.discard(uid)

    def recheck(self) -> None:
        """Wake the pods that wait, since a pod or the world has changed."""
        self._changed.set()
        self._changed.clear()

    async def until_changed(self) -> None:
        await self._changed.wait()

    def _is_admitted(self, pod_dir: PodDirectory) -> bool:
        # The address is saved before the first container starts, so it outlasts a restart.
        return pod_dir.record.ref.uid in self._admitted or bool(pod_dir.record.address)


def _has_ended(pod_dir: PodDirectory) -> bool:
    states = pod_dir.record.states
    finished = restart_policy.phase(pod_dir.spec, states) in {"Succeeded", "Failed"}
    return finished and not any(state.status.running for state in states.values())
