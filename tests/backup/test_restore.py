import stat

import pytest

from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for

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
        assert new.env["TIDELOG_TOKEN"] == old.env["TIDELOG_TOKEN"]
        assert new.run("log", "-o", "json").stdout.startswith(events)
        assert total(new) == 7
        wait_for(lambda: "open-sesame" in new.run("logs", "app").stdout)
        assert "unchanged" in new.apply(MANIFEST).stdout.splitlines()[0]
    finally:
        new.finish()
