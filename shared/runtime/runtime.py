"""The loop that every writing service runs: follow the log, take over, decide, commit."""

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
from tidelog.shared.model.log.inputs import Command, Commands, FaultReport, Look, Signals, TakeOver
from tidelog.shared.rules.decision import Rules
from tidelog.shared.runtime.agenda import Agenda
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.health import Health, ask_health
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.snapshots import restore
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.timings import Timings
from tidelog.shared.runtime.writer import RETRY_SECONDS, Deposed, Writer
from tidelog.shared.version import VERSION

SILENCE_SECONDS = 5.0
"""How long the acting copy may fail to answer before another takes over."""

_STANDBY_SECONDS = 1.0
_FAULT_RETRY_SECONDS = 10.0
_REMEMBERED_ANSWERS = 1000
_EVENTS_LOGGED = 10
_ERROR_LENGTH = 300
_CHANGE = "a change"
_decode_message = codec.decoder(Commands | Signals)

Work = Callable[["Runtime"], Coroutine[Any, Any, None]]
"""A service's effects. They run only while this copy acts, and so only once it has caught up."""


class Runtime:
    def __init__(self, name: str, rules: Rules, backend: Backend, work: Work | None = None) -> None:
        self.name = name
        self.backend = backend
        self.replica = Replica(backend.log)
        self.world = self.replica.world
        self.details: dict[str, Any] = {}
        """Whatever else the service wants `status` to show."""
        self.problem = ""
        """Set by its work, for as long as that keeps the service from being ready."""
        self.objection: Callable[[], str] = lambda: ""
        """Why this copy must not take over, even if no other acts."""
        self._rules = rules
        self._work = work
        self._instance = secrets.token_hex(4)
        self._writer = Writer(name, backend.log, self.replica)
        self._agenda = Agenda(backend.clock)
        self._idle_because = "catching up with the log"
        self._faults: dict[Uid, RuleFault] = {}
        self._unwritten_answers: OrderedDict[str, Answer] = OrderedDict()
        self._decisions, self._commits = Timings(), Timings()
        self._logger = structlog.get_logger().bind(service=name)

    def share(self, replica: Replica, writer: Writer) -> None:
        """Before it runs: use a world that other services have too, as a simulation does."""
        self.replica, self.world, self._writer = replica, replica.world, writer

    def now(self) -> Instant:
        return round(self.backend.clock(), 3)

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
        return await self._agenda.submit(given)

    def take(self, signal: Signals) -> None:
        """Line a signal up. A service may override this, to add what it remembers."""
        self._agenda.signal(signal)

    async def run(self) -> None:
        """Runs until it is cancelled, or meets something that it must not carry on past."""
        await restore(self.backend, self.world)
        await run_together(self.replica.follow(), self._take_turns())

    async def _take_turns(self) -> None:
        while True:
            await self._wait_for_vacancy()
            with suppress(Deposed):
                await self._carry_out(TakeOver(self.name, self._instance))
                await self._act()
            self._idle_because = "standing by"
            self._logger.info("standing by, as another copy has taken over")
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _wait_for_vacancy(self) -> None:
        while True:
            try:
                await self.replica.catch_up()
                holder = self.world.holders.get(self.name)
                health = await ask_health(self.backend.bus, self.name, SILENCE_SECONDS)
                await self.replica.catch_up()
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            objection = self.objection()
            if health.pid is None and holder == self.world.holders.get(self.name) and not objection:
                return
            if objection and objection != self._idle_because:
                self._logger.error("standing by", reason=objection)
            self._idle_because = objection or "standing by"
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _act(self) -> None:
        bus, work = self.backend.bus, [self._work(self)] if self._work else []
        try:
            with self.replica.listening(self._wake):
                for resource in self.world.resources.values():
                    if resource.faults:
                        # This copy may be the upgrade that mends it. If not, it is marked anew.
                        self._agenda.submit(FaultReport(self.name, resource.uid))
                    self._wake_for(resource)
                async with (
                    bus.serve(subjects.inbox(self.name), self._receive),
                    bus.serve(subjects.health(self.name), self._report_health),
                ):
                    self._idle_because = ""
                    self._logger.info("ready", position=self.world.position)
                    await run_together(self._until_deposed(), self._work_through_agenda(), *work)
        finally:
            self._agenda.clear()
            self._faults.clear()

    @property
    def _deposed(self) -> bool:
        return self.world.holders[self.name].instance != self._instance

    async def _until_deposed(self) -> None:
        await self.replica.until(lambda: self._deposed)
        raise Deposed

    def _wake(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            self._wake_for(resource)
            if resource.uid not in self.world.resources:
                self._agenda.forget(resource.uid)
                self._faults.pop(resource.uid, None)

    def _wake_for(self, resource: Resource) -> None:
        try:
            for uid in self._rules.wakes(self.world, resource):
                self._agenda.look(uid)
        except Exception as error:  # noqa: BLE001 - one resource's fault must not stop the others
            self._mark(resource.uid, _CHANGE, error)
        else:
            self._unmark(resource.uid, _CHANGE)

    async def _report_health(self, _: bytes) -> bytes:
        return codec.encode(self.health())

    async def _receive(self, data: bytes) -> bytes | None:
        try:
            message = _decode_message(data)
        except codec.UNREADABLE as error:
            self._logger.warning("dropped a garbled message", error=str(error))
            return codec.encode(Refused(f"{self.name} cannot read the message: {error}").answer)
        if isinstance(message, Signals):
            if message.uid in self.world.resources:
                self.take(message)
            return None
        await self.replica.reach(message.after)
        return codec.encode(await self.submit(message))

    async def _work_through_agenda(self) -> None:
        while True:
            given, done = await self._agenda.next()
            if isinstance(given, Command):
                answer = await self._first_answer(given) or await self._obey(given)
            else:
                answer = await self._attempt(given)
            if done and not done.done():
                done.set_result(answer)

    async def _first_answer(self, command: Command) -> Answer | None:
        while position := self.world.answered.get(command.id):
            with suppress(Unavailable):
                commit = unseal(position, await self.backend.log.read(position)).commit
                return replace(commit.answer or Answer(), position=position)
            await asyncio.sleep(RETRY_SECONDS)
        return self._unwritten_answers.get(command.id)

    async def _obey(self, command: Commands) -> Answer:
        answer = await self._attempt(command)
        if command.id not in self.world.answered:
            # A command that changes nothing writes nothing, so its answer is only remembered.
            self._unwritten_answers[command.id] = answer
            if len(self._unwritten_answers) > _REMEMBERED_ANSWERS:
                self._unwritten_answers.popitem(last=False)
        return answer

    async def _attempt(self, given: AnyInput) -> Answer:
        if self._deposed:
            raise Deposed
        try:
            return await self._carry_out(given)
        except Refused as refusal:
            return refusal.answer
        except Deposed:
            raise
        except Exception as error:  # noqa: BLE001 - one resource's fault must not stop the others
            return self._note_fault(given, error)

    async def _carry_out(self, given: AnyInput) -> Answer:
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
        if isinstance(given, Look):
            self._agenda.look_at(given.uid, decision.wake_at)
        if isinstance(given, Look | Signals):
            self._unmark(given.uid, type(given).__name__)
        for service, signal in decision.signals:
            await send_signal(self.backend.bus, service, signal)
        return replace(decision.answer or Answer(), position=position)

    def _note_fault(self, given: AnyInput, error: Exception) -> Answer:
        """Nothing was written. Mark the resource, and try it again later."""
        if isinstance(error, TooLarge) and isinstance(given, Command):
            return Refused(f"the change is too large for one commit: {error}").answer
        if isinstance(given, Look | Signals):
            self._mark(given.uid, type(given).__name__, error)
        else:
            self._logger.error("a rule failed", input=type(given).__name__, exc_info=error)
        if isinstance(given, Look):
            self._agenda.look_at(given.uid, self.now() + _FAULT_RETRY_SECONDS)
        return Answer(errors=(Remark(f"a fault in {self.name}: {error!r}"),), failure="fault")

    def _mark(self, uid: Uid, doing: str, error: Exception) -> None:
        """Once, or a rule that fails on every reading would fill both logs."""
        if uid not in self._faults:
            self._logger.error("a rule failed", input=doing, uid=uid, exc_info=error)
            fault = self._faults[uid] = RuleFault(self.name, doing, repr(error)[:_ERROR_LENGTH])
            self._agenda.submit(FaultReport(self.name, uid, fault))

    def _unmark(self, uid: Uid, done: str) -> None:
        """Only by doing what had failed: a look that works says nothing about readings."""
        if (fault := self._faults.get(uid)) and fault.input == done:
            del self._faults[uid]
            self._agenda.submit(FaultReport(self.name, uid))
