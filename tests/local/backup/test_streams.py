import io
from dataclasses import replace

import pytest

from tidelog.local.backup import file_format
from tidelog.local.backup.offline_log import private_nats
from tidelog.local.backup.streams import copy_in, copy_out, finish_restore, has_log
from tidelog.local.home.folder import Home
from tidelog.services.metrics.storage.jetstream import BATCHES
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM, JetStreamLog, nats_backend


async def contents(connection):
    file = io.BytesIO()
    await copy_out(connection, None, file)
    file.seek(0)
    header, messages = file_format.read(file)
    return header, list(messages)


async def test_positions_gaps_and_subjects_come_back_and_half_a_restore_is_no_log(
    nats_program, tmp_path
):
    home = Home.prepare(tmp_path, nats_port=1, api_port=2)
    async with private_nats(home) as old, private_nats(home) as new:
        await old.ensure_stream(replace(JetStreamLog.STREAM, deny_delete=False))
        await old.ensure_stream(replace(BATCHES, first_seq=500))
        reference = await (await nats_backend(old)).vault.put({"key": b"value"})
        for number in range(100):
            await old.js.publish(f"tidelog.log.writer-{number % 3}", b"garbled %d" % number)
            await old.js.publish(BATCHES.subjects[0], b"batch")
        for position in (1, 70, 71):
            await old.js.delete_msg(LOG_STREAM, position)
        header, messages = await contents(old)

        await copy_in(new, header, messages[:50])
        assert not await has_log(new)
        with pytest.raises(Unavailable, match="restore has not finished"):
            await nats_backend(new)

        counts = await copy_in(new, header, messages)
        await finish_restore(new)
        assert counts == {"commits": 100, "secrets": 1, "metricRecords": 100}
        assert (await new.stream_info(LOG_STREAM)).config.deny_delete
        again, restored = await contents(new)
        assert (again.spans, len(restored)) == (header.spans, 2 + 97 + 100)
        assert restored[2:] == messages[2:]
        vault = (await nats_backend(new)).vault
        assert await vault.get(reference) == {"key": b"value"}
        assert await vault.put({"key": b"value"}) == reference
