import re
import subprocess
import sys
from pathlib import Path

import pytest

SCHEDULING = Path("/proc/self/sched")
PROGRAM = f"""
import os, subprocess
from tidelog.local.supervision.turns import give_way
os.nice(1)
print(open("{SCHEDULING}").read(), flush=True)
give_way()
print(open("{SCHEDULING}").read(), flush=True)
subprocess.run(["cat", "{SCHEDULING}"])
"""


@pytest.mark.skipif(
    not SCHEDULING.exists() or "se.slice" not in SCHEDULING.read_text(),
    reason="this kernel does not show a process's turn",
)
def test_giving_way_keeps_the_priority_and_is_not_passed_on_to_pods():
    shown = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    before, _, child = re.findall(r"se\.slice\s*:\s*(\d+)", shown)
    assert child == before
    assert len(set(re.findall(r"^prio\s*:\s*(\d+)", shown, re.MULTILINE))) == 1
