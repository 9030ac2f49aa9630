"""`make record`: write this version's recording. Those of other versions stay for good."""

import asyncio
import gzip
import io
import json
import lzma
import sys

from tests.format import story
from tests.format.recordings import (
    BACKUP,
    EXPECTED,
    EXPORT,
    FOLDER,
    commits_in,
    load,
    metrics_in,
    unrecorded,
)
from tests.support.scene import Scene
from tidelog.local.backup.file_format import Header, Identity, Message, Writer
from tidelog.local.home.logs import log_only_errors
from tidelog.local.home.profile import JoinListener
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.services.replay.exports import write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.shared.backend import subjects
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.backend.set_aside import WRITER, set_aside
from tidelog.shared.model.log.inputs import Unreadable
from tidelog.shared.version import VERSION

IDENTITY = Identity(
    "a", "rack-1", {}, 4222, 7420, "token", "metrics", JoinListener(7421, "door"), None
)


async def backup_of(scene):
    """It ends with a garbled record, which is then set aside."""
    log, writers = scene.backend.log, [entry.commit.writer for entry in scene.entries]
    garbled = await log.append("stranger", b"\xffnot a commit", 0)
    await set_aside(log, [Unreadable(garbled, "it is not a commit", scene.now, "user")], scene.now)
    messages = [
        Message(LOG_STREAM, position, subjects.log(writer), await log.read(position))
        for position, writer in enumerate([*writers, "stranger", WRITER], 1)
    ]
    spans = {LOG_STREAM: (1, len(messages))}
    for stream, shelf in ((ROLLUPS, scene.store.rollups), (BATCHES, scene.store.batches)):
        held, [subject] = await shelf.positions(), stream.subjects
        messages += [Message(stream.name, at, subject, await shelf.read(at)) for at in held]
        spans[stream.name] = (held.start, held.stop - 1)
    writer = Writer(file := io.BytesIO(), Header(VERSION, scene.now, spans, IDENTITY))
    for message in messages:
        writer.write(message)
    writer.finish()
    return file.getvalue()


async def record(scene):
    backup = await backup_of(scene)
    log, store = await load(backup)
    export = [run async for run in write_export(log, scene.now, metric_lines(store))]
    expected = {"log": await commits_in(log), "metrics": await metrics_in(store)}
    if missing := unrecorded([expected]):
        sys.exit(f"Nothing was recorded: tests/format/story.py lacks {', '.join(missing)}.")
    files = {
        BACKUP: backup,
        EXPORT: gzip.compress(b"\n".join([*export, b""]), mtime=0),
        EXPECTED: lzma.compress(json.dumps(expected).encode()),
    }
    return files, await log.end()


def main():
    log_only_errors()
    with Scene(send=story.send) as scene:
        story.live(scene)
    files, commits = asyncio.run(record(scene))
    (FOLDER / VERSION).mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (FOLDER / VERSION / name).write_bytes(data)
    size = sum(map(len, files.values()))
    print(f"Recorded {commits} commits in {FOLDER / VERSION}, in {size:,} bytes.")


if __name__ == "__main__":
    main()
