import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.tidelog import Tidelog, is_alive
from tests.support.waiting import wait_for


@pytest.fixture
def tidelog(lasting_tidelog):
    return lasting_tidelog


@contextmanager
def running(tidelog, *args):
    with tidelog.popen("run", *args, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.long
def test_a_further_host_joins_with_its_settings_and_outlasts_its_agent(tidelog, tmp_path):
    other, ready = Tidelog(tmp_path / "home"), tmp_path / "ready"
    other.environ |= {"TIDELOG_NATS_URL": tidelog.env["TIDELOG_NATS_URL"], "TIDELOG_ZONE": "b"}
    flags = ["--host", "second", "--label", "disk=ssd,rack=7", "--ready-file", ready]

    def agent_pid():
        return tidelog.pids().get("agent.second")

    with running(other, "agent", "--supervise", *flags) as supervisor:
        wait_for(ready.exists)
        labels = tidelog.json("get", "host", "second")["metadata"]["labels"]
        assert labels.items() >= {("rack", "7"), ("topology.kubernetes.io/zone", "b")}

        first = wait_for(agent_pid)
        os.kill(first, signal.SIGKILL)
        second = wait_for(agent_pid)
        assert second != first

        supervisor.terminate()
        assert supervisor.wait() == 0
        assert not is_alive(second)


def test_a_wrong_password_ends_the_process_and_is_not_shown(tidelog, tmp_path):
    other = Tidelog(tmp_path)
    address = tidelog.env["TIDELOG_NATS_URL"].rpartition("@")[2]
    other.environ["TIDELOG_NATS_URL"] = f"nats://tidelog:mistaken@{address}"
    done = other.run("run", "alarms", check=False)
    assert done.returncode == 1
    assert "Authorization" in json.loads(done.stderr.splitlines()[-1])["error"]
    assert "mistaken" not in done.stderr


@pytest.mark.parametrize(
    "args",
    [
        ["alarm"],
        ["nats", "alarms"],
        ["agent", "--host", "a.>"],
        ["agent", "--label", "ssd"],
        ["agent", "--nats-url", "user:hidden@127.0.0.1"],
        ["agent", "--nats-url", "nats://user:hidden@127.0.0.1:port"],
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(tmp_path, args):
    done = Tidelog(tmp_path / "home").run("run", *args, check=False)
    assert done.returncode == 2
    assert "hidden" not in done.stderr
    assert not (tmp_path / "home").exists()
