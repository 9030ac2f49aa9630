"""A registry of images on loopback: Debian's docker-registry."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.waiting import wait_for
from tidelog.local.home.ports import LOOPBACK
from tidelog.shared.ports import listens


@contextmanager
def image_registry(folder, port):
    if not (program := shutil.which("docker-registry")):
        pytest.skip("needs Debian's docker-registry")
    config, storage = folder / "registry.json", {"rootdirectory": str(folder / "blobs")}
    http = {"addr": f"{LOOPBACK}:{port}"}
    config.write_text(
        json.dumps({"version": "0.1", "storage": {"filesystem": storage}, "http": http})
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve", config], **quiet) as process:
        try:
            wait_for(lambda: listens(LOOPBACK, port))
            yield
        finally:
            process.kill()
