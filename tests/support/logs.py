import asyncio

from tests.support.scene import assert_replays
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import JetStreamLog
from tidelog.shared.model.commit import unseal


def assert_log_replays(tidelog):
    """Decide a real Tidelog's whole log again, and compare."""

    async def read():
        async with connect(tidelog.env["TIDELOG_NATS_URL"], name="test", patience=10) as connection:
            log = JetStreamLog(connection)
            return [unseal(n, await log.read(n)) for n in range(1, await log.end() + 1)]

    assert_replays(asyncio.run(read()))
