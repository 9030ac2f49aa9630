"""One contract, for NATS and for memory."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.waiting import eventually
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES, Fenced, NoResponder, TooLarge
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.backend.memory import memory_backend


@pytest.fixture(params=["memory", "nats"])
def url(request):
    return request.getfixturevalue("nats_server").url if request.param == "nats" else None


@pytest.fixture
async def backend(url):
    if url is None:
        yield memory_backend()
        return
    async with connect(url, name="test") as connection:
        yield await nats_backend(connection)


async def take(log, after, count):
    records = []
    async with aclosing(log.follow(after)) as batches:
        async for batch in batches:
            records += batch
            if len(records) >= count:
                return records
    raise AssertionError("following ended")


async def test_positions_count_from_one_across_writers(backend):
    assert await backend.log.end() == 0
    assert await backend.log.append("a", b"1", previous=0) == 1
    assert await backend.log.append("agent.web.example", b"2", previous=0) == 2
    assert await backend.log.append("a", b"3", previous=1) == 3
    assert await backend.log.end() == 3
    assert await backend.log.read(2) == b"2"
    assert [await backend.log.latest(w) for w in ("a", "agent.web.example", "b")] == [3, 2, 0]


@pytest.mark.parametrize("position", [0, 2])
async def test_reading_where_nothing_is_raises(backend, position):
    await backend.log.append("a", b"1", previous=0)
    with pytest.raises(KeyError):
        await backend.log.read(position)


@pytest.mark.parametrize("previous", [0, 2, 3])
async def test_an_append_must_name_its_writers_latest_record(backend, previous):
    await backend.log.append("a", b"1", previous=0)
    await backend.log.append("b", b"2", previous=0)
    with pytest.raises(Fenced):
        await backend.log.append("a", b"1", previous)
    assert await backend.log.end() == 2


async def test_of_racing_appends_exactly_one_lands(backend):
    racers = (backend.log.append("a", b"%d" % n, previous=0) for n in range(20))
    outcomes = await asyncio.gather(*racers, return_exceptions=True)
    assert outcomes.count(1) == 1
    assert sum(isinstance(outcome, Fenced) for outcome in outcomes) == 19


async def test_a_follower_gets_the_past_and_then_what_comes(backend):
    for position in range(3):
        await backend.log.append("a", b"old", position)
    follower = asyncio.create_task(take(backend.log, after=1, count=3))
    await backend.log.append("b", b"new", 0)
    assert await follower == [(2, b"old"), (3, b"old"), (4, b"new")]


async def test_a_follower_that_dawdles_loses_nothing(backend):
    await backend.log.append("first", b"", 0)
    async with aclosing(backend.log.follow(0)) as batches:
        records = list(await anext(batches))
        for start in range(0, 1500, 100):
            writers = range(start, start + 100)
            await asyncio.gather(*(backend.log.append(f"w{n}", b"x", 0) for n in writers))
        while len(records) < 1501:
            records += await anext(batches)
    assert [record.position for record in records] == list(range(1, 1502))


async def test_large_records_are_followed_whole(backend):
    large = b"x" * (MAX_MESSAGE_BYTES - 1024)
    for position in range(3):
        await backend.log.append("a", large, position)
    assert [len(record.data) for record in await take(backend.log, 0, 3)] == [len(large)] * 3


async def test_a_record_too_large_is_refused_and_harms_nothing(backend):
    with pytest.raises(TooLarge):
        await backend.log.append("a", b"x" * (MAX_MESSAGE_BYTES + 1), 0)
    assert await backend.log.append("a", b"small", 0) == 1


async def test_a_request_is_answered_only_while_it_is_served(backend):
    async def shout(data):
        return data.upper()

    async with backend.bus.serve("echo", shout):
        assert await backend.bus.request("echo", b"hi", timeout=5) == b"HI"
    with pytest.raises(NoResponder):
        await backend.bus.request("echo", b"hi", timeout=5)


async def test_a_slow_or_failing_handler_holds_up_no_other(backend):
    async def handle(data):
        if data == b"hang":
            await asyncio.Event().wait()
        return b"%d" % int(data)

    async with backend.bus.serve("numbers", handle):
        for bad in (b"hang", b"raise"):
            with pytest.raises(TimeoutError):
                await backend.bus.request("numbers", bad, timeout=0.05)
        assert await backend.bus.request("numbers", b"7", timeout=5) == b"7"


async def test_a_wildcard_hears_all_below_it(backend):
    heard = []

    async def note(data):
        heard.append(data)

    async with backend.bus.serve("news.>", note):
        for subject in ("newsletter", "news", "news.a", "news.a.b"):
            await backend.bus.publish(subject, subject.encode())
        await eventually(lambda: heard == [b"news.a", b"news.a.b"])


async def test_equal_secrets_get_equal_references_that_hide_them(backend):
    reference = await backend.vault.put({"a": b"hunter2", "b": b"\xff"})
    assert await backend.vault.put({"b": b"\xff", "a": b"hunter2"}) == reference
    assert await backend.vault.put({"a": b"other"}) != reference
    assert "hunter2" not in reference
    assert await backend.vault.get(reference) == {"a": b"hunter2", "b": b"\xff"}


async def test_a_sweep_spares_what_is_in_use_or_new(backend):
    used, unused = await backend.vault.put({"a": b"1"}), await backend.vault.put({"a": b"2"})
    await backend.vault.sweep(used.__eq__, older_than=600)
    assert await backend.vault.get(unused) == {"a": b"2"}
    await backend.vault.sweep(used.__eq__, older_than=0)
    assert await backend.vault.get(used) == {"a": b"1"}
    with pytest.raises(KeyError):
        await backend.vault.get(unused)
