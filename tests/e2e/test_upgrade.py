"""A running release, taken from git, is upgraded in place to the working tree."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import tidelog as package
from tests.support.load import web
from tests.support.manifests import workload
from tests.support.releases import RELEASES, check_out
from tests.support.serving import pods, serve, serving_pids, under_load, whole
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]


def install(source, target):
    """Replace the files under whatever is running, as `git pull` does."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def samples(tidelog):
    datapoints = tidelog.json("describe", "metric", "Depth")["datapoints"]
    return sum(point["sampleCount"] for point in datapoints)


def lone_writer(runs):
    """It notes each start and stop in the file `runs`, and is slow to stop."""
    script = (
        "trap 'sleep 2; echo stop >>runs; exit' TERM; echo start >>runs; "
        "while :; do sleep 0.1; done"
    )
    mounts = [{"name": "runs", "mountPath": "runs"}]
    container = {"image": None, "command": ["sh", "-c", script], "volumeMounts": mounts}
    volumes = [{"name": "runs", "hostPath": {"path": str(runs), "type": "FileOrCreate"}}]
    made = workload("Deployment", {"container": container, "volumes": volumes})
    return json.dumps(made | {"metadata": {"name": "db", "namespace": "data"}})


@pytest.mark.parametrize("release", RELEASES)
def test_a_running_release_is_upgraded_with_no_pod_restarted_and_no_request_lost(
    release, stopped_tidelog, haproxy_program, tmp_path, tmp_path_factory
):
    tidelog, code, port = stopped_tidelog, tmp_path_factory.mktemp("code") / "tidelog", pick_port()
    install(check_out(RELEASES[release], tmp_path), code)
    tidelog.environ["PYTHONPATH"] = str(code.parent)
    tidelog.up()
    assert whole(tidelog)["services"]["registry"]["version"] == release
    serve(tidelog, port)
    tidelog.run("create", "secret", "generic", "words", "--from-literal", "word=sesame")
    tidelog.run("publish", "Depth", 1)
    wait_for(lambda: samples(tidelog) == 1)
    secret = tidelog.json("get", "secret", "words")
    runs = tmp_path / "runs"
    tidelog.apply(lone_writer(runs))
    wait_for(lambda: runs.exists() and runs.read_text())

    with under_load(tidelog, port) as load:
        before = serving_pids(tidelog)
        install(Path(package.__file__).parent, code)
        tidelog.down("--keep-pods")
        load.requests.carry_on()
        tidelog.up()
        assert whole(tidelog)["services"]["registry"]["version"] == VERSION
        assert serving_pids(tidelog) == before
        assert tidelog.json("get", "secret", "words")["metadata"] == secret["metadata"]
        assert samples(tidelog) == 1
        # Applying the same file again makes no new revision, so the template's hash is unchanged.
        tidelog.apply(web("v0", port))
        assert len(tidelog.json("get", "rs")["items"]) == 1
        assert serving_pids(tidelog) == before

    # A lone writer that the release stored has not been restarted, and is protected from now on.
    assert runs.read_text().split() == ["start"]
    tidelog.run("rollout", "restart", "deploy/db", "-n", "data")
    wait_for(lambda: len(runs.read_text().split()) == 3)
    assert runs.read_text().split() == ["start", "stop", "start"]

    # The new agent restarts and stops the processes that the old one started.
    os.kill(before[1][0], signal.SIGKILL)
    wait_for(lambda: before[1][0] not in [pod["pid"] for pod in pods(tidelog)])
    with under_load(tidelog, port) as load:
        tidelog.apply(web("upgraded", port))
        wait_for(lambda: load.requests.answers["upgraded"], 90)
        assert not set(before[1]) & set(serving_pids(tidelog)[1])
