"""Every file that the agent or a wrapper writes, as a power cut can leave it."""

import os
import signal
import sys

import psutil
import pytest

from tests.services.agent.bench import FOREVER, is_alive, shell
from tests.services.agent.test_contract import DATA, Kit, identity
from tests.support.docker import docker, made_by, require_image
from tests.support.waiting import eventually
from tidelog.services.agent.service import stop_all_pods

pytestmark = pytest.mark.long

DAMAGE = {
    "empty": lambda _: b"",
    "cut": lambda data: data[:-2],
    "zeroed": lambda data: bytes(len(data)),
}
PROCESS_FILES = ("record.json", "identity", "started", "log.0", "times.0", "colour")
DOCKER_FILES = ("record.json", "identity", "collected", "log.0", "times.0")
VOLUMES = [*DATA, {"name": "settings", "configMap": {"name": "settings"}}]
every_damage = pytest.mark.parametrize("how", DAMAGE)


def damage(bench, name, how):
    paths = [path for path in bench.config.directory.rglob(name) if "work" not in path.parts]
    assert paths
    for path in paths:
        path.write_bytes(DAMAGE[how](path.read_bytes()))


async def running_pod(bench, image=None):
    await bench.config_map("settings", {"colour": "blue"})
    container = Kit(image).shell(f"echo up; {FOREVER}", mounts=("data", "settings"))
    pod = await bench.ready(await bench.run(container, volumes=VOLUMES))
    await bench.output(pod, "touch data/kept")
    await bench.logged(pod, "up")
    await bench.stop_agent()
    files = (path for path in bench.config.directory.rglob("*") if path.is_file())
    written = {path.name for path in files if path.stat().st_size}
    assert written == set(DOCKER_FILES if image else PROCESS_FILES), "add it to the table"
    return pod


async def runs_again(bench, pod):
    await bench.start_agent()
    await bench.until(pod, lambda p: p.ready and identity(p) != identity(pod))
    assert await bench.output(pod, "ls data; cat settings/colour") == "kept\nblue"


@every_damage
@pytest.mark.parametrize("name", PROCESS_FILES)
async def test_a_process_that_died_runs_again(bench, name, how):
    pod = await running_pod(bench)
    pid = identity(pod)
    psutil.Process(pid).parent().kill()
    os.killpg(pid, signal.SIGKILL)
    await eventually(lambda: not is_alive(pid))
    damage(bench, name, how)
    await runs_again(bench, pod)


@pytest.mark.docker
@every_damage
@pytest.mark.parametrize("name", DOCKER_FILES)
async def test_a_container_that_died_runs_again(bench, name, how):
    pod = await running_pod(bench, require_image())
    docker("kill", *made_by(bench.config.directory))
    damage(bench, name, how)
    await runs_again(bench, pod)
    assert len(made_by(bench.config.directory)) == 2
    if name != "log.0":
        assert await bench.logs(pod, previous=True) == "up\n"


@every_damage
@pytest.mark.parametrize("name", ["record.json", "identity", "started"])
async def test_a_process_that_lives_is_adopted_and_can_be_stopped(bench, name, how):
    pod = await running_pod(bench)
    for _ in range(2):  # Attempts now outnumber restarts.
        await stop_all_pods(bench.config)
        await bench.start_agent()
        pod = await bench.until(pod, lambda p, old=pod: p.ready and identity(p) != identity(old))
        await bench.stop_agent()
    damage(bench, name, how)
    await bench.start_agent()
    await bench.output(pod, "true")
    assert bench.find("Pod", "pod").status == pod.status
    await bench.delete(pod)
    await bench.gone(pod)
    assert not is_alive(identity(pod))


@every_damage
async def test_a_lost_exit_status_is_named_and_never_taken_for_success(bench, how):
    pod = await bench.ready(await bench.run(shell("exec sleep 600"), restartPolicy="Never"))
    await bench.stop_agent()
    os.kill(identity(pod), signal.SIGKILL)
    await eventually(lambda: list(bench.config.directory.rglob("exit")))
    damage(bench, "exit", how)
    await bench.start_agent()
    pod = await bench.until(pod, lambda p: p.status.phase == "Failed")
    assert pod.status.containers["app"].last_exit.message.endswith("app.0/exit is damaged")


@every_damage
@pytest.mark.parametrize("name", ["starting", "failed"])
async def test_a_command_that_could_not_start_still_fails(bench, name, how):
    pod = await bench.run({"command": [f"{sys.executable}-absent"]}, restartPolicy="Never")
    await bench.until(pod, lambda p: p.finished)
    await bench.stop_agent()
    damage(bench, name, how)
    await bench.start_agent()
    assert bench.find("Pod", "pod").status.phase == "Failed"
    await bench.delete(pod)
    await bench.gone(pod)
