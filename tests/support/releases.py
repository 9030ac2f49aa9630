"""Earlier releases, taken from git."""

import shutil
import subprocess

import pytest

from tests.support.paths import ROOT

RELEASES = {"0.1.0": "03c1fa0"}


def check_out(commit, folder):
    """The `tidelog` package as it was at a commit. The folder also gets the Compose files."""
    archive = ["git", "-C", ROOT, "archive", commit, "src", "services", "shared", "compose*.yaml"]
    done = shutil.which("git") and subprocess.run(archive, capture_output=True, check=False)
    if not done or done.returncode:
        pytest.skip(f"this checkout's history lacks commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=done.stdout, check=True)
    return folder / "src/tidelog"
