"""Polls each source in its own task, so that a slow or dead one delays no other."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import structlog

from tidelog.services.metrics.http_client import FetchError
from tidelog.shared.messages.metric_queries import SourceState
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import Ref, Resource, Seconds, Uid
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.runtime.own_samples import publish_samples
from tidelog.shared.runtime.runtime import Runtime

logger = structlog.get_logger()

"""This many fit in one message even with the most and the longest dimensions."""


class Estimated(FetchError):
    """The poll failed, and these samples stand in for its result."""

    def __init__(self, problem: str, samples: list[Sample]) -> None:
        super().__init__(problem)
        self.samples = samples


class Source(Protocol):
    async def poll(self) -> list[Sample]:
        """Raises FetchError."""


@dataclass(frozen=True)
class Plan:
    """How a resource is polled. Its source is replaced only when `settings` changes."""

    settings: object
    interval: Seconds
    source: Source


class Polling:
    def __init__(self, runtime: Runtime, *planners: Callable[[Resource], Plan | None]) -> None:
        self.states: dict[Uid, SourceState] = {}
        """How each source's latest poll went."""
        self.failures: dict[Uid, str] = {}
        """Why the latest poll gave nothing, without the server's words, so it can be logged."""
        self._runtime = runtime
        self._planners = planners
        self._polled: dict[Uid, tuple[object, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:

            def notice(_: Entry | None, changed: list[Resource]) -> None:
                for resource in changed:
                    self._sync(resource.uid, tasks)

            with self._runtime.replica.listening(notice):
                notice(None, list(self._runtime.world.resources.values()))
                await asyncio.Event().wait()

    def _sync(self, uid: Uid, tasks: asyncio.TaskGroup) -> None:
        resource, old = self._runtime.world.resources.get(uid), self._polled.get(uid)
        plan = self._plan_for(resource) if resource else None
        if old and not (plan and plan.settings == old[0]):
            self._polled.pop(uid)[1].cancel()
            self.states.pop(uid, None)
            self.failures.pop(uid, None)
        if resource and plan and uid not in self._polled:
            self._polled[uid] = plan.settings, tasks.create_task(self._poll(resource.ref, plan))

    def _plan_for(self, resource: Resource) -> Plan | None:
        for planner in self._planners:
            if plan := planner(resource):
                return plan
        return None

    async def _poll(self, ref: Ref, plan: Plan) -> None:
        clock = self._runtime.backend.clock
        # Spread the polls over the interval, so that they do not all run at once.
        offset = (0.2 + hash(ref.uid) % 600 / 1000) * plan.interval
        while True:
            samples, trouble, failure = [], "", ""
            try:
                samples = await plan.source.poll()
            except Estimated as error:
                samples, trouble = error.samples, str(error)
            except FetchError as error:
                trouble, failure = str(error), error.problem
            except Exception as error:  # One source's failure must not stop the others.
                failure = f"an internal error in the metrics service ({type(error).__name__})"
                trouble = failure
                logger.exception("a source failed", resource=str(ref))
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # The NATS client can swallow a cancellation.
            self.states[ref.uid] = SourceState(ref, clock(), len(samples), trouble)
            if failure:
                self.failures[ref.uid] = failure
            else:
                self.failures.pop(ref.uid, None)
            await publish_samples(self._runtime, "sources", samples)
            await asyncio.sleep(plan.interval - (clock() - offset) % plan.interval)
