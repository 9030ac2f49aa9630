import subprocess
import sys

import psutil
import pytest

from tests.support.waiting import wait_for
from tidelog.services.agent.process.process_tree import cpu_seconds

WORKER = """
import sys, time
for line in sys.stdin:
    until = time.process_time() + 0.003
    while time.process_time() < until:
        pass
    print(flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count CPU time their own way")
def test_less_work_than_a_clock_tick_is_counted():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", WORKER], **pipes) as worker:
        process, before = psutil.Process(worker.pid), 0
        for _ in range(5):
            worker.stdin.write(b"\n")
            worker.stdout.readline()
            wait_for(lambda: process.status() == psutil.STATUS_SLEEPING)
            after = cpu_seconds(process)
            assert after >= before + 0.003
            before = after
