"""Going on without a record that cannot be read."""

import asyncio
from dataclasses import replace

import pytest

from tests.shared.runtime.test_runtime import apply, in_virtual_time, running, verbs
from tests.support.documents import replica_set
from tidelog.services.replay.damage import find_unreadable
from tidelog.services.replay.records import entries
from tidelog.services.replay.verify import verify
from tidelog.shared.backend import set_aside
from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.runtime.client import send_command
from tidelog.shared.runtime.replica import Replica

SECOND_APPLY = 3


class RottingLog(MemoryLog):
    """`rot` says what a record has become. None is nothing at all."""

    def __init__(self):
        super().__init__()
        self.rot = lambda record: record

    async def follow(self, after):
        async for batch in super().follow(after):
            yield list(filter(None, map(self.rot, batch)))


async def with_three_sets(backend):
    stored = RottingLog()
    backend = replace(backend, log=set_aside.SetAsideLog(stored))
    async with running(backend):
        for name in "abc":
            await send_command(backend.bus, apply(name, replica_set(name=name)))
    return backend, stored


def rot(stored, change):
    def rotten(record):
        if record.position != SECOND_APPLY:
            return record
        return change and record._replace(data=change(record.data))

    stored.rot = rotten


async def mend(backend):
    found = await find_unreadable(backend.log, "user")
    await set_aside.set_aside(backend.log, found, backend.clock())
    return [each.position for each in found]


async def carry_on(backend):
    """The sets that there are after one more apply, and what `verify` says was set aside."""
    async with running(backend) as runtime:
        answer = await send_command(backend.bus, apply("z", replica_set(name="z")))
    assert verbs(answer) == ["created"]
    log = [entry async for entry in entries(backend.log, 0, await backend.log.end())]
    verdict = verify(lambda: log)
    assert (verdict.damage, verdict.world.resources) == (None, runtime.world.resources)
    names = "".join(group.name for group in runtime.world.all(Group))
    return names, [each.position for each in verdict.set_aside], verdict.passed


@in_virtual_time
async def test_strays_cost_nothing_whichever_subject_they_are_on(backend):
    backend, stored = await with_three_sets(backend)
    strays = []
    for writer in ("registry", "nobody", set_aside.WRITER):
        for data in (b"", await stored.read(SECOND_APPLY)):
            position = await stored.append(writer, data, await stored.latest(writer))
            strays.append(position)
        await mend(backend)
    # The last two took the place of the list, so the earlier ones had to be listed again.
    assert await carry_on(backend) == ("abcz", strays, True)


@pytest.mark.parametrize(
    "change",
    [None, lambda data: data[:50], lambda data: data.replace(b'"desired":3', b'"desired":4')],
    ids=["missing", "cut off", "altered"],
)
def test_a_damaged_commit_costs_only_what_it_decided(change):
    async def test(backend):
        backend, stored = await with_three_sets(backend)
        rot(stored, change)
        assert await mend(backend) == [SECOND_APPLY]
        assert (await carry_on(backend))[:2] == ("acz", [SECOND_APPLY])

    in_virtual_time(test)()


@in_virtual_time
async def test_a_service_that_had_read_the_commit_starts_over_so_that_all_agree(backend):
    backend, stored = await with_three_sets(backend)
    following = asyncio.create_task(Replica(backend.log).follow())
    await asyncio.sleep(1)
    rot(stored, None)
    await mend(backend)
    with pytest.raises(Damaged, match="sets aside #3") as stopped:
        await following
    assert await set_aside.is_resolved(backend.log, stopped.value.position)


@in_virtual_time
async def test_a_halted_service_waits_until_its_own_record_is_set_aside(backend):
    backend, stored = await with_three_sets(backend)
    first, second = [await stored.append(writer, b"?", 0) for writer in "xy"]
    await set_aside.set_aside(backend.log, (await find_unreadable(backend.log, "user"))[1:], 0)
    assert [await set_aside.is_resolved(backend.log, each) for each in (first, second)] == [
        False,
        True,
    ]
