"""The runtime's promises, each under the fault that it is there for."""

import asyncio
import errno
import io
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import structlog

from tests.support.documents import replica_set
from tidelog.services.registry.rules import RULES
from tidelog.services.replay.virtual.event_loop import VirtualLoop
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES, Fenced, Unavailable
from tidelog.shared.backend.memory import MemoryBus, MemoryLog, memory_backend
from tidelog.shared.model.config.resources import ConfigMapSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.groups import GroupBlocked
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.model.log.inputs import AlarmReading, Apply, Reconcile
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.rules.decision import NO_RULES, Decision, Rules
from tidelog.shared.runtime.client import NoAnswer, send_command, send_signal
from tidelog.shared.runtime.logs import configure_logging
from tidelog.shared.runtime.runtime import Runtime


def in_virtual_time(test):
    def run():
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(memory_backend(runner.get_loop().time)))

    return run


@asynccontextmanager
async def running(backend, rules=RULES, work=None, name="registry"):
    runtime = Runtime(name, rules, backend, work)
    task = asyncio.create_task(runtime.run())
    await asyncio.sleep(0.01)
    try:
        yield runtime
    finally:
        task.cancel()
        await asyncio.wait([task])


def apply(command_id, *documents):
    return Apply(documents or (replica_set(),), id=command_id, who="user")


def verbs(answer):
    return [result.verb for result in answer.results]


@in_virtual_time
async def test_a_repeated_command_gets_the_first_answer_even_after_a_restart(backend):
    async with running(backend):
        first = await send_command(backend.bus, apply("1"))
        assert await send_command(backend.bus, apply("1")) == first
    async with running(backend) as runtime:
        position = runtime.world.position
        assert await send_command(backend.bus, apply("1")) == first
        assert runtime.world.position == position
    assert verbs(first) == ["created"]


@in_virtual_time
async def test_a_late_repeat_of_a_command_that_changed_nothing_changes_nothing(backend):
    async with running(backend) as runtime:
        for command in (apply("1"), apply("2"), apply("3", replica_set(replicas=9))):
            await send_command(backend.bus, command)
        assert verbs(await send_command(backend.bus, apply("2"))) == ["unchanged"]
        assert runtime.world.all(Group)[0].spec.size.desired == 9


class UnsureLog(MemoryLog):
    """Each append's first attempt times out: before it lands, or after."""

    def __init__(self, lands):
        super().__init__()
        self.lands, self.tried = lands, set()

    async def append(self, writer, data, previous):
        if data in self.tried:
            return await super().append(writer, data, previous)
        self.tried.add(data)
        if self.lands:
            await super().append(writer, data, previous)
        raise Unavailable("timed out")


@in_virtual_time
async def test_a_commit_of_unknown_outcome_lands_once(backend):
    for lands in (True, False):
        unsure = replace(backend, log=UnsureLog(lands))
        async with running(unsure):
            assert verbs(await send_command(unsure.bus, apply("1"))) == ["created"]
        assert await unsure.log.end() == len(["took over", "applied"])


@in_virtual_time
async def test_a_command_that_cannot_be_committed_is_told_why(backend):
    async def no_room(*_):
        raise Unavailable("no space left on device")

    async with running(backend):
        backend.log.append = no_room
        with pytest.raises(NoAnswer, match=r"held up: no space left on device\. .* may still"):
            await send_command(backend.bus, apply("1"))


def test_a_diagnostic_line_that_cannot_be_written_is_dropped(monkeypatch):
    class Full(io.StringIO):
        tries = 0

        def flush(self):
            self.tries += 1
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("sys.stderr", full := Full())
    configure_logging("json")
    structlog.get_logger().warning("lost")
    assert full.tries == 1


class NewlyLedLog(MemoryLog):
    """As a cluster's new leader can, it refuses each append once, and names an older head."""

    def __init__(self):
        super().__init__()
        self.fences = []

    async def append(self, writer, data, previous):
        self.fences.append(previous)
        if len(self.fences) % 2:
            raise Fenced
        return await super().append(writer, data, previous)

    async def latest(self, writer):
        return 0


@in_virtual_time
async def test_a_commit_that_a_lagging_leader_refuses_is_sent_again_with_the_same_fence(backend):
    lagging = replace(backend, log=NewlyLedLog())
    async with running(lagging):
        assert verbs(await send_command(lagging.bus, apply("1"))) == ["created"]
    assert lagging.log.fences == [0, 0, 1, 1]


@in_virtual_time
async def test_a_second_copy_stands_by_until_the_first_stops(backend):
    first = running(backend)
    await first.__aenter__()
    async with running(backend) as second:
        await asyncio.sleep(60)
        assert second.health().problem == "standing by"
        assert await backend.log.end() == 1
        await first.__aexit__(None, None, None)
        assert verbs(await send_command(backend.bus, apply("1"))) == ["created"]
        assert second.world.holders["registry"].epoch == 2


@in_virtual_time
async def test_a_copy_that_was_taken_over_stops_its_work_and_writes_nothing(backend):
    working = []

    async def work(runtime):
        working.append(runtime)
        try:
            await asyncio.Event().wait()
        finally:
            working.remove(runtime)

    # The two cannot hear each other, so the second takes the first for stopped.
    cut_off = replace(backend, bus=MemoryBus())
    async with running(cut_off, work=work) as first, running(backend, work=work) as second:
        assert working == [second]
        assert first.health().problem == "standing by"
        with pytest.raises(NoAnswer, match=r"the registry service is not running\. Nothing was"):
            await send_command(cut_off.bus, apply("1"), timeout=0.5)
        assert await backend.log.end() == 2


