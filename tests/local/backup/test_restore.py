import stat
import subprocess
import sys

import pytest

from tests.format import recordings
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

MANIFEST = """
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: open-sesame}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: app
    command: [sh, -c, 'echo "$PASSWORD"; exec sleep 600']
    env:
    - {name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
"""


def total(tidelog):
    found = tidelog.json("describe", "metric", "load")
    return sum(each["values"]["Average"] for each in found["datapoints"])


@pytest.mark.long
def test_a_backup_brings_pods_secrets_and_metrics_back_in_an_empty_home(stopped_tidelog, tmp_path):
    old, new = stopped_tidelog, Tidelog(tmp_path / "new")
    running, stopped, cut = (tmp_path / name for name in ("running", "stopped", "cut"))
    old.up("--one-process")
    old.apply(MANIFEST)
    old.run("publish", "load", 7)
    wait_for(lambda: total(old) == 7)
    counts, events = old.json("backup", running), old.run("log", "-o", "json").stdout
    assert stat.S_IMODE(running.stat().st_mode) == 0o600
    assert "already has a log" in old.run("restore", running, check=False).stderr
    old.down()
    assert "already has a log" in old.run("restore", running, check=False).stderr
    later = old.json("backup", stopped)
    assert later["commits"] >= counts["commits"] > 0
    assert later["secrets"] == counts["secrets"] == 1

    cut.write_bytes(stopped.read_bytes()[:-9])
    assert "cut off" in new.run("restore", cut, check=False).stderr
    assert not new.home.exists()
    new.run("restore", stopped)
    try:
        new.up("--one-process")
        link = new.run("dashboard").stdout.splitlines()[-1].strip()
        assert link.startswith(f"{new.env['TIDELOG_API_URL']}/sign-in#")
        assert new.env["TIDELOG_TOKEN"] == old.env["TIDELOG_TOKEN"]
        assert new.run("log", "-o", "json").stdout.startswith(events)
        assert total(new) == 7
        wait_for(lambda: "open-sesame" in new.run("logs", "app").stdout)
        assert "unchanged" in new.apply(MANIFEST).stdout.splitlines()[0]
    finally:
        new.finish()


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it takes three loopback addresses")
def test_a_cluster_takes_a_backup_and_one_stopped_node_gives_it_back(nats_program, tmp_path):
    nodes = {f"127.0.0.{n}": Tidelog(tmp_path / str(n)) for n in (2, 3, 4)}
    first, file = nodes["127.0.0.2"], tmp_path / "cluster.json"
    first.run("cluster", file, *nodes, "--peer-port", pick_port(), "--join-port", pick_port())
    servers = [
        node.popen("run", "nats", "--cluster", file, "--address", at, stderr=subprocess.DEVNULL)
        for at, node in nodes.items()
    ]
    try:
        wait_for(lambda: all((node.home / "nats/nats.conf").exists() for node in nodes.values()))
        recorded = min(recordings.FOLDER.iterdir()) / recordings.BACKUP
        restored = wait_for(lambda: first.json("restore", recorded), 60)
    finally:
        for server in servers:
            server.terminate()
            server.wait()
    assert first.json("backup", tmp_path / "again")["commits"] == restored["commits"] > 0
    assert first.json("verify", check=False)["commits"] == restored["commits"]
