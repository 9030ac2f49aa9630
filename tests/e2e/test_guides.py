"""The docs' transcripts are run, and must come out as they are printed."""

import pytest

from tests.support.guides import Terminal, transcript
from tests.support.paths import ROOT
from tests.support.tidelog import Tidelog

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]


def test_the_readme_and_the_short_guides_work_one_after_another(stopped_tidelog, tmp_path):
    terminal = Terminal(tmp_path, stopped_tidelog.environ)
    *start, publish, why = transcript("README.md", "Scale on a metric, and ask why")
    try:
        terminal.follow(start)
        terminal.repeat([publish, why])
        terminal.follow(transcript("docs/jobs.md"))
        terminal.follow(transcript("docs/tokens.md"))
        terminal.follow(transcript("docs/backup.md", "Back up"))
        terminal.follow(transcript("docs/backup.md", "Restore"))
        terminal.run('echo "$TIDELOG_HOME"', str(tmp_path / "restored"))
        terminal.run("tidelog get cronjobs -o name", "cronjob/report")
    finally:
        terminal.run("tidelog down")


def test_the_incident_goes_from_its_symptom_to_its_fix(stopped_tidelog, tmp_path):
    stopped_tidelog.up("--one-process")
    terminal = Terminal(tmp_path, stopped_tidelog.environ)
    steps = list(transcript("docs/incident.md"))
    assert len(steps) > 10
    for step in steps:
        terminal.repeat([step], timeout=30)

    asked = ("what-if", "-f", ROOT / "examples/slow-to-grow.yaml")
    running = stopped_tidelog.json(*asked)
    stopped_tidelog.down()
    for result in (running, stopped_tidelog.json(*asked)):
        sizes = [[a["to"] for a in result[side]["activities"]] for side in ("actual", "proposed")]
        assert sizes == [[2, 6], [2]]


def test_the_simulation_in_the_manual_is_a_real_one(tmp_path):
    [step] = transcript("docs/simulating.md")
    Terminal(tmp_path, Tidelog(tmp_path / "home").environ).run(*step)
