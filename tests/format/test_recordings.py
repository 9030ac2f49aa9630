import gzip
import io
import json
from itertools import islice

import msgspec
import pytest
from click.testing import CliRunner

from tests.format import recordings
from tests.format.recordings import commits_in, differences, expected_of, metrics_in, spelled_out
from tidelog.cli import main
from tidelog.local.backup import file_format
from tidelog.local.backup.streams import copy_in, finish_restore
from tidelog.local.home.folder import Home
from tidelog.local.home.profile import Profile
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.services.metrics.storage.records import NewerFormat
from tidelog.services.replay.export_file import ExportLog, open_export
from tidelog.services.replay.exports import NotAnExport, read_export
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import LOG_STREAM, VAULT_STREAM, nats_backend
from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model.base import Value
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.version import VERSION

EVERY = sorted(recordings.FOLDER.iterdir())
CURRENT = recordings.FOLDER / VERSION
NEWER = r"is in format 99, and Tidelog \S+ reads up to format \d+\. Upgrade Tidelog"


def assert_same(expected, found):
    assert list(islice(differences(expected, found), 10)) == []


@pytest.mark.parametrize("recording", EVERY, ids=lambda folder: folder.name)
async def test_what_an_earlier_version_stored_opens_to_the_same_state(recording):
    log, store = await recordings.load((recording / recordings.BACKUP).read_bytes())
    expected = expected_of(recording)
    assert_same(expected["log"], await commits_in(log))
    assert_same(expected["metrics"], await metrics_in(store))
    with open_export(recording / recordings.EXPORT) as file:
        assert len(list(read_export(file))) > len(expected["log"]["commits"])
        assert_same(expected["log"], await commits_in(ExportLog(file)))


def test_verify_tells_a_rule_that_was_corrected_since_a_release_from_damage(tmp_path):
    def verify(data, *flags):
        (tmp_path / "export").write_bytes(data)
        return CliRunner().invoke(main, ["verify", "--from", str(tmp_path / "export"), *flags])

    export = gzip.decompress((recordings.FOLDER / "0.1.0" / recordings.EXPORT).read_bytes())
    intact = verify(export)
    assert (intact.exit_code, "Damaged" in intact.stdout) == (0, False)
    assert "Commit #75 is the first that a changed rule decides otherwise" in intact.stdout
    assert "each is intact" in intact.stdout.splitlines()[-1]

    altered = verify(export.replace(b'"RolledOut"', b'"RolledOut" ', 1), "-o", "json")
    report = json.loads(altered.stdout)
    assert (altered.exit_code, report["passed"]) == (1, False)
    assert "altered" in report["damage"]["problem"]


@pytest.mark.parametrize("recording", EVERY[1:], ids=lambda folder: folder.name)
async def test_a_recorded_home_and_secret_open_as_they_were(recording, nats_server):
    """The first recording has neither. tests/e2e/test_upgrade.py opens that release's."""
    expected = expected_of(recording)
    assert_same(expected["home"], spelled_out(Home.open(recording).profile))
    header, messages = file_format.read(io.BytesIO((recording / recordings.BACKUP).read_bytes()))
    assert_same(expected["identity"], spelled_out(header.identity))
    async with connect(nats_server.url, name="test") as connection:
        await copy_in(connection, header, messages)
        await finish_restore(connection)
        [(reference, value)] = expected["secrets"].items()
        vault = (await nats_backend(connection)).vault
        assert await vault.get(reference) == {"word": value.encode()}


def test_this_version_has_recorded_every_format():
    _, messages = file_format.read(io.BytesIO((CURRENT / recordings.BACKUP).read_bytes()))
    streams = {message.stream for message in messages}
    assert streams == {LOG_STREAM, VAULT_STREAM, BATCHES.name, ROLLUPS.name}
    lines = gzip.decompress((CURRENT / recordings.EXPORT).read_bytes())
    assert all(f'"type":"{each}"'.encode() in lines for each in ("commit", "rollup", "sample"))
    home = json.loads((CURRENT / recordings.HOME).read_bytes())
    assert home.keys() == {field.encode_name for field in msgspec.structs.fields(Profile)}


def test_every_type_of_event_input_and_spec_is_in_a_recording():
    missing = recordings.unrecorded(expected_of(CURRENT))
    assert not missing, "Bring these about in tests/format/story.py, and run `make record`."


def test_a_recording_that_lacks_a_kind_or_an_event_is_found_out():
    assert {"Release", "ReleaseEnded"} <= set(recordings.unrecorded(expected_of(EVERY[0])))


def test_a_new_field_is_no_difference_but_a_new_default_name_or_key_is():
    class Old(Value):
        size: int = 1
        labels: dict[str, str] = {}

    class Grown(Old):
        zone: str = ""

    class OtherDefault(Old):
        size: int = 2

    class Renamed(Value):
        count: int = 1
        labels: dict[str, str] = {}

    def differs(new):
        return any(differences(spelled_out(Old()), spelled_out(new)))

    assert not differs(Grown())
    assert all(map(differs, (OtherDefault(), Renamed(), Old(labels={"a": "b"}))))


async def test_a_newer_format_is_refused_by_name():
    backup = (EVERY[0] / recordings.BACKUP).read_bytes()
    export = gzip.decompress((EVERY[0] / recordings.EXPORT).read_bytes())
    (log, store), newer = await recordings.load(backup), MemoryLog()
    with pytest.raises(file_format.BadBackup, match=NEWER):
        file_format.read(io.BytesIO(backup.replace(b"format 1", b"format 99", 1)))
    with pytest.raises(NotAnExport, match=NEWER):
        ExportLog(io.BytesIO(export.replace(b'"export":1', b'"export":99', 1)))
    await newer.append("any", (await log.read(1)).replace(b'"format":1', b'"format":99'), 0)
    with pytest.raises(Damaged, match=NEWER):
        await commits_in(newer)
    await store.batches.append(b"TLM" + bytes([99]), (await store.batches.positions()).stop)
    with pytest.raises(NewerFormat, match=NEWER):
        await metrics_in(store)
