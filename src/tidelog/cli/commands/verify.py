from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import export_file, history_client
from tidelog.cli.client import Json
from tidelog.cli.output.diffs import field_lines
from tidelog.cli.terminal import print_data, say
from tidelog.shared.version import VERSION

if TYPE_CHECKING:
    from tidelog.services.replay.verify import Mismatch

_LINES_SHOWN = 20


@click.command(cls=options.Verb)
@options.export
@options.output("json")
def verify(export: Path | None, output: str | None) -> None:
    """Check the event log for damage, and replay every decision.

    Each decision is made again by this installation's code, not by the running services, and
    compared with the log. Run it from a newer Tidelog to see what an upgrade would have decided
    differently. Such a changed rule is listed, and is not a failure.

    \b
    Examples:
      tidelog verify
      tidelog verify --from incident.jsonl.gz
    """
    from tidelog.services.replay import verify as verifying
    from tidelog.services.replay.export_file import lines_of
    from tidelog.services.replay.exports import entries_of

    if export:
        with export_file(export) as file:
            verdict = verifying.verify(lambda: entries_of(lines_of(file)))
    else:
        client = history_client(None)
        verdict = verifying.verify(lambda: entries_of(client.lines("export", {"metrics": False})))
    damage = verdict.damage
    report = {
        "passed": verdict.passed,
        "commits": verdict.world.position,
        "events": verdict.events,
        "versions": verdict.versions,
        "differing": verdict.differing,
        "mismatches": list(map(_as_json, verdict.mismatches)),
        "damage": damage and {"position": damage.position, "problem": str(damage)},
        "setAside": [
            {"position": each.position, "problem": each.problem, "by": each.who}
            for each in verdict.set_aside
        ],
    }
    if output:
        print_data(report, output)
    else:
        for line in _lines(report):
            say(line)
    if not verdict.passed:
        raise click.exceptions.Exit(1)


def _as_json(mismatch: "Mismatch") -> Json:
    from tidelog.services.replay.changes import changes
    from tidelog.shared.model.common.formatting import timestamp
    from tidelog.shared.model.log.codec import plain

    commit = mismatch.entry.commit
    recorded, today = (
        {
            "events": [plain(event) | {"message": event.words()} for event in result.events],
            "answer": plain(result.answer),
        }
        for result in (commit, mismatch)
    )
    differences = [each for each in changes(recorded, today) if "].message" not in each["field"]]
    return {
        "position": mismatch.entry.position,
        "time": timestamp(commit.now, "milliseconds"),
        "service": commit.writer,
        "version": commit.code,
        "otherVersion": mismatch.by_other_version,
        "ruleChanged": mismatch.rule_changed,
        "input": plain(commit.input),
        "recorded": recorded,
        "today": today | {"error": mismatch.error},
        "differences": differences,
    }


def _lines(report: Json) -> Iterator[str]:
    size = f"{report['commits']:,} commits, with {report['events']:,} events"
    for each in report["setAside"]:
        yield f"Record #{each['position']} was set aside by {each['by']}: {each['problem']}."
    if report["mismatches"]:
        yield from _mismatch_lines(report["mismatches"][0])
        yield ""
        for version, number in report["differing"].items():
            who = "this version" if version == VERSION else f"Tidelog {version}"
            yield f"Commits by {who} that differ: {number:,} of {report['versions'][version]:,}."
        if report["setAside"]:
            yield "Later commits may differ because they depended on a record that was set aside."
    if damage := report["damage"]:
        yield f"Damaged: {damage['problem']}."
        yield f"The log is intact before that: {size}."
        if "checksum" in damage["problem"]:
            yield "Checksums cover the exact bytes, so reformatting the JSON also breaks them."
    elif not report["mismatches"]:
        yield f"Verified {size}: each is intact, and is decided the same way again."
        for version in report["versions"].keys() - {VERSION}:
            yield f"Tidelog {version} decided {report['versions'][version]:,} of them."
    elif report["passed"]:
        yield f"Verified {size}: each is intact. Those that differ stand as they were decided."


def _mismatch_lines(mismatch: Json) -> Iterator[str]:
    differs = "a changed rule decides otherwise" if mismatch["ruleChanged"] else "differs"
    yield (
        f"Commit #{mismatch['position']} is the first that {differs}. The {mismatch['service']} "
        f"service decided it at {mismatch['time']}, on {mismatch['input']['type']}."
    )
    for title, result in (("Recorded:", mismatch["recorded"]), ("Today:", mismatch["today"])):
        messages = [
            f"{event['resource']['kind']}/{event['resource']['name']}: {event['message']}"
            for event in result["events"]
        ]
        yield from ("", title, *_truncated(messages or [result.get("error") or "Nothing."]))
    if len(mismatch["recorded"]["events"]) == len(mismatch["today"]["events"]):
        yield from (
            "",
            "Recorded -> today:",
            *_truncated(list(field_lines(mismatch["differences"]))),
        )
    yield ""
    if mismatch["ruleChanged"]:
        yield (
            f"Tidelog {mismatch['version']} decided it, and this is {VERSION}: "
            "the rules have changed between the two."
        )
    elif mismatch["otherVersion"]:
        yield (
            f"It names Tidelog {mismatch['version']}, which its writer was not running. "
            "The commit was altered."
        )
    else:
        yield (
            "The same version of Tidelog decided it. Either the commit was altered, the code "
            "changed without a new version number, or a rule is not deterministic."
        )


def _truncated(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_LINES_SHOWN])
    if len(lines) > _LINES_SHOWN:
        yield f"  ...and {len(lines) - _LINES_SHOWN:,} more, which -o json shows."
