"""The control loop of every service that writes to the log.

It follows the log, waits to become the service's leader, and then takes inputs from a work queue,
runs the service's rules on each, and commits the resulting events.
"""

import asyncio
import os
import secrets
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from time import perf_counter
from typing import Any

import structlog
from msgspec.structs import replace

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, TooLarge, Unavailable
from tidelog.shared.model.base import Instant, Resource, RuleFault, Uid
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer, Refused, Remark
from tidelog.shared.model.log.commit import AnyInput, Entry, unseal
from tidelog.shared.model.log.inputs import (
    Command,
    Commands,
    FaultReport,
    Reconcile,
    Signals,
    TakeOver,
)
from tidelog.shared.rules.decision import Rules
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.health import Health, ask_health
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.snapshots import restore
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.timings import Timings
from tidelog.shared.runtime.work_queue import WorkQueue
from tidelog.shared.runtime.writer import RETRY_SECONDS, Committer, LeadershipLost, Writer
from tidelog.shared.version import VERSION

SILENCE_SECONDS = 5.0
"""How long the leader may leave a health check unanswered before a standby takes over."""

_STANDBY_SECONDS = 1.0
_FAULT_RETRY_SECONDS = 10.0
_REMEMBERED_ANSWERS = 1000
_EVENTS_LOGGED = 10
_ERROR_LENGTH = 300
_CHANGE = "a change"
_decode_message = codec.decoder(Commands | Signals)

Work = Callable[["Runtime"], Coroutine[Any, Any, None]]
"""A service's side effects. They run only on the leader, which has caught up with the log."""


