"""A running release, taken from git, is upgraded in place to the working tree."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import tidelog as package
from tests.format.interface import breaks, fields
from tests.support.docker import clean_up_after
from tests.support.load import Requests, web
from tests.support.manifests import workload
from tests.support.releases import RELEASES, check_out
from tests.support.serving import pods, serve, serving_pids, under_load, whole
from tests.support.tidelog import Tidelog
from tests.support.upgrading import (
    WORD,
    canary,
    in_docker,
    pause_a_canary,
    phase,
    running,
    samples,
    to_script,
)
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.long, pytest.mark.docker, pytest.mark.timeout(600)]

ONLY_WHILE_RUNNING = (
    *("env", "get pods,hosts,services -A", "get metrics", "describe metric Depth"),
    *("rollout history rollout/shop", "scale deploy/web --replicas 2", "publish Other 1"),
)
"""Commands whose JSON no recording of the interface can have."""


def install(source, target):
    """Replace the files under whatever is running, as `git pull` does."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def json_fields(tidelog):
    status = whole(tidelog)
    for service in status["services"].values():
        del service["details"]  # These depend on what it has just done.
    answers = {command: tidelog.json(*command.split()) for command in ONLY_WHILE_RUNNING}
    return set(fields(answers | {"status": status}, ""))


def lone_writer(runs):
    """It notes the Secret's word at each start, and each stop, in `runs`. It is slow to stop."""
    script = (
        "trap 'sleep 2; echo stop >>runs; exit' TERM; echo $WORD >>runs; "
        "while :; do sleep 0.1; done"
    )
    mounts = [{"name": "runs", "mountPath": "runs"}]
    container = {"image": None, "command": ["sh", "-c", script], "volumeMounts": mounts}
    volumes = [{"name": "runs", "hostPath": {"path": str(runs), "type": "FileOrCreate"}}]
    made = workload("Deployment", {"container": container | {"envFrom": WORD}, "volumes": volumes})
    return json.dumps(made).replace('"web"', '"db"')


def assert_restores(empty, backup, export, runs):
    assert empty.json("get", "ro", "shop", "--from", export)["status"]["phase"] == "Paused"
    empty.run("restore", backup)
    runs.write_text("")
    empty.up("--one-process")
    wait_for(lambda: runs.read_text().split() == ["sesame"], 60)
    assert (phase(empty), samples(empty)) == ("Paused", 1)


@pytest.fixture
def another_tidelog(nats_program, tmp_path_factory):
    tidelog = Tidelog(tmp_path_factory.mktemp("restored"))
    yield tidelog
    try:
        tidelog.finish()
    finally:
        clean_up_after(tidelog.home / "agent")


@pytest.mark.parametrize("release", RELEASES)
def test_a_running_release_is_upgraded_with_no_pod_restarted_and_no_request_lost(
    release, stopped_tidelog, another_tidelog, haproxy_program, tmp_path, tmp_path_factory
):
    tidelog, code = stopped_tidelog, tmp_path_factory.mktemp("code") / "tidelog"
    port, box_port, *shop_ports = (pick_port() for _ in range(4))
    runs, backup, export = (tmp_path / name for name in ("runs", "backup", "export"))
    install(check_out(RELEASES[release], tmp_path), code)
    tidelog.environ["PYTHONPATH"] = str(code.parent)
    tidelog.up()
    assert whole(tidelog)["services"]["registry"]["version"] == release
    tidelog.run("create", "secret", "generic", "words", "--from-literal", "WORD=sesame")
    tidelog.run("publish", "Depth", 1)
    others = f"{lone_writer(runs)}\n---\n{in_docker(box_port)}"
    tidelog.apply(others)
    serve(tidelog, port)
    pause_a_canary(tidelog, shop_ports)
    before, pids = running(tidelog), serving_pids(tidelog)
    wait_for(lambda: samples(tidelog) == 1)
    offered = json_fields(tidelog)
    tidelog.run("backup", backup)
    tidelog.run("export", export)

    with (
        Requests(f"127.0.0.1:{shop_ports[0]}") as shop,
        Requests(f"127.0.0.1:{box_port}", connect=to_script) as box,
    ):
        with under_load(tidelog, port) as load:
            install(Path(package.__file__).parent, code)
            tidelog.down("--keep-pods")
            load.requests.carry_on()
            tidelog.up()
            assert whole(tidelog)["services"]["registry"]["version"] == VERSION
            assert samples(tidelog) == 1
            assert breaks(offered, json_fields(tidelog)) == []
            # The same files make no new revision, so each template's hash is unchanged.
            tidelog.apply("\n---\n".join([web("v0", port), canary("canary", shop_ports), others]))
            assert len(tidelog.json("get", "rs")["items"]) == 5
            assert (running(tidelog), serving_pids(tidelog)) == (before, pids)
            assert phase(tidelog) == "Paused"
            shop.answers.clear()
            wait_for(lambda: shop.answers.keys() == {"stable", "canary"})
            assert runs.read_text().split() == ["sesame"]

        # The new agent restarts and replaces what the old one started, with the old Secret.
        os.kill(pids[1][0], signal.SIGKILL)
        wait_for(lambda: pids[1][0] not in [pod["pid"] for pod in pods(tidelog)], 60)
        with under_load(tidelog, port):
            tidelog.run("rollout", "promote", "rollout/shop")
            tidelog.apply(web("upgraded", port))
            for name in ("deploy/db", "deploy/box"):
                tidelog.run("rollout", "restart", name)
            wait_for(lambda: len(before.keys() & running(tidelog).keys()) == 1, 120)
            box.carry_on()
    assert (shop.failures, box.failures, set(box.answers)) == ([], [], {"sesame"})
    # The lone writer is protected from now on.
    wait_for(lambda: runs.read_text().split() == ["sesame", "stop", "sesame"])
    tidelog.down()
    assert_restores(another_tidelog, backup, export, runs)
