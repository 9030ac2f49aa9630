"""Reads the transcripts in the docs, and runs them."""

import os
import re
import subprocess
import sys

from tests.support.paths import ROOT
from tests.support.tidelog import TIDELOG
from tests.support.waiting import wait_for

VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|#\d+|\b\d+s$|(?<=by )\S+@\S+|[-+]?\d+\.\d+%?(?: points)?",
    re.MULTILINE,
)
"""Times, positions, ages, users, and figures that depend on how long it all took."""

_STEP = re.compile(r"(.*<<'END'\n(?s:.*?)\nEND|.*)\n((?s:.*))")
"""A command, with its here-document if it has one, and then what it prints."""


def transcript(page, heading=None):
    """Each command of a page, or of one of its sections, with what it prints."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            yield _STEP.match(step).groups()


def words(text):
    return " ".join(VARYING.sub("", text).split())


def matches(printed, output):
    """In what a page prints, `...` stands for any text."""
    pattern = ".*".join(re.escape(part.strip()) for part in words(printed).split("..."))
    return re.fullmatch(pattern, words(output))


class Terminal:
    """A reader's shell, in a folder that stands for the checkout. Exports last between commands."""

    def __init__(self, folder, environ, compose=("docker", "compose")):
        self._folder, self._compose = folder, " ".join(map(str, compose))
        path = os.pathsep.join([str(TIDELOG.parent), environ["PATH"]])
        self._environ = environ | {"PATH": path}
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / ".venv").symlink_to(sys.prefix)

    def run(self, command, printed="..."):
        exports = self._folder / "exports"
        script = f"trap 'env -0 >{exports}' EXIT\n{command}"
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", script.replace("docker compose", self._compose)],
            cwd=self._folder,
            env=self._environ,
            input="",
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self._environ = dict(each.split("=", 1) for each in exports.read_text().split("\0")[:-1])
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert matches(printed, done.stdout), f"{command}\n{done.stdout}"

    def follow(self, steps):
        for step in steps:
            self.run(*step)

    def repeat(self, steps, timeout=90):
        """Follow steps until they come out as printed, which they may not on a busy machine."""
        steps = list(steps)
        wait_for(lambda: self.follow(steps) or True, timeout)
