"""Times one command on the last release and on this checkout."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.releases import RELEASES, check_out
from tests.support.tidelog import Tidelog

RELEASE = "0.1.0"


class Timed(NamedTuple):
    cpu: float
    """Seconds, of all its processes."""
    wall: float
    result: dict

    def less(self, start_up):
        return Timed(self.cpu - start_up.cpu, self.wall - start_up.wall, self.result)


class Sides:
    def __init__(self, scratch):
        code = check_out(RELEASES[RELEASE], Path(scratch)).parent
        subprocess.run([sys.executable, "-m", "compileall", "-q", scratch], check=True)
        self.now = Tidelog(Path(scratch, "home")).environ
        self.release = self.now | {"PYTHONPATH": str(code)}


def timed(environ, *args):
    command = [sys.executable, "-P", "-m", "tidelog", *map(str, args), "-o", "json"]
    cpu, wall = _children_cpu(), time.perf_counter()
    output = subprocess.run(command, env=environ, stdout=subprocess.PIPE, check=True).stdout
    return Timed(_children_cpu() - cpu, time.perf_counter() - wall, json.loads(output))


def is_same(one, other):
    """In all but the words of the reasons and notes."""

    def facts(outcome):
        moves = [(each["time"], each["from"], each["to"]) for each in outcome["activities"]]
        return outcome["summary"], moves

    return facts(one) == facts(other)


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
