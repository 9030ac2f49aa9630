"""A real Redis on loopback."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
from redis import Redis

from tests.support.waiting import wait_for
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.shared.ports import listens


def redis_program():
    return shutil.which("redis-server") or pytest.skip("redis-server is not installed")


@contextmanager
def redis_server(directory, password=None):
    """A client, and the server's address."""
    port = pick_port()
    command = [redis_program(), "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    command += ["--requirepass", password] if password else []
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: listens(LOOPBACK, port))
            with Redis(LOOPBACK, port, password=password) as client:
                yield client, f"{LOOPBACK}:{port}"
        finally:
            process.kill()
