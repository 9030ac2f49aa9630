"""What JetStream's own compression (s2) would save on the log, and what it would cost.

The log is ten minutes of three flapping pods, from `growth`, repeated to fill a block of the store.
That is over the 1 MiB that s2 takes at a time, so the repeats do not help it. It is appended to a
real nats-server with the log's own settings, and replayed after a restart. Times are the server's
CPU. Then one byte of the first block is changed, as by a bad disk, and it is replayed again.
"""

import asyncio
import logging
import math
import tempfile
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from nats.js.api import StoreCompression

from benchmarks.common import Figure
from benchmarks.growth import flapping
from tests.support.nats import NatsServer
from tidelog.local.programs.lookup import find_nats_server
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.follow import follow
from tidelog.shared.backend.jetstream import LOG_STREAM, JetStreamLog
from tidelog.shared.runtime.logs import configure_logging

BYTES, IN_FLIGHT = 9 * 2**20, 64
SILENT_SECONDS = 10


def measure():
    configure_logging("text", logging.ERROR)
    commits = flapping(every=1)
    size = sum(len(data) for _, data in commits)
    assert size > 2**20
    yield Figure("Bytes in a commit", size / len(commits))
    commits *= math.ceil(BYTES / size)
    yield Figure("Commits", len(commits))
    for compression in (StoreCompression.NONE, StoreCompression.S2):
        with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as folder:
            server = NatsServer(find_nats_server(), Path(folder))
            try:
                for figure in _figures(server, Path(folder), commits, compression):
                    yield replace(figure, what=f"{compression.value}: {figure.what}")
            finally:
                server.kill()


def _figures(server, folder, commits, compression):
    def cpu_seconds():
        return sum(psutil.Process(server.process.pid).cpu_times()[:2])

    def stop():
        server.process.terminate()
        server.process.wait()

    asyncio.run(_append(server.url, commits, compression))
    yield Figure("CPU to append a commit", cpu_seconds() / len(commits) * 1e6, "µs")
    stop()
    blocks = sorted(folder.rglob("*.blk"), key=lambda block: int(block.stem))
    sizes = [block.stat().st_size / 2**20 for block in blocks]
    yield Figure("on disk", sum(sizes), "MiB")
    yield Figure("a full block on disk", sizes[0], "MiB")

    server.start()
    started = cpu_seconds()
    assert asyncio.run(_replay(server.url, len(commits))) == len(commits)
    yield Figure("CPU to replay a commit", (cpu_seconds() - started) / len(commits) * 1e6, "µs")
    stop()

    data = bytearray(blocks[0].read_bytes())
    data[len(data) // 2] ^= 0xFF
    blocks[0].write_bytes(data)
    try:
        server.start()
    except AssertionError:  # It never listens.
        lost = len(commits)
    else:
        lost = len(commits) - asyncio.run(_replay(server.url, len(commits)))
    yield Figure("commits that cannot be replayed after one bad byte", lost)


async def _append(url, commits, compression):
    async with connect(url, name="benchmark") as connection:
        await connection.ensure_stream(replace(JetStreamLog.STREAM, compression=compression))
        for first in range(0, len(commits), IN_FLIGHT):
            acks = [
                await connection.js.publish_async(subjects.log(writer), data)
                for writer, data in commits[first : first + IN_FLIGHT]
            ]
            await asyncio.gather(*acks)


async def _replay(url, end):
    read = 0
    async with (
        connect(url, name="benchmark") as connection,
        aclosing(follow(connection, LOG_STREAM, 0)) as batches,
    ):
        with suppress(TimeoutError):
            while batch := await asyncio.wait_for(anext(batches), SILENT_SECONDS):
                read += len(batch)
                if batch[-1][0].position == end:
                    break
    return read
