"""Committing a decision, exactly once."""

import asyncio
import secrets
from contextlib import suppress

from tidelog.shared.backend.interface import Fenced, Log, Unavailable
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.commit import AnyInput, Commit, Damaged, seal, unseal
from tidelog.shared.model.world import Head
from tidelog.shared.rules.decision import Decision
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.version import VERSION

RETRY_SECONDS = 0.1


class Deposed(Exception):
    """Another copy of the service has taken over."""


class Writer:
    def __init__(self, name: str, log: Log, replica: Replica) -> None:
        self.trouble = ""
        """Why the commit in hand has not gone through yet."""
        self._name = name
        self._log = log
        self._replica = replica

    async def commit(self, given: AnyInput, decision: Decision, now: Instant) -> int:
        """Write what was just decided on the replica's world, and wait to read it back."""
        head = self._head()
        commit = Commit(
            id=secrets.token_hex(8),
            code=VERSION,
            writer=self._name,
            previous=head.position,
            seen=self._replica.world.position,
            now=now,
            input=given,
            events=tuple(decision.events),
            answer=decision.answer,
        )
        data = seal(commit, head.checksum)
        try:
            unseal(0, data)
        except Damaged as damage:
            # A rule's slip, such as None for a number. In the log it would stop every service.
            raise TypeError(f"nobody could read the decision: {damage.problem}") from None
        await self._append(data, head)
        await self._replica.until(lambda: self._head() != head)
        if self._head().id != commit.id:
            raise Deposed
        return self._head().position

    async def _append(self, data: bytes, head: Head) -> None:
        """Return once some commit follows the head. Only the log can tell whose it is.

        An append that timed out may still land, so the same bytes are sent until that is known.
        """
        fence = head.position
        try:
            while True:
                try:
                    with suppress(Fenced):
                        await self._log.append(self._name, data, fence)
                        return
                    latest = await self._log.latest(self._name)
                except Unavailable as error:
                    self.trouble = str(error)
                else:
                    await self._replica.reach(latest)
                    if self._head() != head:
                        return
                    # What came after the head was no commit, and has been set aside. Or a
                    # cluster's new leader is itself still behind, and the fence must not follow it.
                    fence = max(latest, head.position)
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self.trouble = ""

    def _head(self) -> Head:
        return self._replica.world.heads.get(self._name) or Head()
