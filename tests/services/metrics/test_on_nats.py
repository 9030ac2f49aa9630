"""The service on a real nats-server, with a plain NATS client publishing."""

import asyncio
import json
import time
from dataclasses import replace

import nats as nats_py
import pytest

from tests.support.metrics import SUBJECT, counts, message, running, surroundings, total
from tests.support.waiting import eventually
from tidelog.services.gateway.metric_queries import query_metrics, rejected_series
from tidelog.services.metrics.ingest import recorder
from tidelog.services.metrics.ingest.recorder import OVERFLOW
from tidelog.services.metrics.service import build
from tidelog.services.metrics.storage import jetstream
from tidelog.shared.backend import subjects
from tidelog.shared.messages.metric_queries import GetStatistics, Statistics
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import Ref
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.events.registry import Created

LONG = {"period": 1, "evaluation_periods": 300}


@pytest.fixture
async def client(nats_server):
    client = await nats_py.connect(nats_server.url, reconnect_time_wait=0.05)
    yield client
    await client.close()


@pytest.fixture
async def around(nats):
    async with surroundings(nats) as around:
        yield around


async def publish(client, times):
    for _ in range(times):
        await client.publish(SUBJECT, message())
    await client.flush()


async def sum_so_far(around):
    return total(await around.next_reading("depth", since=time.time()))


async def stored_sum(backend):
    """Unlike a reading, it includes periods that lost samples."""
    series, start = SeriesName("default", "Depth"), int(time.time()) - 300
    question = GetStatistics(series, start, start + 600, 600, ("Sum",))
    return (await query_metrics(backend.bus, question, Statistics)).periods[0].values["Sum"]


async def restart(server, *clients):
    server.kill()
    await eventually(lambda: not any(client.is_connected for client in clients))
    server.start()
    await eventually(lambda: all(client.is_connected for client in clients))


async def has_intake(client):
    return jetstream.INGEST_BUFFER.name in [
        s.config.name for s in await client.jetstream().streams_info()
    ]


async def test_a_plain_client_feeds_an_alarm_and_its_mistakes_are_shown(nats, client, around):
    async with running(build(nats)) as service:
        await around.add_alarm("depth", **LONG)
        samples = [{"name": "Depth", "value": value} for value in (40, float("nan"), 2)]
        await client.publish(SUBJECT, json.dumps(samples).encode())
        await client.flush()

        assert await sum_so_far(around) == 42
        shown = counts(service)
        assert (shown["accepted"], shown["rejected"]) == (2, 1)
        assert "NaN" in shown["rejections"][0]["reason"]
        assert service.health().details["series"] == 1


@pytest.fixture
def trimming_at_once(monkeypatch):
    monkeypatch.setattr(recorder, "TRIM_SECONDS", 0)


@pytest.mark.usefixtures("trimming_at_once")
async def test_the_intake_keeps_only_the_last_of_what_is_stored(nats, client):
    async def is_trimmed():
        state = (await _make_intake(nats)).state
        return (state.first_seq, state.last_seq) == (50, 50)

    async with running(build(nats)):
        await publish(client, 50)
        await eventually(is_trimmed)


async def test_a_cursor_from_before_a_restart_trims_nothing(nats_server, nats, client):
    buffer = jetstream.stream_store(nats.connection).buffer
    await _make_intake(nats)
    await publish(client, 5)
    await eventually(lambda: _intake_has_reached(nats, 5))
    old = await buffer.end()

    await restart(nats_server, client, nats.connection.client)
    await _make_intake(nats)
    await publish(client, 10)
    await eventually(lambda: _intake_has_reached(nats, 10))
    await buffer.trim(old)
    assert (await _make_intake(nats)).state.messages == 10


@pytest.mark.usefixtures("trimming_at_once")
async def test_killing_the_service_loses_no_sample_and_doubles_none(nats, client, around):
    await around.add_alarm("depth", **LONG)
    for _ in range(4):
        async with running(build(nats)) as service:
            await publish(client, 500)
            await eventually(lambda service=service: counts(service)["accepted"])
            await publish(client, 500)
        await publish(client, 250)

    async with running(build(nats)):
        assert await sum_so_far(around) == 5000


@pytest.mark.usefixtures("trimming_at_once")
@pytest.mark.parametrize("afterwards", [3, 10, 30])
async def test_the_intakes_positions_begin_again_when_nats_restarts(
    nats_server, nats, client, around, afterwards
):
    await around.add_alarm("depth", **LONG)
    async with running(build(nats)) as service:
        await publish(client, 10)
        await eventually(lambda: counts(service)["accepted"] == 10)

    await restart(nats_server, client, nats.connection.client)
    await _make_intake(nats)
    await publish(client, afterwards)

    async with running(build(nats)) as service:
        assert await stored_sum(nats) == 10 + afterwards
        assert counts(service) == {"accepted": afterwards, "rejected": 0, "rejections": []}


async def _make_intake(backend):
    return await backend.connection.ensure_stream(jetstream.INGEST_BUFFER)


