"""What only a process pod has to cope with."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.services.agent.bench import FOREVER, SERVE, Bench, fetch, is_alive, shell
from tests.support.waiting import eventually
from tidelog.services.agent import probes, store
from tidelog.services.agent.service import stop_all_pods
from tidelog.shared.messages.pod_access import Declined, ReadLogs
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.events.agent import ContainerExited

DAEMON = f"""{sys.executable} -ISc '
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print("daemon", os.getpid(), flush=True)
        time.sleep(600)
'"""


def pid_of(pod):
    return pod.status.containers["app"].pid


async def pid_logged(bench, pod, word):
    return int((await bench.logged(pod, word)).partition(word)[2].split()[0])


async def test_a_process_gets_its_ports_an_empty_directory_and_nothing_of_ours(bench, monkeypatch):
    monkeypatch.setenv("TIDELOG_TOKEN", "ours")
    ports = [{"containerPort": 80}, {"containerPort": 81, "name": "admin-ui"}]
    pod = await bench.run({"command": ["env"], "ports": ports}, restartPolicy="Never")
    env = dict(line.split("=", 1) for line in (await bench.logged(pod, "POD_DIR")).splitlines())
    expected = {"PATH", "HOME", "LANG", "HOST", "PORT", "PORT_ADMIN_UI", "POD_DIR", "TIDELOG_RUN"}
    assert set(env) == expected
    assert env["PORT"] != env["PORT_ADMIN_UI"]
    assert list(os.scandir(env["POD_DIR"])) == []


async def test_a_process_with_no_declared_port_still_has_an_address(bench):
    pod = await bench.ready(await bench.run(shell(f"echo $HOST:$PORT; {FOREVER}")))
    await bench.logged(pod, pod.status.address)


async def test_a_port_that_is_never_opened_does_not_keep_a_pod_unready(bench, monkeypatch):
    monkeypatch.setattr(probes, "LISTEN_WAIT_SECONDS", 0.1)
    pod = await bench.run(shell(FOREVER, ports=[{"containerPort": 80}]))
    assert (await bench.ready(pod)).ready


async def test_a_killed_process_comes_back_on_its_port_even_under_a_new_agent(bench):
    pod = await bench.ready(await bench.run(shell(SERVE, ports=[{"containerPort": 80}])))
    await bench.stop_agent()
    await bench.start_agent()
    os.kill(pid_of(pod), signal.SIGKILL)
    again = await bench.ready(pod, restarts=1)
    assert again.status.containers["app"].last_exit.signal == signal.SIGKILL
    assert "Directory listing" in await fetch(pod.status.address)


@pytest.mark.parametrize("ending", ["stop", "crash", "killed wrapper"])
async def test_the_whole_tree_ends_with_the_pod_daemons_too(bench, ending):
    script = f"{DAEMON}; sleep 600 & echo child $!; {FOREVER}"
    pod = await bench.ready(await bench.run(shell(script), restartPolicy="Never"))
    tree = [pid_of(pod), *[await pid_logged(bench, pod, word) for word in ("daemon", "child")]]
    tree.append(int(await bench.output(pod, "sleep 600 & echo $!")))
    if ending == "stop":
        await bench.delete(pod)
    else:
        os.kill(tree[0] if ending == "crash" else psutil.Process(tree[0]).ppid(), signal.SIGKILL)
    [exited] = await eventually(lambda: bench.events(pod, ContainerExited))
    assert (exited.exit.reason == "Lost") == (ending == "killed wrapper")
    await eventually(lambda: not any(map(is_alive, tree)))


async def test_what_a_shell_started_gets_its_grace_period_too(bench):
    inner = "trap 'sleep 0.2; echo done; exit' TERM; echo up; while :; do sleep 1 & wait; done"
    pod = await bench.run({"command": ["sh", "-c", 'sh -c "$0"; :', inner]})
    await bench.logged(await bench.ready(pod), "up")
    await bench.delete(pod, grace=60)
    await bench.gone(pod)
    assert "done" in await bench.logs(pod)


