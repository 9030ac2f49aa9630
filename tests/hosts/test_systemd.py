import shutil
import subprocess
import sys

import pytest

from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.local.home.folder import Home
from tidelog.local.supervision.systemd import unit

SLEEPER = """
apiVersion: v1
kind: Pod
metadata: {name: sleeper}
spec: {containers: [{name: app, command: [sleep, "600"]}]}
"""


def test_paths_stay_text_and_no_credential_is_passed_on(tmp_path):
    home = Home.prepare(tmp_path / 'my "100%" $HOME\n')
    lines = unit(home, "ann", {"PATH": "/a b:/%h", "TIDELOG_TOKEN": "secret"}).splitlines()
    assert f'Environment="TIDELOG_HOME={home.path.parent}/my \\x22100%%\\x22 $HOME\\x0a"' in lines
    assert 'Environment="PATH=/a b:/%%h"' in lines
    assert not any("secret" in line for line in lines)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("user", ["root", None])
def test_systemd_finds_no_fault_in_the_unit(tmp_path, monkeypatch, user):
    home = Home.prepare(tmp_path / "a 100% $home")
    python = home.path / "python"
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    file = tmp_path / "tidelog.service"
    file.write_text(unit(home, user))
    done = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert b"tidelog.service" not in done.stderr


@pytest.mark.long
def test_what_the_unit_runs_leaves_the_pods_when_it_is_stopped(stopped_tidelog):
    tidelog = stopped_tidelog
    with tidelog.popen("up", "--one-process", "--keep-pods") as up:
        try:
            wait_for(lambda: tidelog.apply(SLEEPER))
            pid = wait_for(lambda: tidelog.json("get", "pod", "sleeper")["status"].get("pid"))
            assert " up --keep-pods\n" in tidelog.run("systemd", "--user").stdout
        finally:
            up.terminate()
    assert up.returncode == 0
    assert is_alive(pid)
