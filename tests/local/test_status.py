import json
import os
import signal
from contextlib import contextmanager

import nats
import pytest

from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("name", ["policy", "gateway", "nats"])
def test_status_names_the_part_that_is_down_and_gives_its_pid(lasting_tidelog, name):
    tidelog = lasting_tidelog
    pids = wait_for(tidelog.pids)
    with paused(pids[name]):
        done = tidelog.run("status", "-o", "json", check=False)
    assert (done.returncode, done.stderr) == (1, f"Error: not ready: {name}.\n")
    status = json.loads(done.stdout)
    parts = {"nats": status["nats"], **status["services"]}
    assert not parts[name]["ready"]
    assert all(part["pid"] == pids[each] for each, part in parts.items())


def test_status_works_through_the_api_and_says_when_that_is_down(tidelog, tmp_path):
    elsewhere = Tidelog(tmp_path)
    elsewhere.environ |= tidelog.env
    assert elsewhere.json("status")["services"]["agent"]["pid"] == tidelog.pids()["agent"]

    tidelog.down()
    assert "not ready: gateway." in elsewhere.run("status", check=False).stderr
    assert "Tidelog is not up" in tidelog.run("status", check=False).stderr
    assert tidelog.json("status", check=False)["log"] == {"position": None}


async def test_status_shows_why_samples_were_rejected(lasting_tidelog):
    tidelog = lasting_tidelog
    async with await nats.connect(tidelog.env["TIDELOG_METRICS_URL"]) as client:
        await client.publish("tidelog.metrics.x", b'[{"name": "a"}, {"name": "a", "value": 1}]')

    def rejections():
        return tidelog.json("status")["services"]["metrics"]["details"]["samples"]["rejections"]

    (rejection,) = wait_for(rejections)
    assert "value" in rejection["reason"]
    assert rejection["reason"] in tidelog.run("status").stdout


async def test_services_stop_at_a_garbled_record_and_go_on_once_it_is_set_aside(tidelog):
    tidelog.run("create", "configmap", "before")
    async with await nats.connect(tidelog.env["TIDELOG_NATS_URL"]) as client:
        stored = await client.jetstream().publish("tidelog.log.registry", b"not a commit")
    where = f"the log cannot be read at position {stored.seq}"

    def all_say_where():
        services = tidelog.json("status", check=False)["services"].values()
        return all(where in each["problem"] and not each["restarts"] for each in services)

    wait_for(all_say_where)
    assert where in (tidelog.home / "tidelog.log").read_text()
    assert where in tidelog.run("verify", check=False).stdout
    tidelog.down()
    assert where in tidelog.run("up", "--detach", check=False).stderr

    assert "Nothing was set aside" in tidelog.run("set-aside", 1, check=False).stderr
    assert f"tidelog set-aside {stored.seq}" in tidelog.run("set-aside").stdout
    tidelog.run("set-aside", stored.seq)
    wait_for(tidelog.pids)
    tidelog.run("create", "configmap", "after")
    assert len(tidelog.json("get", "configmaps")["items"]) == 2
    assert f"Record #{stored.seq} was set aside by" in tidelog.run("verify").stdout
