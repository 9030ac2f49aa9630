import re
import shutil
import subprocess
import sys
from zipfile import ZipFile

import psutil
import pytest

from tests.support.guides import matches, transcript
from tests.support.paths import ROOT
from tests.support.tidelog import clean_environment

pytestmark = pytest.mark.long

PROJECT = ROOT


@pytest.mark.timeout(300)
def test_a_wheel_installed_elsewhere_tells_the_story_and_leaves_nothing(nats_program, tmp_path):
    def run(*command, cwd=tmp_path, **env):
        done = subprocess.run(
            command,
            cwd=cwd,
            env=clean_environment() | env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=PROJECT)
    [wheel], environment, scratch = tmp_path.glob("*.whl"), tmp_path / ".venv", tmp_path / "tmp"
    pages = (PROJECT / "services/gateway/dashboard").rglob("*.*")
    packed = {name.removeprefix("tidelog/") for name in ZipFile(wheel).namelist()}
    assert set() < {page.relative_to(PROJECT).as_posix() for page in pages} <= packed
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = (sys.executable, "-m", "pip", "--python", environment)
    run(*pip, "install", "--quiet", "--constraint", PROJECT / "requirements.lock", wheel)
    scratch.mkdir()

    shutil.copy(PROJECT / "Makefile", tmp_path)
    [(command, printed)] = transcript("docs/start.md", "The demo")

    # With FOR_USE empty, make takes the wheel's installation as it is.
    story = run(*command.split(), TMPDIR=str(scratch), MAKEFLAGS="FOR_USE=")

    assert matches(printed, story)
    steps = [line.split(": ")[1] for line in story.splitlines() if line.startswith("   workers: ")]
    assert steps == ["1 -> 2", "2 -> 3", "3 -> 4", "4 -> 5", "5 -> 3", "3 -> 1"]
    assert "ScalingPolicy/shrink asks for 1 pod: 3 - 2 is 1." in story
    assert re.search(r"the canary failed \d+ of \d+ requests", story)
    assert list(scratch.iterdir()) == []
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert [command for command in commands if str(tmp_path) in command] == []
