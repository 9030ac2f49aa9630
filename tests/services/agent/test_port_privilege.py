"""The systemd unit's right to bind low ports does not reach pods."""

import marshal
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.waiting import wait_for
from tidelog.services.agent.process import wrapper

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("setpriv"), reason="granting it takes root and setpriv"
)

GRANT = ["setpriv", "--inh-caps=+net_bind_service", "--ambient-caps=+net_bind_service"]
SHOW = ["grep", "-e", "CapInh", "-e", "CapAmb", "/proc/self/status"]
NONE = f"CapInh:\t{0:016x}\nCapAmb:\t{0:016x}\n"
EXEC = f"""
import asyncio, os, pathlib
from tidelog.services.agent.process.session import open_session

async def main():
    command = ["sh", "-c", "{" ".join(SHOW)} >shown"]
    async with open_session(command, dict(os.environ), pathlib.Path(), None) as session:
        await session.exit_code()

asyncio.run(main())
"""


def test_a_process_pod_does_not_inherit_it(tmp_path):
    assert subprocess.check_output([*GRANT, *SHOW], text=True) != NONE
    launch = marshal.dumps((SHOW, dict(os.environ), str(tmp_path)))
    subprocess.run(
        [*GRANT, sys.executable, wrapper.__file__, tmp_path, "1"], input=launch, check=True
    )
    wait_for((tmp_path / "exit").exists)
    assert (tmp_path / "log.0").read_text() == NONE


def test_nor_does_an_exec_or_a_probe(tmp_path):
    subprocess.run([*GRANT, sys.executable, "-c", EXEC], cwd=tmp_path, check=True)
    assert (tmp_path / "shown").read_text() == NONE
