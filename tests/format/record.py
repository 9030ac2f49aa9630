"""`make record`: write this version's recording. Those of other versions stay for good."""

import asyncio
import gzip
import io
import json
import lzma
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.format import story
from tests.format.recordings import (
    BACKUP,
    EXPECTED,
    EXPORT,
    FOLDER,
    HOME,
    commits_in,
    load,
    metrics_in,
    spelled_out,
    unrecorded,
)
from tests.support.nats import NatsServer
from tests.support.scene import Scene
from tidelog.local.backup.file_format import Header, Identity, Message, Writer, read
from tidelog.local.backup.streams import copy_out
from tidelog.local.home.folder import Home
from tidelog.local.home.logs import log_only_errors
from tidelog.local.home.profile import FORMAT, Cluster, FirstHost, JoinListener, Profile
from tidelog.local.programs.lookup import find_nats_server
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.services.replay.exports import write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import LOG_STREAM, nats_backend
from tidelog.shared.backend.set_aside import WRITER, set_aside
from tidelog.shared.config import Acme, Https, IngressConfig
from tidelog.shared.model.log.inputs import Unreadable
from tidelog.shared.version import VERSION

IDENTITY = Identity(
    "a", "rack-1", {}, 4222, 7420, "token", "metrics", JoinListener(7421, "door"), None
)
PROFILE = Profile(
    format=FORMAT,
    host="a",
    nats_port=4222,
    api_port=7420,
    nats_password="nats",
    token="token",
    metrics_token="metrics",
    address="192.0.2.1",
    zone="rack-1",
    labels={"disk": "ssd"},
    join_listener=JoinListener(7421, "door"),
    first_host=FirstHost("192.0.2.2", 7421, "door", "a certificate", "m1", ("192.0.2.3",)),
    router=True,
    cluster=Cluster({"a": "192.0.2.1"}, 7422),
    https=Https("192.0.2.1", 7443, "fullchain.pem", "key.pem"),
    ingress=IngressConfig("192.0.2.1", 8080, 8443),
    acme=Acme("https://authority.example/directory", "admin@shop.example"),
)
"""No one home has all of these."""


async def stored_secret(folder, value):
    """Its reference, and the messages in which a real NATS keeps it."""
    server = NatsServer(find_nats_server(), folder)
    try:
        async with connect(server.url, name="record") as connection:
            reference = await (await nats_backend(connection)).vault.put({"word": value.encode()})
            await copy_out(connection, None, file := io.BytesIO())
    finally:
        server.kill()
    return reference, list(read(io.BytesIO(file.getvalue()))[1])


async def backup_of(scene, secrets):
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
    for message in (*secrets, *messages):
        writer.write(message)
    writer.finish()
    return file.getvalue()


async def record(scene, folder):
    reference, secrets = await stored_secret(folder, "made up")
    backup = await backup_of(scene, secrets)
    Home(folder, PROFILE).save()
    log, store = await load(backup)
    export = [run async for run in write_export(log, scene.now, metric_lines(store))]
    expected = {
        "log": await commits_in(log),
        "metrics": await metrics_in(store),
        "secrets": {reference: "made up"},
        "identity": spelled_out(IDENTITY),
        "home": spelled_out(PROFILE),
    }
    if missing := unrecorded(expected):
        sys.exit(f"Nothing was recorded: tests/format/story.py lacks {', '.join(missing)}.")
    files = {
        BACKUP: backup,
        HOME: (folder / HOME).read_bytes(),
        EXPORT: gzip.compress(b"\n".join([*export, b""]), mtime=0),
        EXPECTED: lzma.compress(json.dumps(expected).encode()),
    }
    return files, await log.end()


def main():
    log_only_errors()
    with Scene(send=story.send) as scene:
        story.live(scene)
    with TemporaryDirectory() as folder:
        files, commits = asyncio.run(record(scene, Path(folder)))
    (FOLDER / VERSION).mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (FOLDER / VERSION / name).write_bytes(data)
    size = sum(map(len, files.values()))
    print(f"Recorded {commits} commits in {FOLDER / VERSION}, in {size:,} bytes.")


if __name__ == "__main__":
    main()
