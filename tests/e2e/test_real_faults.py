"""Real parts are broken under requests and commands. Nothing is dropped, and the log verifies."""

import asyncio
import os
import shlex
import shutil
import signal
from itertools import product
from pathlib import Path

import pytest

import tidelog as package
from tests.support.load import api, apply, web
from tests.support.serving import pods, serve, serving_pids, under_load, whole
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.folder import NATS, Home
from tidelog.local.home.ports import pick_port
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import VAULT_BUCKET
from tidelog.shared.config import AGENT, ROUTER, SERVICES
from tidelog.shared.messages import metric_queries, pod_access
from tidelog.shared.runtime.snapshots import MODEL_CODE
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

PARTS = (NATS, *SERVICES)
GARBLED = (b"", b"\xff\x00\xfe", b"{}", b"[1]", b"null", b'{"type": "Apply"}', b"[" * 100_000)


@pytest.fixture(scope="module")
def serving(nats_program, haproxy_program, tmp_path_factory):
    """It runs from a copy of the code, which a test may change."""
    tidelog = Tidelog(tmp_path_factory.mktemp("home"))
    tidelog.code, tidelog.port = tmp_path_factory.mktemp("code") / "tidelog", pick_port()
    shutil.copytree(Path(package.__file__).parent, tidelog.code)
    tidelog.environ["PYTHONPATH"] = str(tidelog.code.parent)
    try:
        tidelog.up()
        serve(tidelog, tidelog.port)
        yield tidelog
    finally:
        tidelog.down()
        print((tidelog.home / "tidelog.log").read_text()[-20_000:])


def release(tidelog, requests, version):
    """It returns in the middle of the rollout, where a fault has most to spoil."""
    wait_for(lambda: tidelog.apply(web(version, tidelog.port)))
    wait_for(lambda: requests.answers[version], 90)


def test_each_part_is_killed_in_the_middle_of_a_rollout(serving):
    home = Home.open(serving.home)
    with under_load(serving, serving.port) as load:
        for name in PARTS:
            release(serving, load.requests, f"kill-{name}")
            os.kill(wait_for(lambda name=name: home.pid(name)), signal.SIGKILL)
        assert len(wait_for(lambda: pods(serving))) == 2


def test_each_part_is_paused_until_it_is_missed(serving):
    home, client = Home.open(serving.home), api(serving)
    with under_load(serving, serving.port) as load:
        for name in PARTS:
            pid = home.pid(name)
            apply(client, web(f"pause-{name}", serving.port))
            os.kill(pid, signal.SIGSTOP)
            try:
                assert name in serving.run("status", check=False).stderr
                load.requests.carry_on()
            finally:
                os.kill(pid, signal.SIGCONT)
            wait_for(lambda name=name: load.requests.answers[f"pause-{name}"], 90)
            assert home.pid(name) == pid
        assert len(wait_for(lambda: pods(serving))) == 2


def test_a_garbled_message_on_each_subject_stops_nothing(serving):
    """But for the log's own, where it must: tests/shared/backend/test_set_aside.py has those."""
    home = Home.open(serving.home)
    host = home.profile.host
    on_host = {AGENT: subjects.agent(host), ROUTER: subjects.router(host)}
    writers = [on_host.get(name, name) for name in SERVICES]
    everywhere = (
        *map(subjects.inbox, writers),
        *map(subjects.health, writers),
        subjects.HEARTBEAT,
        subjects.ASSESSMENTS,
        subjects.TRAFFIC,
        f"{subjects.SAMPLES}.garbled",
        metric_queries.SUBJECT,
        pod_access.subject(host),
        *BATCHES.subjects,
        *ROLLUPS.subjects,
        f"tidelog.snapshot.1-1-{MODEL_CODE}",
        f"$KV.{VAULT_BUCKET}.values.garbled",
    )

    async def garble():
        async with connect(home.nats_url, name="test") as connection:
            for subject, data in product(everywhere, GARBLED):
                await connection.client.publish(subject, data, connection.client.new_inbox())
            await connection.client.flush(30)

    def samples():
        datapoints = serving.json("describe", "metric", "Depth")["datapoints"]
        return sum(point["sampleCount"] for point in datapoints)

    with under_load(serving, serving.port) as load:
        serving.run("publish", "Depth", 1)
        whole(serving)
        before, logged = serving.pids(), home.log_file.stat().st_size
        asyncio.run(garble())
        serving.run("publish", "Depth", 2)
        serving.run("create", "secret", "generic", "words", "--from-literal", "word=sesame")
        release(serving, load.requests, "garbled")
        wait_for(lambda: samples() == 2)
        assert wait_for(serving.pids) == before
        # Some of it was stored, and is met again at the next start.
        serving.down("--keep-pods")
        serving.up()
        wait_for(lambda: samples() == 2)
        assert b"Traceback" not in home.log_file.read_bytes()[logged:]


