"""A real part is stopped for good. The tests share one wait, since a hang takes 20 s to judge."""

import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.tidelog import Tidelog, is_alive, kept_up
from tests.support.waiting import wait_for
from tidelog.local.home.folder import NATS, SUPERVISOR
from tidelog.local.supervision import watchdog
from tidelog.shared.runtime.liveness import IDLE_CHECKS


def test_the_time_that_a_machine_is_suspended_counts_as_one_check(monkeypatch):
    now = 0
    monkeypatch.setattr(watchdog.time, "monotonic", lambda: now)
    with subprocess.Popen(["sleep", "600"]) as silent:
        watching = watchdog.Watchdog(silent.pid, lambda: False)
        now += 86_400
        for _ in range(2 * IDLE_CHECKS):
            watching.check()
        survived = not watching.killed
        for _ in range(IDLE_CHECKS):
            now += 1
            watching.check()
        silent.terminate()
    assert survived
    assert silent.returncode == -signal.SIGKILL


@pytest.mark.long
@pytest.mark.timeout(300)
def test_a_hung_part_is_replaced_however_it_was_started(nats_program, tmp_path, start_pods):
    with ExitStack() as stack:

        def run(tidelog, *args):
            process = stack.enter_context(tidelog.popen("run", *args, stderr=subprocess.PIPE))
            stack.callback(process.send_signal, signal.SIGCONT)
            stack.callback(process.terminate)
            return process

        def run_agent(host, *flags):
            other = Tidelog(tmp_path / host)
            other.environ["TIDELOG_NATS_URL"] = many.env["TIDELOG_NATS_URL"]
            process = run(other, "agent", "--host", host, *flags)
            return process, wait_for(lambda: many.pids().get(f"agent.{host}"))

        many = stack.enter_context(kept_up(tmp_path / "many"))
        one = stack.enter_context(kept_up(tmp_path / "one", "--one-process"))
        pods, alone, idle = start_pods(many), Tidelog(tmp_path / "nats"), Tidelog(tmp_path / "idle")
        nats, healthy_nats = run(alone, "nats"), run(idle, "nats")
        plain, _ = run_agent("plain")
        supervisor, child = run_agent("supervised", "--supervise")
        wait_for((alone.home / "home.json").exists)
        wait_for(lambda: alone.json("status", check=False)["nats"]["ready"])

        before, single = wait_for(many.pids), wait_for(one.pids)
        hung = [before[NATS], before["policy"], single["agent"], nats.pid, plain.pid, child]
        for pid in hung:
            os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: not any(map(is_alive, hung)), 90)

        for process in (nats, plain):
            assert process.wait() == -signal.SIGKILL
            assert watchdog.HUNG in process.stderr.read()
        assert supervisor.poll() is healthy_nats.poll() is None
        many.run("delete", "host", "plain", "--force")
        after = wait_for(many.pids, 60)
        changed = {name for name, pid in after.items() if pid != before[name]}
        assert changed == {NATS, "policy", "agent.supervised"}
        assert all(map(is_alive, pods))
        kept = wait_for(one.pids).items() & single.items()
        assert {name for name, _ in kept} == {NATS, SUPERVISOR}
        assert f"policy {watchdog.HUNG}" in (many.home / "tidelog.log").read_text()
