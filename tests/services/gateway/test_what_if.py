import asyncio
import json
import sys
from base64 import b64encode

import psutil
import pytest

from tests.support.manifests import policy, workload
from tests.support.waiting import eventually
from tidelog.services.gateway.http.uploads import FILES
from tidelog.services.gateway.state import State
from tidelog.services.replay.simulation import what_if_process

THREE = json.dumps(workload("ReplicaSet", replicas=3))


@pytest.fixture
async def api(api):
    await api.apply(workload("ReplicaSet", replicas=1))
    await api.ready_pods(1)
    return api


@pytest.fixture
def workers(monkeypatch):
    """The processes that were started. They take the place of the simulation, and never end."""
    started = []

    async def start(_):
        command = (sys.executable, "-S", "-c", "import time; time.sleep(600)")
        started.append(await asyncio.create_subprocess_exec(*command, stdout=-1))
        return started[-1]

    monkeypatch.setattr(what_if_process, "_start", start)
    return started


async def test_a_proposal_comes_back_beside_what_happened_and_changes_nothing(api):
    end = await api.backend.log.end()
    result = await api.post("what-if", data=THREE)
    sides = [result[side]["targets"][0] for side in ("actual", "proposed")]
    assert [side["desired"][-1][1] for side in sides] == [1, 3]
    assert "no metric history" in result["proposed"]["notes"][0]
    assert await api.backend.log.end() == end


async def test_a_refusal_names_the_line(api):
    lines = await api.post("what-if", data=json.dumps(policy()), progress="true")
    assert lines[-1]["problem"]["errors"][0].startswith("body:1: spec.target")
    assert "KIND/NAME" in (await api.post("what-if", 400, data=THREE, without="web"))["detail"]
    early = await api.post("what-if", 400, data=THREE, until="1h")
    assert "nothing is recorded" in early["detail"]


async def test_only_two_run_at_once_and_each_ends_when_its_client_leaves(api, workers):
    clients = [asyncio.create_task(api.post("what-if", data=THREE)) for _ in range(2)]
    await eventually(lambda: len(workers) == 2)
    assert "Try again" in (await api.post("what-if", 429, data=THREE))["detail"]
    assert len(await api.items("pods")) == 1
    for client in clients:
        client.cancel()
    await asyncio.gather(*clients, return_exceptions=True)
    await eventually(lambda: not any(psutil.pid_exists(worker.pid) for worker in workers))


async def test_one_that_takes_too_long_is_ended(api, workers, monkeypatch):
    monkeypatch.setattr(State, "what_if_seconds", 0.1)
    assert "a shorter time" in (await api.post("what-if", 422, data=THREE))["detail"]
    assert not any(psutil.pid_exists(worker.pid) for worker in workers)


async def test_one_that_dies_is_a_fault_that_is_told(api, workers):
    client = asyncio.create_task(api.post("what-if", 500, data=THREE))
    await eventually(lambda: workers)
    workers[0].kill()
    assert "ended with no result" in (await client)["detail"]


async def test_named_proposals_are_compared(api):
    def file(size):
        data = json.dumps(workload("ReplicaSet", replicas=size)).encode()
        return {"name": "web.json", "data": b64encode(data).decode(), "proposal": f"{size} pods"}

    def ask(sizes, status=200):
        body = json.dumps({"files": [file(size) for size in sizes]})
        return api.post("what-if", status, data=body, headers={"Content-Type": FILES})

    proposals = (await ask([3, 2]))["proposals"]
    sizes = {each["name"]: each["targets"][0]["desired"][-1][1] for each in proposals}
    assert sizes == {"3 pods": 3, "2 pods": 2}
    assert "at most 26" in (await ask(range(27), 400))["detail"]
