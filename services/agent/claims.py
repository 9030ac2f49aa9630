"""Provisions the claims that are bound to this host, and removes those that a user has deleted."""

import asyncio
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Protocol

from tidelog.shared.model.base import Ref, Resource
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import ClaimReport
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.rules.claims import may_be_removed
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import wait_at_most

_RETRY_SECONDS = 1


class Storage(Protocol):
    """Its calls are safe to repeat, and raise OSError."""

    def location(self, claim: Claim) -> str: ...

    async def provision(self, claim: Claim) -> None: ...

    async def remove(self, claim: Claim) -> bool:
        """Returns whether data was deleted. What Tidelog did not create is left alone."""


class Folders:
    """The claims of process pods."""

    def __init__(self, directory: Path) -> None:
        self._root = directory.absolute() / "claims"

    def location(self, claim: Claim) -> str:
        return str(self._path(claim))

    async def provision(self, claim: Claim) -> None:
        self._root.mkdir(mode=0o700, exist_ok=True)
        self._path(claim).mkdir(mode=0o700, exist_ok=True)

    async def remove(self, claim: Claim) -> bool:
        path = self._path(claim)
        if path.is_symlink():  # The user has moved the data elsewhere.
            path.unlink()
        if not path.exists():
            return False
        await asyncio.to_thread(shutil.rmtree, path)
        return True

    def _path(self, claim: Claim) -> Path:
        return self._root / unique_name(claim)


def unique_name(claim: Claim) -> str:
    return f"{claim.namespace}_{claim.name[:63]}_{claim.uid}"


class ClaimKeeper:
    def __init__(
        self,
        runtime: Runtime,
        host: str,
        storage: Mapping[str, Storage],
        running: Callable[[], Iterable[tuple[Ref, PodSpec]]],
    ) -> None:
        """`running` gives the host's pods that have not ended, even if the log has lost them."""
        self._runtime, self._world = runtime, runtime.world
        self._host, self._storage, self._running = host, storage, running
        self._changed = asyncio.Event()

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            while True:
                self._changed.clear()
                claims = [each for each in self._world.all(Claim) if each.host == self._host]
                unfinished = list(filter(self._has_work, claims))
                for claim in unfinished:
                    if report := await self._reconcile(claim):
                        await self._runtime.submit(report)
                await wait_at_most(self._changed, _RETRY_SECONDS if unfinished else None)

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if isinstance(resource, Claim) or (isinstance(resource, Pod) and resource.uses()):
                self._changed.set()

    async def _reconcile(self, claim: Claim) -> ClaimReport | None:
        storage = self._storage[claim.driver or ""]
        try:
            if may_be_removed(self._world, claim) and not self._is_mounted(claim):
                return ClaimReport(claim.uid, removed=True, had_data=await storage.remove(claim))
            if not claim.location:
                await storage.provision(claim)
        except OSError as error:
            return ClaimReport(claim.uid, problem=str(error))
        return None if self._is_located(claim) else ClaimReport(claim.uid, storage.location(claim))

    def _has_work(self, claim: Claim) -> bool:
        return may_be_removed(self._world, claim) or not self._is_located(claim)

    def _is_located(self, claim: Claim) -> bool:
        """A folder's path changes if the agent's directory is moved, or restored elsewhere."""
        return claim.location == self._storage[claim.driver or ""].location(claim)

    def _is_mounted(self, claim: Claim) -> bool:
        return any(
            ref.namespace == claim.namespace and claim.name in spec.claim_names
            for ref, spec in self._running()
        )
