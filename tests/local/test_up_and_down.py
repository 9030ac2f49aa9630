import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import click
import psutil
import pytest

from tests.support.tidelog import Tidelog, is_alive
from tests.support.waiting import wait_for
from tidelog.local.home.folder import Home
from tidelog.local.home.logs import MAX_LOG_BYTES
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import lookup
from tidelog.local.supervision.control import stop
from tidelog.local.supervision.supervisor import restart_delay
from tidelog.shared.config import SERVICES

pytestmark = pytest.mark.long


def test_up_starts_a_process_for_each_service_and_down_ends_them_all(stopped_tidelog, start_pods):
    tidelog = stopped_tidelog
    assert "apply -f" in tidelog.up().stdout
    pids, pods = tidelog.pids(), start_pods(tidelog)
    assert pids.keys() == {"nats", "supervisor", *SERVICES}
    assert len(set(pids.values())) == len(pids)

    assert "already up" in tidelog.up().stdout
    assert tidelog.pids() == pids

    tidelog.down()
    wait_for(lambda: not any(map(is_alive, (*pids.values(), *pods))))
    lines = map(json.loads, (tidelog.home / "tidelog.log").read_text().splitlines())
    assert {line["service"] for line in lines if line["event"] == "stopped"} == set(SERVICES)


def test_the_next_up_brings_the_pods_back_at_the_same_addresses(tidelog, start_pods):
    env, before = tidelog.env, start_pods(tidelog)
    tidelog.down()
    tidelog.up()
    assert start_pods(tidelog).isdisjoint(before)
    assert tidelog.env == env


def test_kept_pods_are_found_again_and_a_later_down_ends_them(tidelog, start_pods):
    pods = start_pods(tidelog)
    tidelog.down("--keep-pods")
    tidelog.up("--one-process")
    assert len({tidelog.pids()[name] for name in SERVICES}) == 1
    assert start_pods(tidelog) == pods

    tidelog.down("--keep-pods")
    assert all(map(is_alive, pods))
    tidelog.down()
    assert not any(map(is_alive, pods))


def test_whatever_is_killed_comes_back_and_no_pod_notices(tidelog, start_pods):
    pods = start_pods(tidelog)
    for victims in (["nats"], SERVICES):
        before = tidelog.pids()
        for victim in victims:
            os.kill(before[victim], signal.SIGKILL)
        after = wait_for(tidelog.pids)
        assert {name for name in after if after[name] != before[name]} == set(victims)
    assert start_pods(tidelog) == pods
    assert tidelog.json("status")["services"]["agent"]["restarts"] == 1


def test_a_restart_is_immediate_at_first_and_then_backs_off():
    delays = [restart_delay(exits) for exits in (1, 2, 3, 4, 10, 10_000)]
    assert delays == [0, 0.1, 0.2, 0.4, 5, 5]


def test_up_and_down_take_over_from_a_killed_supervisor(tidelog, start_pods):
    def kill_supervisor():
        pids = tidelog.pids()
        os.kill(pids["supervisor"], signal.SIGKILL)
        wait_for(lambda: not is_alive(pids["supervisor"]))
        return pids.values()

    pods = start_pods(tidelog)
    orphans = kill_supervisor()
    assert "the supervisor has died" in tidelog.run("status").stderr
    tidelog.up()
    assert not any(map(is_alive, orphans))
    assert start_pods(tidelog) == pods

    orphans = kill_supervisor()
    tidelog.down()
    wait_for(lambda: not any(map(is_alive, (*orphans, *pods))))


def test_ctrl_c_of_an_attached_up_is_a_down(stopped_tidelog, start_pods):
    tidelog = stopped_tidelog
    with tidelog.popen("up", stdout=subprocess.PIPE) as up:
        try:
            assert "is ready" in up.stdout.readline()
            running = [*tidelog.pids().values(), *start_pods(tidelog)]
        finally:
            up.send_signal(signal.SIGINT)
        assert up.wait() == 0
    assert not any(map(is_alive, running))


