"""The docs' transcripts are run, and must come out as they are printed."""

import os
import re
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.tidelog import TIDELOG, Tidelog
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|#\d+|\b\d+s$|(?<=by )\S+@\S+|[-+]?\d+\.\d+%?(?: points)?",
    re.MULTILINE,
)
"""Times, positions, ages, users, and figures that depend on how long it all took."""


def transcript(page):
    """Each command, with what it prints."""
    for block in re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            yield step.partition("\n")[::2]


def words(text):
    return " ".join(VARYING.sub("", text).split())


def check(tidelog, folder, command, printed):
    path = os.pathsep.join([str(TIDELOG.parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=tidelog.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    pattern = ".*".join(re.escape(part.strip()) for part in words(printed).split("..."))
    assert re.fullmatch(pattern, words(done.stdout)), f"{command}\n{done.stdout}"
    return True


def test_the_incident_goes_from_its_symptom_to_its_fix(stopped_tidelog, tmp_path):
    stopped_tidelog.up("--one-process")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = list(transcript("docs/incident.md"))
    assert len(steps) > 10
    for step in steps:
        wait_for(lambda step=step: check(stopped_tidelog, tmp_path, *step))

    asked = ("what-if", "-f", ROOT / "examples/slow-to-grow.yaml")
    running = stopped_tidelog.json(*asked)
    stopped_tidelog.down()
    for result in (running, stopped_tidelog.json(*asked)):
        sizes = [[a["to"] for a in result[side]["activities"]] for side in ("actual", "proposed")]
        assert sizes == [[2, 6], [2]]


def test_the_simulation_in_the_manual_is_a_real_one(tmp_path):
    [step] = transcript("docs/simulating.md")
    assert check(Tidelog(tmp_path), ROOT, *step)