async def test_it_carries_on_through_a_restart_of_nats(nats_server, nats, client, around):
    await around.add_alarm("depth", **LONG)
    async with running(build(nats)) as service:
        await publish(client, 10)
        await eventually(lambda: counts(service)["accepted"] == 10)

        await restart(nats_server, client, nats.connection.client)
        await eventually(lambda: has_intake(client))
        await publish(client, 25)

        assert await stored_sum(nats) == 35
        assert service.health().ready


async def test_an_overflow_of_the_intake_is_shown(nats, client):
    await nats.connection.ensure_stream(replace(jetstream.INGEST_BUFFER, max_msgs=5))
    async with running(build(nats)) as service:
        await publish(client, 1)
        await eventually(lambda: counts(service)["accepted"])
    await publish(client, 12)
    await eventually(lambda: _intake_has_reached(nats, 13))

    async with running(build(nats)) as service:
        await eventually(lambda: counts(service)["accepted"] == 5)
        assert [(r["reason"], r["count"]) for r in counts(service)["rejections"]] == [(OVERFLOW, 7)]


async def _intake_has_reached(backend, position):
    return (await _make_intake(backend)).state.last_seq == position


async def test_a_reply_subject_cannot_make_the_server_write_on_the_log(nats, client):
    async with running(build(nats)) as service:
        end = await nats.log.end()
        await client.publish(SUBJECT, message(), reply=subjects.log("registry"))
        await eventually(lambda: counts(service)["accepted"])
        assert await nats.log.end() == end


@pytest.mark.parametrize(
    ("suffix", "headers"),
    [
        (b"caf\xe9", b""),
        (b"form\x0cfeed", b""),
        (b"x" * 4000, b""),
        (b"short", b"NATS"),
        (b"status", b"NATS/1.0 \xff\xff\xff \xff\r\n\r\n"),
        (b"status", b"NATS/1.0 408 Request Timeout\r\n\r\n"),
        (b"latin", b"NATS/1.0\r\nFrom: caf\xe9\r\n\r\n"),
    ],
    ids=lambda part: repr(part[:16]),
)
async def test_an_odd_subject_or_header_does_no_harm(nats_server, nats, suffix, headers):
    subject, body = SUBJECT.encode() + b"." + suffix, headers + message()
    verb = b"HPUB %b %d" % (subject, len(headers)) if headers else b"PUB " + subject
    async with running(build(nats)) as service:
        _, writer = await asyncio.open_connection("127.0.0.1", nats_server.port)
        writer.write(b'CONNECT {"verbose": false, "pedantic": false, "headers": true}\r\n')
        writer.write(b"%b %d\r\n%b\r\n" % (verb, len(body), body) * 2)
        await eventually(lambda: counts(service)["accepted"] == 2, timeout=5)
        writer.close()


async def test_a_stray_message_in_the_history_is_passed_over(nats, client, around):
    await around.add_alarm("depth", **LONG)
    async with running(build(nats)) as service:
        await publish(client, 2)
        await eventually(lambda: counts(service)["accepted"] == 2)
        for stream in (jetstream.BATCHES, jetstream.ROLLUPS):
            await client.jetstream().publish(stream.subjects[0], b"garbled")
        await publish(client, 3)

        assert await sum_so_far(around) == 5


async def test_a_flood_crowds_out_none_of_tidelogs_own_samples(nats, client, around):
    await nats.connection.ensure_stream(replace(jetstream.INGEST_BUFFER, max_msgs=5))
    await around.add_alarm("own", metric_name="cpu", namespace="tidelog", **LONG)
    await around.add_alarm("depth", **LONG)
    async with running(build(nats)) as service:
        await publish(client, 1)
        await eventually(lambda: counts(service)["accepted"])
    await client.publish(f"{subjects.OWN_SAMPLES}.agent", message(7, "cpu", namespace="tidelog"))
    await publish(client, 12)
    await eventually(lambda: _intake_has_reached(nats, 13))

    async with running(build(nats)):
        own = await around.next_reading("own", since=time.time())
        assert (total(own), own.gap) == (7, None)
        assert (await around.next_reading("depth")).gap.cause == "overflow"


async def test_a_restart_of_nats_leaves_a_gap(nats_server, nats, client, around):
    await around.add_alarm("depth", **LONG)
    async with running(build(nats)) as service:
        await publish(client, 1)
        await eventually(lambda: counts(service)["accepted"])
        await restart(nats_server, client, nats.connection.client)
        assert (await around.next_reading("depth", since=time.time())).gap.cause == "nats"


async def test_a_publisher_can_learn_which_of_its_series_have_no_room(nats, around):
    ref = Ref("Settings", "", "tidelog", "settings")
    await around.commit(Created(SettingsSpec(max_series=1), resource=ref, cause="test"))
    async with running(build(nats)):
        samples = [Sample("a", 1), Sample("b", 1), Sample("a", 2)]
        while not (rejected := await rejected_series(nats.bus, samples)):
            await asyncio.sleep(0.05)  # It serves queries just after it is ready.
    assert list(rejected) == [1]
    assert "maxSeries" in rejected[1]