def test_an_upgrade_in_place_disturbs_no_pod_and_no_haproxy(serving):
    with under_load(serving, serving.port) as load:
        before = serving_pids(serving)
        version = serving.code / "shared/version.py"
        version.write_text(version.read_text().replace(VERSION, "99.0.0"))
        # A change to the model also puts every snapshot out of date.
        with (serving.code / "shared/model/world.py").open("a") as model:
            model.write("# Changed.\n")
        assert f"runs Tidelog {VERSION}" in serving.run("status", check=False).stderr
        serving.down("--keep-pods")
        load.requests.carry_on()
        serving.up()
        assert whole(serving)["services"]["registry"]["version"] == "99.0.0"
        assert serving_pids(serving) == before
        release(serving, load.requests, "upgraded")


def test_a_full_disk_is_named_and_all_carries_on_once_there_is_room(haproxy_program, network):
    machine = network.add("small")
    machine.mount_small_disk()
    machine.up("--one-process")
    serve(machine, 8080)
    with under_load(machine, 8080, machine) as load:
        with machine.disk_full():
            # More than the last block of the log may have left.
            large = ("create", "configmap", "large", "--from-literal", f"a={'x' * 100_000}")
            refusal = wait_for(lambda: machine.run(*large, check=False).stderr)
            assert "no space left on device" in refusal
            assert "is full" in machine.run("status", check=False).stderr
            assert len(pods(machine)) == 2
        load.commands.carry_on()

        with machine.disk_full():
            machine.output("kill", "-9", str(machine.json("status", check=False)["nats"]["pid"]))
            assert "is full" in machine.run("status", check=False).stderr
            load.requests.carry_on()
        load.commands.carry_on()

        machine.down("--keep-pods")
        with machine.disk_full():
            assert "is full. Make room" in machine.run("up", "--detach", check=False).stderr
        machine.up("--one-process")
        machine.apply(web("v1", 8080))
        wait_for(lambda: load.requests.answers["v1"])


def test_only_a_host_that_dies_fails_requests_and_not_one_that_is_cut_off(haproxy_program, network):
    def hosts_of_pods():
        return {pod["address"].partition(":")[0] for pod in pods(first)}

    def is_ready(machine):
        return first.json("get", "host", machine.name)["status"]["ready"]

    first, far = network.add("first"), network.add("far")
    first.up("--one-process", "--address", first.address)
    invitation = first.json("invite")
    far.run(*shlex.split(invitation["command"])[1:])
    first.apply(
        "{apiVersion: tidelog/v1, kind: Settings, metadata: {name: tidelog}, "
        "spec: {hostTimeout: 5s}}"
    )
    serve(first, 8080)
    assert hosts_of_pods() == {first.address, far.address}

    # Its pods can still be reached, and so are drained like any others.
    rule = f"dport {invitation['server'].partition(':')[2]} blackhole"
    with under_load(first, 8080, first):
        far.ip(f"rule add {rule}")
        wait_for(lambda: hosts_of_pods() == {first.address}, 90)
        far.ip(f"rule del {rule}")
        wait_for(lambda: is_ready(far), 60)
        first.apply(web("v1", 8080))
        wait_for(lambda: hosts_of_pods() == {first.address, far.address})

    # Each connection to its pod can lose the one request that it has, or is next given.
    with under_load(first, 8080, first, may_fail=2):
        network.crash(far)
        wait_for(lambda: hosts_of_pods() == {first.address}, 90)
        network.power_on(far)
        far.up()