async def test_at_down_pre_stop_still_has_the_pods_environment(bench, tmp_path):
    hook = {"exec": {"command": ["sh", "-c", f"echo $KEY > {tmp_path}/seen"]}}
    container = shell(FOREVER, envFrom=[{"secretRef": {"name": "k"}}], lifecycle={"preStop": hook})
    await bench.secret("k", {"KEY": b"sesame"})
    await bench.ready(await bench.run(container, terminationGracePeriodSeconds=30))
    await bench.stop_agent()
    await stop_all_pods(bench.config)
    assert (tmp_path / "seen").read_text() == "sesame\n"


async def test_after_a_reboot_a_pod_restarts_and_whoever_has_its_pid_is_left_alone(bench):
    pod = await bench.ready(await bench.run({"command": ["sleep", "600"]}))
    await bench.stop_agent()
    for pid in (psutil.Process(pid_of(pod)).ppid(), pid_of(pod)):
        os.kill(pid, signal.SIGKILL)
    with subprocess.Popen(["sleep", "600"]) as stranger:
        try:
            [note] = bench.config.directory.rglob("started")
            note.write_text(f"1000.0 {stranger.pid} {stranger.pid}")
            await bench.start_agent()
            pod = await bench.ready(pod, restarts=1)
            assert pod.status.containers["app"].last_exit.reason == "Lost"
            assert stranger.poll() is None
        finally:
            stranger.kill()


async def test_a_damaged_record_does_not_start_a_pod_twice(bench):
    pod = await bench.ready(await bench.run(shell(f"echo run; {FOREVER}")))
    await bench.stop_agent()
    [record] = bench.config.directory.rglob("record.json")
    record.write_text("")
    await bench.start_agent()
    assert await bench.output(pod, "echo $PORT") == pod.status.address.rpartition(":")[2]
    await bench.delete(pod)
    await bench.gone(pod)
    assert await bench.logs(pod) == "run\n"
    assert not is_alive(pid_of(pod))


async def test_a_pod_that_its_host_cannot_store_says_so_and_starts_once_it_can(bench):
    pods = bench.config.directory / "pods"
    shutil.rmtree(pods)
    pod = await bench.run(shell(FOREVER))
    assert (await bench.waiting(pod, "HostError")).waiting.message == "No such file or directory"
    pods.mkdir()
    await bench.ready(pod)


async def test_a_pod_that_dies_on_a_full_disk_is_unready_and_restarts_once_there_is_room(
    bench, monkeypatch
):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    pod = await bench.ready(await bench.run(shell(FOREVER)))
    with monkeypatch.context() as disk:
        disk.setattr(store, "write_atomically", no_room)
        os.kill(pid_of(pod), signal.SIGKILL)
        await eventually(lambda: not bench.world.resources[pod.uid].ready)
    await bench.ready(pod, restarts=1)


async def test_logs_are_dropped_a_while_after_their_pod(bench, monkeypatch):
    monkeypatch.setattr(store, "KEEP_LOGS_SECONDS", 0)
    pod = await bench.ready(await bench.run(shell(FOREVER)))
    await bench.delete(pod)
    await eventually(lambda: not any((bench.config.directory / "pods").iterdir()))
    assert isinstance(await bench.ask(ReadLogs(pod.uid, "app")), Declined)


async def test_a_host_with_no_docker_runs_processes(bench, monkeypatch, tmp_path):
    await bench.stop_agent()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    await bench.start_agent()
    await bench.ready(await bench.run(shell(FOREVER)))
    assert bench.world.all(Host)[0].spec.drivers == ("process",)


async def test_a_pod_is_restarted_with_its_secret_while_nats_is_away(nats, nats_server, tmp_path):
    bench, runs = Bench(nats, tmp_path / "agent"), tmp_path / "runs"
    try:
        await bench.start_agent()
        await bench.secret("keys", {"KEY": b"sesame"})
        container = shell(
            f"echo $KEY >> {runs}; {FOREVER}", envFrom=[{"secretRef": {"name": "keys"}}]
        )
        pod = await bench.ready(await bench.run(container))
        await eventually(lambda: runs.exists() and runs.read_text())
        nats_server.kill()
        os.kill(pid_of(pod), signal.SIGKILL)
        await eventually(lambda: runs.read_text() == "sesame\nsesame\n")
        nats_server.start()
        await bench.ready(pod, restarts=1)
    finally:
        await bench.close()