class Runtime:
    def __init__(self, name: str, rules: Rules, backend: Backend, work: Work | None = None) -> None:
        self.name = name
        self.backend = backend
        self.replica = Replica(backend.log)
        self.world = self.replica.world
        self.details: dict[str, Any] = {}
        """Extra fields for `tidelog status`."""
        self.problem = ""
        """Why the service is not ready. Its `work` sets and clears this."""
        self.leadership_veto: Callable[[], str] = lambda: ""
        """Returns a reason if this instance must not become leader, even when there is none."""
        self._rules = rules
        self._work = work
        self._instance = secrets.token_hex(4)
        self._writer: Committer = Writer(name, backend.log, self.replica)
        self._queue = WorkQueue(backend.clock)
        self._idle_because = "catching up with the log"
        self._faults: dict[Uid, RuleFault] = {}
        self._no_op_answers: OrderedDict[str, Answer] = OrderedDict()
        self._decisions, self._commits = Timings(), Timings()
        self._logger = structlog.get_logger().bind(service=name)

    def share(self, replica: Replica, writer: Committer) -> None:
        """Share one world with other services, as a simulation does. Call it before `run`."""
        self.replica, self.world, self._writer = replica, replica.world, writer

    def now(self) -> Instant:
        return round(self.backend.clock(), 3)

    @property
    def is_leader(self) -> bool:
        """Whether this instance has taken over and is processing its queue."""
        return not self._idle_because

    def health(self) -> Health:
        problem = self._idle_because or self._writer.trouble or self.problem
        faults = {
            str(resource.ref) if (resource := self.world.resources.get(uid)) else uid: fault.error
            for uid, fault in self._faults.items()
        }
        return Health(
            not problem,
            os.getpid(),
            self.world.position,
            problem,
            faults,
            self.details,
            VERSION,
            self.now(),
            self._decisions,
            self._commits,
        )

    async def submit(self, given: AnyInput) -> Answer:
        """Decide on an input, and return once the world shows the outcome."""
        return await self._queue.submit(given)

    def take(self, signal: Signals) -> None:
        """Queue a signal. A service may override this to attach its in-memory state."""
        self._queue.signal(signal)

    async def run(self) -> None:
        """Run until cancelled, or until a fatal error such as an unreadable commit."""
        await restore(self.backend, self.world)
        await run_together(self.replica.follow(), self._lead_or_stand_by())

    async def _lead_or_stand_by(self) -> None:
        while True:
            await self._wait_until_no_leader()
            with suppress(LeadershipLost):
                await self._decide_and_commit(TakeOver(self.name, self._instance))
                await self._lead()
            self._idle_because = "standing by"
            self._logger.info("standing by, as another instance has become leader")
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _wait_until_no_leader(self) -> None:
        while True:
            try:
                await self.replica.catch_up()
                holder = self.world.holders.get(self.name)
                health = await ask_health(self.backend.bus, self.name, SILENCE_SECONDS)
                await self.replica.catch_up()
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            veto = self.leadership_veto()
            if health.pid is None and holder == self.world.holders.get(self.name) and not veto:
                return
            if veto and veto != self._idle_because:
                self._logger.error("standing by", reason=veto)
            self._idle_because = veto or "standing by"
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _lead(self) -> None:
        bus = self.backend.bus
        work = [self._work(self)] if self._work else []
        try:
            with self.replica.listening(self._enqueue_changed):
                for resource in self.world.resources.values():
                    if resource.faults:
                        # An upgrade may have fixed the fault. If not, it is reported again.
                        self._queue.submit(FaultReport(self.name, resource.uid))
                    self._enqueue_affected(resource)
                async with (
                    bus.serve(subjects.inbox(self.name), self._receive),
                    bus.serve(subjects.health(self.name), self._report_health),
                ):
                    self._idle_because = ""
                    self._logger.info("ready", position=self.world.position)
                    await run_together(self._until_leadership_lost(), self._process_queue(), *work)
        finally:
            self._queue.clear()
            self._faults.clear()

    @property
    def _deposed(self) -> bool:
        return self.world.holders[self.name].instance != self._instance

    async def _until_leadership_lost(self) -> None:
        await self.replica.until(lambda: self._deposed)
        raise LeadershipLost

    def _enqueue_changed(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            self._enqueue_affected(resource)
            if resource.uid not in self.world.resources:
                self._queue.forget(resource.uid)
                self._faults.pop(resource.uid, None)

    def _enqueue_affected(self, resource: Resource) -> None:
        try:
            for uid in self._rules.to_reconcile(self.world, resource):
                self._queue.look(uid)
        except Exception as error:  # noqa: BLE001 - one resource's fault must not stop the others
            self._report_fault(resource.uid, _CHANGE, error)
        else:
            self._clear_fault(resource.uid, _CHANGE)

    async def _report_health(self, _: bytes) -> bytes:
        return codec.encode(self.health())

    async def _receive(self, data: bytes) -> bytes | None:
        try:
            message = _decode_message(data)
        except codec.UNREADABLE as error:
            self._logger.warning("dropped a malformed message", error=str(error))
            return codec.encode(Refused(f"{self.name} cannot read the message: {error}").answer)
        if isinstance(message, Signals):
            if message.uid in self.world.resources:
                self.take(message)
            return None
        await self.replica.reach(message.after)
        return codec.encode(await self.submit(message))

    async def _process_queue(self) -> None:
        while True:
            given, done = await self._queue.next()
            if isinstance(given, Command):
                answer = await self._first_answer(given) or await self._handle_command(given)
            else:
                answer = await self._handle(given)
            if done and not done.done():
                done.set_result(answer)

    async def _first_answer(self, command: Command) -> Answer | None:
        """The answer already given to this command id, if the command is a retry."""
        while position := self.world.answered.get(command.id):
            with suppress(Unavailable):
                commit = unseal(position, await self.backend.log.read(position)).commit
                return replace(commit.answer or Answer(), position=position)
            await asyncio.sleep(RETRY_SECONDS)
        return self._no_op_answers.get(command.id)

    async def _handle_command(self, command: Commands) -> Answer:
        answer = await self._handle(command)
        if command.id not in self.world.answered:
            # A command that changes nothing has no commit, so cache its answer in memory.
            self._no_op_answers[command.id] = answer
            if len(self._no_op_answers) > _REMEMBERED_ANSWERS:
                self._no_op_answers.popitem(last=False)
        return answer

    async def _handle(self, given: AnyInput) -> Answer:
        if self._deposed:
            raise LeadershipLost
        try:
            return await self._decide_and_commit(given)
        except Refused as refusal:
            return refusal.answer
        except LeadershipLost:
            raise
        except Exception as error:  # noqa: BLE001 - one resource's fault must not stop the others
            return self._handle_fault(given, error)

    async def _decide_and_commit(self, given: AnyInput) -> Answer:
        now, began = self.now(), perf_counter()
        decision = self._rules.run(self.world, given, now)
        decided = self._decisions.lap(began)
        position = self.world.position
        if decision.events:
            position = await self._writer.commit(given, decision, now)
            self._commits.lap(decided)
            for event in decision.events[:_EVENTS_LOGGED]:
                self._logger.info(event.words(), resource=str(event.resource), position=position)
            if (more := len(decision.events) - _EVENTS_LOGGED) > 0:
                self._logger.info("and more, which `tidelog log` shows", events=more)
        if isinstance(given, Reconcile):
            self._queue.look_at(given.uid, decision.wake_at)
        if isinstance(given, Reconcile | Signals):
            self._clear_fault(given.uid, str(given.__struct_config__.tag))
        for service, signal in decision.signals:
            await send_signal(self.backend.bus, service, signal)
        return replace(decision.answer or Answer(), position=position)

    def _handle_fault(self, given: AnyInput, error: Exception) -> Answer:
        """Handle a rule that raised: record the fault on the resource, and retry it later."""
        if isinstance(error, TooLarge) and isinstance(given, Command):
            return Refused(f"the change is too large for one commit: {error}").answer
        if isinstance(given, Reconcile | Signals):
            self._report_fault(given.uid, str(given.__struct_config__.tag), error)
        else:
            self._logger.error(
                "a rule failed", input=str(given.__struct_config__.tag), exc_info=error
            )
        if isinstance(given, Reconcile):
            self._queue.look_at(given.uid, self.now() + _FAULT_RETRY_SECONDS)
        return Answer(errors=(Remark(f"a fault in {self.name}: {error!r}"),), failure="fault")

    def _report_fault(self, uid: Uid, input_type: str, error: Exception) -> None:
        """Report a resource's fault once, so that a rule that keeps failing floods no log."""
        if uid not in self._faults:
            self._logger.error("a rule failed", input=input_type, uid=uid, exc_info=error)
            fault = self._faults[uid] = RuleFault(
                self.name, input_type, repr(error)[:_ERROR_LENGTH]
            )
            self._queue.submit(FaultReport(self.name, uid, fault))

    def _clear_fault(self, uid: Uid, done: str) -> None:
        """Clear a fault only when the type of input that caused it has succeeded."""
        if (fault := self._faults.get(uid)) and fault.input == done:
            del self._faults[uid]
            self._queue.submit(FaultReport(self.name, uid))
