"""What only the real server can show."""

import asyncio
import signal
from contextlib import aclosing, suppress

import pytest
from nats.aio.transport import TcpTransport

from tests.support.waiting import eventually
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.interface import Fenced, Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM, VAULT_BUCKET


async def follow_into(records, log):
    async with aclosing(log.follow(0)) as batches:
        async for batch in batches:
            records += batch


@pytest.mark.long
async def test_a_writer_and_a_follower_stay_exact_through_kills_of_the_server(nats, nats_server):
    records = []

    async def write():
        for position in range(300):
            with suppress(Fenced):
                while True:
                    with suppress(Unavailable):
                        await nats.log.append("a", b"%d" % position, position)
                    await asyncio.sleep(0.005)

    follower, writer = (
        asyncio.create_task(follow_into(records, nats.log)),
        asyncio.create_task(write()),
    )
    for progress in (50, 150):
        await eventually(lambda progress=progress: len(records) >= progress)
        nats_server.kill()
        await asyncio.to_thread(nats_server.start)
    await writer
    await eventually(lambda: len(records) >= 300)
    follower.cancel()
    assert records == [(n + 1, b"%d" % n) for n in range(300)]


async def test_a_follower_whose_consumer_is_deleted_carries_on(nats):
    records = []
    follower = asyncio.create_task(follow_into(records, nats.log))
    await nats.log.append("a", b"1", 0)
    await eventually(lambda: records)
    [consumer] = await nats.connection.js.consumers_info(LOG_STREAM)
    await nats.connection.js.delete_consumer(LOG_STREAM, consumer.name)
    await nats.log.append("a", b"2", 1)
    await eventually(lambda: records == [(1, b"1"), (2, b"2")])
    follower.cancel()


async def test_a_follower_that_is_ahead_of_its_server_is_sent_nothing_twice(nats):
    """As when its consumer lands on a replica that is still catching up."""
    async with aclosing(nats.log.follow(after=2)) as batches:
        first = asyncio.ensure_future(anext(batches))
        await eventually(lambda: nats.connection.js.consumers_info(LOG_STREAM))
        for previous in range(3):
            await nats.log.append("a", b"x", previous)
        assert await first == [(3, b"x")]


async def test_a_garbled_secret_counts_as_missing_and_is_swept(nats):
    reference = await nats.vault.put({"word": b"sesame"})
    await nats.connection.js.publish(f"$KV.{VAULT_BUCKET}.values.{reference}", b"[1]")
    with pytest.raises(KeyError):
        await nats.vault.get(reference)
    await nats.vault.sweep(lambda _: False, older_than=3600)
    assert await nats.vault.get(await nats.vault.put({"word": b"sesame"})) == {"word": b"sesame"}


async def test_nothing_is_queued_for_later_while_the_server_is_away(nats, nats_server):
    nats_server.kill()
    await eventually(lambda: not nats.connection.client.is_connected)
    with pytest.raises(Unavailable, match=f"NATS at 127.0.0.1:{nats_server.port}"):
        await nats.log.append("a", b"late", 0)
    await asyncio.to_thread(nats_server.start)
    await eventually(lambda: nats.connection.client.is_connected)
    assert await nats.log.end() == 0


async def test_a_request_in_flight_fails_with_the_connection(nats, nats_server):
    async def kill_the_server(_):
        nats_server.kill()

    async with nats.bus.serve("doom", kill_the_server):
        with pytest.raises(Unavailable, match="reconnecting"):
            await nats.bus.request("doom", b"", timeout=60)


async def test_a_closed_connection_stops_reconnecting(nats_server, monkeypatch):
    trying = asyncio.Queue()

    async def refuse_as_it_is_cancelled(*_, **__):
        trying.put_nowait(asyncio.current_task())
        monkeypatch.undo()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        raise ConnectionRefusedError

    async with connect(nats_server.url, name="test"):
        monkeypatch.setattr(TcpTransport, "connect", refuse_as_it_is_cancelled)
        nats_server.kill()
        reconnecting = await trying.get()
    await eventually(reconnecting.done, 5)


async def test_what_is_sent_into_a_full_socket_arrives_once_and_in_order(nats, nats_server):
    sent, seen = [b"%04d" % number * 2**16 for number in range(64)], []

    async def note(data):
        seen.append(data)

    async def send():
        for data in sent:
            await nats.bus.publish("flood", data)

    async with nats.bus.serve("flood", note):
        nats_server.process.send_signal(signal.SIGSTOP)
        sending = asyncio.create_task(send())
        await asyncio.sleep(0)  # It runs until it has to wait for room.
        nats_server.process.send_signal(signal.SIGCONT)
        await sending
        await eventually(lambda: len(seen) >= len(sent))
    assert [data[:4] for data in seen] == [data[:4] for data in sent]


async def test_the_late_answer_to_a_cancelled_request_goes_to_no_other(nats):
    asked, release = asyncio.Event(), asyncio.Event()

    async def echo(data):
        asked.set()
        await release.wait()
        return data

    async with nats.bus.serve("echo", echo):
        first = asyncio.create_task(nats.bus.request("echo", b"first", timeout=60))
        await asked.wait()
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        release.set()
        assert await nats.bus.request("echo", b"second", timeout=60) == b"second"


async def test_an_error_names_the_server_but_not_the_password():
    url = f"nats://user:hunter2@127.0.0.1:{pick_port()}"
    with pytest.raises(Unavailable, match="is not reachable") as error:
        async with connect(url, name="test", timeout=0.2):
            pass
    assert "hunter2" not in str(error.value)
