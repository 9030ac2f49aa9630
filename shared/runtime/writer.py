"""Committing a decision, exactly once."""

import asyncio
import secrets
from contextlib import suppress
from typing import Protocol

from tidelog.shared.backend.interface import Fenced, Log, Unavailable
from tidelog.shared.model.base import Instant
from tidelog.shared.model.log.commit import AnyInput, Commit, Damaged, seal, unseal
from tidelog.shared.model.world import Head
from tidelog.shared.rules.decision import Decision
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.version import VERSION

RETRY_SECONDS = 0.1


class LeadershipLost(Exception):
    """Another instance of the service has become its leader."""


class Committer(Protocol):
    """What a runtime needs of its writer. A simulation has one that stores nothing."""

    trouble: str

    async def commit(self, given: AnyInput, decision: Decision, now: Instant) -> int: ...


class Writer:
    def __init__(self, name: str, log: Log, replica: Replica) -> None:
        self.trouble = ""
        """Why the current commit has not been stored yet."""
        self._name = name
        self._log = log
        self._replica = replica

    async def commit(self, given: AnyInput, decision: Decision, now: Instant) -> int:
        """Append a decision to the log, and wait until the replica has read it back."""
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
            # A bug in a rule, such as None for a number. In the log it would stop every service.
            raise TypeError(f"nobody could read the decision: {damage.problem}") from None
        await self._append(data, head)
        await self._replica.until(lambda: self._head() != head)
        if self._head().id != commit.id:
            raise LeadershipLost
        return self._head().position

    async def _append(self, data: bytes, head: Head) -> None:
        """Return once a commit follows `head`. It may be another instance's: the caller checks.

        An append that timed out may still succeed, so resend the same bytes until that is known.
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
                    # Either the record after the head was corrupt and has been set aside, so append
                    # after it; or a new NATS leader is still behind, so keep our own position.
                    fence = max(latest, head.position)
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self.trouble = ""

    def _head(self) -> Head:
        return self._replica.world.heads.get(self._name) or Head()