class LaggingLog(MemoryLog):
    """The first follower hears nothing while it is paused."""

    def __init__(self):
        super().__init__()
        self.flowing, self.followers = asyncio.Event(), 0
        self.flowing.set()

    async def follow(self, after):
        self.followers += 1
        is_first = self.followers == 1
        async for batch in super().follow(after):
            if is_first:
                await self.flowing.wait()
            yield batch


@in_virtual_time
async def test_the_fence_stops_a_copy_that_has_not_yet_heard_that_it_was_taken_over(backend):
    backend = replace(backend, log=LaggingLog())
    cut_off = replace(backend, bus=MemoryBus())
    async with running(cut_off) as first:
        backend.log.flowing.clear()
        async with running(backend) as second:
            with pytest.raises(NoAnswer, match="may still take effect"):
                await send_command(cut_off.bus, apply("1"))
            backend.log.flowing.set()
            await asyncio.sleep(0.1)
            assert first.health().problem == "standing by"
            assert second.world.all(Group) == []


@in_virtual_time
async def test_a_garbled_message_is_refused_and_the_service_carries_on(backend):
    async with running(backend):
        for garbage in (b"", b"\xff", b'{"type":"Apply"}', b'{"type":"TakeOver"}', b"[" * 10**5):
            reply = await backend.bus.request(subjects.inbox("registry"), garbage, 1)
            assert codec.decoder(Answer)(reply).failure == "refused"
        assert verbs(await send_command(backend.bus, apply("1"))) == ["created"]


@in_virtual_time
async def test_a_change_too_large_for_one_commit_is_refused(backend):
    spec = ConfigMapSpec({"big": "x" * (MAX_MESSAGE_BYTES // 2)})
    async with running(backend):
        answer = await send_command(
            backend.bus, apply("1", Document("ConfigMap", "default", "a", spec))
        )
    assert "too large for one commit" in answer.errors[0].message
    assert await backend.log.end() == 1


@in_virtual_time
async def test_a_service_stops_at_a_commit_that_it_cannot_read(backend):
    task = asyncio.create_task(Runtime("registry", RULES, backend).run())
    await asyncio.sleep(1)
    await backend.log.append("stranger", b"nonsense", 0)
    with pytest.raises(Damaged, match="at position 2"):
        await task


def watching_groups(decide):
    return Rules(decide, lambda _, resource: [resource.uid] if isinstance(resource, Group) else [])


def marked(runtime):
    return [resource.name for resource in runtime.world.resources.values() if resource.faults]


@in_virtual_time
async def test_a_rule_that_raises_marks_its_resource_once_and_holds_up_no_other(backend):
    looked_at, broken = set(), {"bad"}

    def decide(world, given, now):
        name = world.resources[given.uid].name
        looked_at.add(name)
        if name in broken:
            raise ValueError(now)
        return Decision()

    async with running(backend), running(backend, watching_groups(decide), name="x") as runtime:
        await send_command(
            backend.bus, apply("1", replica_set(name="bad"), replica_set(name="good"))
        )
        await asyncio.sleep(600)
        assert looked_at == {"bad", "good"}
        assert (marked(runtime), list(runtime.health().faults)) == (["bad"], ["ReplicaSet/bad"])
        assert await backend.log.end() == len(["took over", "took over", "applied", "marked"])
        broken.clear()
        await asyncio.sleep(11)
        assert (marked(runtime), runtime.health().faults) == ([], {})


def raises(*_):
    raise ValueError


def writes_nonsense(world, given, now):
    return Decision([GroupBlocked(None, resource=world.resources[given.uid].ref, cause="x")])


@in_virtual_time
async def test_no_slip_of_a_rule_stops_a_service_and_a_mended_one_clears_the_mark(backend):
    async with running(backend) as registry:
        await send_command(backend.bus, apply("1"))
        for faulty in (Rules(raises, raises), watching_groups(writes_nonsense)):
            async with running(backend, faulty, name="x") as runtime:
                assert runtime.health().ready
                assert "web" in marked(registry)
            async with running(backend, NO_RULES, name="x"):
                assert marked(registry) == []


@in_virtual_time
async def test_a_mark_for_readings_is_cleared_only_by_a_reading(backend):
    def decide(world, given, now):
        return raises() if getattr(given, "time", 0) == 1 else Decision()

    async with running(backend), running(backend, watching_groups(decide), name="x") as runtime:
        [result] = (await send_command(backend.bus, apply("1"))).results
        for time, expected in ((1, ["web"]), (2, [])):
            reading = AlarmReading((), uid=result.resource.uid, generation=1, time=time)
            await send_signal(backend.bus, "x", reading)
            await asyncio.sleep(1)
            assert marked(runtime) == expected


@in_virtual_time
async def test_a_rule_is_called_again_when_it_asks_to_be_and_no_sooner(backend):
    times = []

    def decide(world, given, now):
        times.append(now)
        return Decision(wake_at=100 if now < 100 else None)

    async with running(backend), running(backend, watching_groups(decide), name="x"):
        await send_command(backend.bus, apply("1"))
        await asyncio.sleep(1000)
    assert times == [pytest.approx(0, abs=0.1), pytest.approx(100, abs=0.01)]


@in_virtual_time
async def test_only_the_newest_signal_counts(backend):
    taken = []

    def decide(world, given, now):
        if not isinstance(given, Reconcile):
            taken.append(given.time)
        return Decision()

    async with running(backend), running(backend, Rules(decide), name="x"):
        [result] = (await send_command(backend.bus, apply("1"))).results
        await asyncio.sleep(10)
        for time in (1, 3, 2, 3, 4):
            reading = AlarmReading((), uid=result.resource.uid, generation=1, time=time)
            await send_signal(backend.bus, "x", reading)
            await asyncio.sleep(0.01)
    assert taken == [1, 3, 4]
