"""A real Prometheus on loopback: the machine's own, or else Debian's."""

import json
import platform
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest

from tests.support.waiting import wait_for
from tidelog.local.home.locks import exclusively
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import apt
from tidelog.local.programs.lookup import cache_path


def find_prometheus():
    if own := shutil.which("prometheus"):
        return own
    unpacked = cache_path() / f"prometheus-{platform.machine()}"
    program = unpacked / "usr/bin/prometheus"
    try:
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        with exclusively(unpacked.parent):
            if not program.exists():
                apt.unpack("prometheus", *apt.find_mirrors(), unpacked)
        subprocess.run([program, "--version"], check=True, capture_output=True)
    except (apt.FetchFailed, OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"Prometheus is not installed, and Debian's cannot be had here: {error}")
    return program


@contextmanager
def prometheus(directory):
    """Its URL, once it has scraped itself. It does so as two jobs, `a` and `b`."""
    address = f"127.0.0.1:{pick_port()}"
    jobs = [{"job_name": job, "static_configs": [{"targets": [address]}]} for job in "ab"]
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs}
    (directory / "prometheus.yml").write_text(json.dumps(config))
    command = [
        find_prometheus(),
        f"--web.listen-address={address}",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--scrape.discovery-reload-interval=100ms",
    ]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: _jobs_up(address) == 2)
            yield f"http://{address}"
        finally:
            process.kill()


def _jobs_up(address):
    with suppress(OSError, ValueError), closing(HTTPConnection(address)) as connection:
        connection.request("GET", "/api/v1/query?query=up%3D%3D1")
        return len(json.load(connection.getresponse())["data"]["result"])
    return 0