def test_down_fails_and_names_a_pod_that_it_could_not_stop(tmp_path, monkeypatch):
    async def stop_all_pods(config):
        return ["web-1"]

    monkeypatch.setattr("tidelog.services.agent.service.stop_all_pods", stop_all_pods)
    with pytest.raises(click.ClickException, match="may still be running: web-1"):
        stop(Home.prepare(tmp_path, nats_port=pick_port(), api_port=pick_port()))


def test_two_ups_at_once_start_one_tidelog(stopped_tidelog):
    ups = [stopped_tidelog.popen("up", "--detach", stdout=subprocess.PIPE) for _ in range(2)]
    said = [up.communicate()[0] for up in ups]
    assert sorted("already up" in text for text in said) == [False, True]
    assert [up.returncode for up in ups] == [0, 0]


def test_a_kept_port_that_is_taken_is_named_with_the_way_out(stopped_tidelog):
    port = int(stopped_tidelog.environ["TIDELOG_API_PORT"])
    with socket.create_server(("127.0.0.1", port)):
        refusal = stopped_tidelog.run("up", "--detach", check=False)
    assert refusal.returncode == 1
    assert f"Port {port}" in refusal.stderr
    assert "TIDELOG_API_PORT" in refusal.stderr


def test_up_says_so_when_a_service_keeps_dying(stopped_tidelog):
    (stopped_tidelog.home / "nats").mkdir()
    (stopped_tidelog.home / "nats/jetstream").write_text("not a folder")
    failure = stopped_tidelog.run("up", "--detach", check=False)
    assert failure.returncode == 1
    assert "nats.log" in failure.stderr


def test_secrets_are_in_no_command_line_and_in_no_file_that_others_can_read(nats_program, tmp_path):
    tidelog = Tidelog(tmp_path / 'a "home" with $trange näme')
    try:
        tidelog.up()
        profile = json.loads((tidelog.home / "home.json").read_text())
        secrets = [profile[key] for key in ("token", "metrics_token", "nats_password")]
        for pid in tidelog.pids().values():
            process = psutil.Process(pid)
            assert not any(secret in str(process.cmdline()) for secret in secrets)
            listening = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
            assert {c.laddr.ip for c in listening} <= {"127.0.0.1"}
    finally:
        tidelog.down()
    files = [file for file in tidelog.home.rglob("*") if file.is_file()]
    telling = [f for f in files if any(secret.encode() in f.read_bytes() for secret in secrets)]
    assert {f.name: f.stat().st_mode & 0o777 for f in telling} == {
        "home.json": 0o600,
        "nats.conf": 0o600,
    }


def test_the_log_file_is_bounded(tidelog):
    log = tidelog.home / "tidelog.log"
    with log.open("a") as file:
        file.write("." * MAX_LOG_BYTES)
    wait_for(lambda: log.stat().st_size < MAX_LOG_BYTES)
    assert (tidelog.home / "tidelog.log.1").stat().st_size > MAX_LOG_BYTES


def test_services_also_start_where_forking_is_not_safe(stopped_tidelog, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import tidelog.local.supervision.supervisor as supervisor\nsupervisor.FORKS = False\n"
    )
    stopped_tidelog.environ["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    stopped_tidelog.up("--one-process")
    assert "--multiprocessing-fork" in psutil.Process(stopped_tidelog.pids()["agent"]).cmdline()


def test_up_warns_while_services_have_no_haproxy(stopped_tidelog, nats_program, tmp_path):
    searched = lookup._EXTRA_DIRECTORIES  # noqa: SLF001
    if any(Path(folder, "haproxy").expanduser().exists() for folder in searched):
        pytest.skip("this machine's HAProxy cannot be hidden")
    tidelog, programs = stopped_tidelog, tmp_path / "bin"
    programs.mkdir()
    (programs / "nats-server").symlink_to(nats_program)
    tidelog.environ |= {"PATH": str(programs), "TIDELOG_CACHE": str(tmp_path / "cache")}
    assert "haproxy" not in tidelog.up("--one-process").stderr
    tidelog.apply("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [port: 80]}}")
    wait_for(lambda: tidelog.run("status", check=False).returncode == 1)
    tidelog.down()
    assert "Services are not served: haproxy is not installed" in tidelog.up("--one-process").stderr
