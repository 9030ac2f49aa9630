"""Runs a what-if in a child process, so that it does not block the gateway and can be cancelled."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from tempfile import TemporaryFile
from typing import IO

from tidelog.services.metrics.readings.noise_filter import LONGEST_SECONDS
from tidelog.services.replay.past import Past
from tidelog.services.replay.records import read_entry
from tidelog.services.replay.simulation.input_file import (
    InputFile,
    Reply,
    Source,
    WhatIfJob,
    last_arrival,
)
from tidelog.services.replay.simulation.recorded_forecasts import rollups_since
from tidelog.services.replay.simulation.watched_series import Watchers
from tidelog.services.replay.when import When
from tidelog.shared.backend.interface import Backend
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.world import World

USUAL_SECONDS = 3600
_SILENT_SECONDS = 30
_LONGEST_LINE_BYTES = 2**28
_decode_reply = codec.decoder(Reply)


class NothingRecorded(Exception):
    pass


@dataclass(frozen=True)
class WhatIfRequest:
    documents: list[Document]
    since: When | None = None
    until: When | None = None
    without: tuple[tuple[str, Target], ...] = ()
    pod_capacity: float | None = None
    live: bool = True
    """Whether the log is a running Tidelog's."""
    proposals: dict[str, range] = field(default_factory=dict)


async def answer(
    asked: WhatIfRequest, backend: Backend, past: Past, source: Source
) -> AsyncGenerator[Reply, None]:
    """Yields progress, and then the result or errors. Closing it early kills the process."""
    with TemporaryFile() as file:
        await fill(InputFile(file), asked, backend, past, source)
        file.flush()
        process = await _start(file)
        assert process.stdout
        try:
            while line := await process.stdout.readline():
                yield _decode_reply(line)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


async def _start(input_file: IO[bytes]) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.worker"),
        stdin=input_file,
        stdout=asyncio.subprocess.PIPE,
        limit=_LONGEST_LINE_BYTES,
        start_new_session=True,  # Ctrl-C should reach only the parent.
    )


async def fill(
    input_file: InputFile, asked: WhatIfRequest, backend: Backend, past: Past, source: Source
) -> None:
    """Raises NothingRecorded."""
    log = backend.log
    # End on a whole second, when no reading or scale request is in flight.
    present = float(ceil(backend.clock()))
    if asked.live:
        await asyncio.sleep(present - backend.clock())
    if not (last := await log.end()):
        raise NothingRecorded("the log is empty")
    first_time, last_time = [(await read_entry(log, at)).commit.now for at in (1, last)]
    # A Tidelog that was stopped has recorded nothing since.
    heard = max(last_time, await last_arrival(source))
    end = present if asked.live and present <= heard + _SILENT_SECONDS else heard
    recorded = f"History runs from {timestamp(first_time)} to {timestamp(end)}"

    async def place(when: When) -> tuple[int, Instant]:
        position = await past.position(when)
        if isinstance(when, int):
            return position, (await read_entry(log, position or 1)).commit.now
        return position, max(first_time, when)

    if asked.until is not None:
        until = (await place(asked.until))[1] if isinstance(asked.until, int) else asked.until
        last, until = await place(float(ceil(until)))
        end = min(end, until)
    first = end - USUAL_SECONDS if asked.since is None else asked.since
    after, start = await place(first if isinstance(first, int) else first // 1)
    if start >= end:
        raise NothingRecorded(f"nothing is recorded in the time that was asked for. {recorded}")
    world = (await past.at(after)).world
    things: list[Resource | Document] = [*world.resources.values(), *asked.documents]
    watchers = Watchers.among(things)
    before, lead_in = await place(start - _lead_in_seconds(world))
    since = lead_in - watchers.look_back
    job = WhatIfJob(
        asked.documents,
        lead_in,
        since,
        after,
        start,
        end,
        asked.without,
        asked.pod_capacity,
        asked.proposals,
    )
    input_file.put("job", (job, (await past.at(min(before, after))).world))
    await input_file.put_commits(backend, min(before, after), last)
    await input_file.put_metrics(source, since, rollups_since(things, since))


def _lead_in_seconds(world: World) -> float:
    """How much history the autoscalers' stabilization windows and noise filters depend on."""
    scaling_behavior = [
        scaler.spec.scaling_behavior for scaler in world.all(Scaler) if scaler.spec.metric_targets
    ]
    windows = [
        p.stabilization_window_seconds for b in scaling_behavior for p in (b.scale_up, b.scale_down)
    ]
    # Without autoscalers, one second still absorbs the extra reading that alarms get at start-up.
    return max(windows) + 2 * LONGEST_SECONDS if windows else 1
