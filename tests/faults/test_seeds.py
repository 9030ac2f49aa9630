"""The first of the seeds that `make soak` runs."""

import os
import subprocess
import sys

import pytest

from tests.faults.__main__ import attempt
from tests.faults.fault_run import QUICK_SEEDS
from tests.support.paths import ROOT

_AT_A_TIME = 10
_IN_MAKE_TEST = 40


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=() if first < _IN_MAKE_TEST else pytest.mark.long)
        for first in range(0, QUICK_SEEDS, _AT_A_TIME)
    ],
)
def test_every_invariant_holds_through_the_faults_of_a_seed(first):
    if failures := list(filter(None, map(attempt, range(first, first + _AT_A_TIME)))):
        pytest.fail("\n".join(failures), pytrace=False)


def test_a_seed_gives_the_same_timeline_in_any_process():
    def timeline(hash_seed):
        return subprocess.run(
            [sys.executable, "-m", "tests.faults", "213"],
            cwd=ROOT,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=False,
        ).stdout

    first = timeline("1")
    assert "the faults stop" in first
    assert first == timeline("2")
