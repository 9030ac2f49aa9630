import gzip
import io
from itertools import islice

import pytest

from tests.format import recordings
from tests.format.recordings import commits_in, differences, expected_of, metrics_in, spelled_out
from tidelog.local.backup import file_format
from tidelog.services.metrics.storage.records import NewerFormat
from tidelog.services.replay.export_file import ExportLog, open_export
from tidelog.services.replay.exports import NotAnExport, read_export
from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model.base import Value
from tidelog.shared.model.log.commit import Damaged

EVERY = sorted(recordings.FOLDER.iterdir())
NEWER = r"is in format 99, and Tidelog \S+ reads up to format \d+\. Upgrade Tidelog"


def assert_same(expected, found):
    assert list(islice(differences(expected, found), 10)) == []


@pytest.mark.parametrize("recording", EVERY, ids=lambda folder: folder.name)
async def test_what_an_earlier_version_stored_opens_to_the_same_state(recording):
    log, store = await recordings.load((recording / recordings.BACKUP).read_bytes())
    expected = expected_of(recording)
    assert_same(expected, {"log": await commits_in(log), "metrics": await metrics_in(store)})
    with open_export(recording / recordings.EXPORT) as file:
        assert len(list(read_export(file))) > len(expected["log"]["commits"])
        assert_same(expected["log"], await commits_in(ExportLog(file)))


def test_every_type_of_event_input_and_spec_is_in_a_recording():
    missing = recordings.unrecorded(list(map(expected_of, EVERY)))
    assert not missing, "Bring these about in tests/format/story.py, and run `make record`."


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
