import nats
import pytest

from tests.support.waiting import eventually
from tidelog.shared.backend.connection import ConnectionEnded, connect
from tidelog.shared.backend.jetstream import LOG_STREAM

SAMPLE = b'{"name": "depth", "value": 1}'


@pytest.fixture
def tidelog(lasting_tidelog):
    return lasting_tidelog


async def subscribed(client):
    """The first flush's ping can overtake the subscriptions."""
    await client.flush()
    await client.flush()


async def test_the_metrics_credential_can_publish_samples_and_nothing_else(tidelog):
    env, refusals, heard = tidelog.env, [], []

    async def refused(error):
        refusals.append(str(error))

    async def hear(message):
        heard.append(message.subject)

    forbidden = ["tidelog.log.x", "tidelog.inbox.x", f"$JS.API.STREAM.DELETE.{LOG_STREAM}"]
    async with (
        await nats.connect(env["TIDELOG_NATS_URL"]) as inside,
        await nats.connect(env["TIDELOG_METRICS_URL"], error_cb=refused) as publisher,
    ):
        for subject in (*forbidden, "tidelog.metrics.x"):
            await inside.subscribe(subject, cb=hear)
        await subscribed(inside)

        for subject in forbidden:
            await publisher.publish(subject, SAMPLE)
        for subject in (">", "tidelog.metrics.x", "_INBOX.>"):
            await publisher.subscribe(subject)
        await publisher.publish("tidelog.metrics.x", SAMPLE)
        await eventually(lambda: len(refusals) == 6 and heard)
    assert all("permissions violation" in refusal for refusal in refusals)
    assert heard == ["tidelog.metrics.x"]


async def test_the_reply_to_a_sample_never_reaches_the_log(tidelog):
    env, replies = tidelog.env, []

    async def answer(message):
        await message.respond(b"an answer")
        replies.append(message.reply)

    async with (
        await nats.connect(env["TIDELOG_NATS_URL"]) as inside,
        await nats.connect(env["TIDELOG_METRICS_URL"]) as publisher,
    ):
        await inside.subscribe("tidelog.metrics.x", cb=answer)
        await subscribed(inside)
        await publisher.publish("tidelog.metrics.x", SAMPLE, reply="tidelog.log.x")
        await eventually(lambda: replies)
        info = await inside.jetstream().stream_info(LOG_STREAM, subjects_filter=">")
    assert replies != ["tidelog.log.x"]
    assert "tidelog.log.x" not in info.state.subjects


async def test_nats_turns_away_a_client_without_a_credential(tidelog):
    address = tidelog.env["TIDELOG_NATS_URL"].rpartition("@")[2]
    with pytest.raises(ConnectionEnded, match="Authorization"):
        async with connect(f"nats://{address}", name="stranger"):
            pass
