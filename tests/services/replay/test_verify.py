import codecs
import gzip
import json
import weakref

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.forgery import resealed
from tidelog.services.metrics.service import build_in_memory
from tidelog.services.metrics.storage.memory import memory_store
from tidelog.services.replay import verify as verifying
from tidelog.services.replay.export_file import ExportLog, lines_of, open_export
from tidelog.services.replay.exports import NotAnExport, entries_of, write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.services.replay.verify import RULES, verify
from tidelog.shared.config import GATEWAY, SERVICES
from tidelog.shared.messages.samples import Sample, StatisticSet
from tidelog.shared.model.events.sizes import ScaleRequested
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import unseal


def exported(scene, history=None):
    async def collect():
        return [run async for run in write_export(scene.backend.log, scene.now, history)]

    return b"\n".join(scene.run(collect())).splitlines()


def verify_lines(lines):
    return verify(lambda: entries_of(lines))


def asking(scene):
    return next(e for e in scene.entries if isinstance(e.commit.events[0], ScaleRequested))


def test_every_service_that_writes_has_its_rules():
    assert RULES.keys() == set(SERVICES) - {GATEWAY}


def test_an_export_verifies_as_its_log_does(incident):
    verdict = verify_lines(exported(incident))
    assert verdict.passed
    assert verdict.world.resources == incident.world.resources
    assert verdict.events == sum(len(entry.commit.events) for entry in incident.entries)


def test_an_altered_number_is_found_by_the_checksum(incident):
    lines, position = exported(incident), asking(incident).position
    lines[position] = lines[position].replace(b'"new":3', b'"new":4')
    damage = verify_lines(lines).damage
    assert (damage.position, "altered" in str(damage)) == (position, True)


@pytest.mark.parametrize("code", [None, "0.0.1"])
def test_an_altered_number_is_found_even_with_new_checksums(incident, code):
    entry = asking(incident)
    forged = replace(entry.commit, events=(replace(entry.commit.events[0], new=4),))
    forged = replace(forged, code=code or forged.code)
    verdict = verify(lambda: resealed(incident.entries, {entry.position: forged}))
    first = verdict.mismatches[0]
    assert (verdict.passed, verdict.damage, first.entry.position) == (False, None, entry.position)
    assert (first.entry.commit.events[0].new, first.events[0].new) == (4, 3)
    assert (first.by_other_version, first.rule_changed) == (bool(code), False)


def test_changed_rules_pass_and_however_many_they_are_hide_no_altered_commit(incident, monkeypatch):
    def otherwise(commit):
        return replace(commit, answer=Answer(failure="refused"))

    monkeypatch.setattr(verifying, "MISMATCHES_KEPT", 1)
    asked = asking(incident)
    older = {e.position: replace(e.commit, code="0.0.1") for e in incident.entries}
    older = {at: commit for at, commit in older.items() if commit.writer == asked.commit.writer}
    older[asked.position] = otherwise(older[asked.position])
    verdict = verify(lambda: resealed(incident.entries, older))
    assert (verdict.passed, verdict.mismatches[0].entry.position) == (True, asked.position)

    last = next(e for e in reversed(incident.entries) if e.position not in older)
    altered = older | {last.position: otherwise(last.commit)}
    verdict = verify(lambda: resealed(incident.entries, altered))
    assert (verdict.passed, verdict.mismatches[0].entry.position) == (False, last.position)


@pytest.mark.parametrize(
    ("change", "problem"), [({"previous": 0}, "forked"), ({"seen": 10**6}, "cannot have seen")]
)
def test_a_commit_out_of_its_place_is_damage(incident, change, problem):
    entry = asking(incident)
    forged = {entry.position: replace(entry.commit, **change)}
    damage = verify(lambda: resealed(incident.entries, forged)).damage
    assert (damage.position, problem in str(damage)) == (entry.position, True)


def test_a_commit_that_lands_long_after_what_it_saw_is_still_decided_again(incident, monkeypatch):
    monkeypatch.setattr(verifying, "WINDOW_BYTES", 0)
    entry = next(each for each in incident.entries if each.commit.writer == "agent.a")
    late = replace(entry.commit, seen=0)
    assert entry.position > 3
    assert verify(lambda: resealed(incident.entries, {entry.position: late})).passed
    forged = {entry.position: replace(late, events=(replace(late.events[0], epoch=7),))}
    [mismatch] = verify(lambda: resealed(incident.entries, forged)).mismatches
    assert (mismatch.entry.position, mismatch.events[0].epoch) == (entry.position, 1)


