import subprocess
import sys

import psutil
import pytest

from tests.support.waiting import wait_for
from tidelog.services.agent.process import memory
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


FORKING = """
import mmap, os, sys
preloaded = b"x" * 60 * 2**20
with open(sys.argv[1], "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped.find(b"x")
for _ in range(int(sys.argv[2])):
    if os.fork() == 0:
        break
else:
    print(flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory their own way")
@pytest.mark.parametrize("workers", [0, 4])
def test_shared_memory_counts_once_and_a_mapped_file_not_at_all(workers, tmp_path):
    with (tmp_path / "mapped").open("wb") as file:
        file.truncate(60 * 2**20)
    command = [sys.executable, "-c", FORKING, tmp_path / "mapped", str(workers)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        parent = psutil.Process(server.pid)
        assert 60 < memory.used_by([parent, *parent.children()]) / 2**20 < 90