def test_only_a_window_of_the_log_is_held(scene, monkeypatch):
    monkeypatch.setattr(verifying, "WINDOW_BYTES", 10_000)
    for size in range(40):
        scene.apply(d.replica_set(size % 3))
    held, most = weakref.WeakSet(), 0

    class Held:
        def __init__(self, entry):
            vars(self).update({name: getattr(entry, name) for name in dir(entry) if name[0] != "_"})

    def read():
        nonlocal most
        for entry in map(Held, scene.entries):
            held.add(entry)
            most = max(most, len(held))
            yield entry

    assert verify(read).passed
    assert most < len(scene.entries) / 4


def test_an_export_that_lacks_any_line_or_its_end_fails(incident):
    lines = exported(incident)
    for cut in range(1, len(lines)):
        assert "cut off" in str(verify_lines(lines[:cut]).damage)
        assert "cut off" in str(verify_lines([*lines[:cut], lines[cut][:40]]).damage)
    for gap in range(1, len(lines) - 1):
        damage = verify_lines(lines[:gap] + lines[gap + 1 :]).damage
        assert (damage.position, "missing" in str(damage)) == (gap, True)
    assert "after the export's end" in str(verify_lines(lines * 2).damage)


def test_a_garbled_record_is_exported_as_json_and_is_damage(scene):
    for service in [*scene.runtimes, "observer"]:
        scene.kill(service)
    position = scene.run(scene.backend.log.append("nobody", b"\xff\nnot a commit", 0))
    lines = exported(scene)
    assert (
        json.loads(lines[position])["position"] == verify_lines(lines).damage.position == position
    )


def test_the_metric_history_is_exported_in_plain_form_and_under_the_checksum(scene):
    scene.kill("metrics")
    store = memory_store(scene.backend)
    scene._builders["metrics"] = lambda: build_in_memory(scene.backend, store)  # noqa: SLF001
    scene.start("metrics")
    start, summary = scene.now, StatisticSet(sample_count=2, sum=3, minimum=1, maximum=2)
    scene.publish(
        Sample("a", 0, time=start - 0.5, dimensions={"q": "x"}, unit="Count"),
        Sample("b", values=(0, 50), counts=(2, 1)),
        Sample("c", statistic_values=summary),
    )
    scene.run_for(61)
    lines = exported(scene, metric_lines(store))
    found = {(line["type"], line.get("name")): line for line in map(json.loads, lines)}
    assert found["sample", "a"] == {
        "type": "sample",
        "arrival": pytest.approx(start, abs=0.01),
        "time": start - 0.5,
        "namespace": "default",
        "name": "a",
        "dimensions": {"q": "x"},
        "unit": "Count",
        "value": 0,
    }
    assert (found["sample", "b"]["values"], found["sample", "b"]["counts"]) == ([0, 50], [2, 1])
    assert found["rollup", "b"]["histogram"] == [[0, 2], [pytest.approx(50, rel=0.01), 1]]
    figures = {"sampleCount": 2, "sum": 3, "minimum": 1, "maximum": 2}
    assert [found[kind, "c"]["statisticValues"] for kind in ("sample", "rollup")] == [figures] * 2
    assert verify_lines(lines).passed
    altered = [line.replace(b'"counts":[2,1]', b'"counts":[2,2]') for line in lines]
    assert "altered" in str(verify_lines(altered).damage)


FORMS = {
    "as written": lambda data: data,
    "Windows": lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
    "PowerShell": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b" \n\n"),
    "no last newline": bytes.strip,
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_is_the_same_log_however_it_was_saved(incident, tmp_path, form):
    (path := tmp_path / "export").write_bytes(FORMS[form](b"\n".join([*exported(incident), b""])))
    with open_export(path) as file:
        assert verify(lambda: entries_of(lines_of(file))).passed
        log = ExportLog(file)
        positions = range(1, incident.run(log.end()) + 1)
        assert [unseal(n, incident.run(log.read(n))) for n in positions] == incident.entries
        assert log.flaw is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"", "empty"),
        (b"kind: Pod", "not an export's header"),
        (b'{\n  "type": "header"', "reformatted"),
        (b'{"type":"header","export":99,"tidelog":"9","time":0,"commits":0}', "format 99"),
    ],
)
def test_what_is_no_export_is_refused_by_name(text, problem):
    with pytest.raises(NotAnExport, match=problem):
        verify_lines(text.splitlines())
