"""What the benchmarks of Services share: wrk, and the manifests of a small application."""

import json
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port


@dataclass(frozen=True)
class Outcome:
    requests: int
    failed: int
    per_second: float


def wrk_command(url, connections, seconds, *flags):
    if not shutil.which("wrk"):
        raise SystemExit("This needs wrk: apt-get install wrk, or brew install wrk.")
    return ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", *flags, url]


def outcome(report):
    """A failure is a status of 400 or more, a broken or refused connection, or a time-out."""
    errors = "".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
    return Outcome(
        requests=int(re.search(r"(\d+) requests in", report)[1]),
        failed=sum(map(int, re.findall(r"\d+", errors))),
        per_second=float(re.search(r"Requests/sec: +([\d.]+)", report)[1]),
    )


# POSTs, since a retry would hide a GET that a pod dropped. The file shows how far it has got.
_SCRIPT = """
wrk.method = "POST"
local answered = 0
function response()
  answered = answered + 1
  if answered % {every} == 0 then
    local progress = io.open({progress}, "a")
    progress:write(".")
    progress:close()
  end
end
"""


class Load:
    def __init__(self, progress, every):
        self._progress, self._every = progress, every
        self.outcome = None

    @property
    def answered(self):
        return self._progress.stat().st_size * self._every


@contextmanager
def steady_load(url, connections, *flags, counted_in, at_most_seconds):
    """Keep-alive POSTs for as long as the block lasts. The outcome is there afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        script, progress = Path(scratch, "load.lua"), Path(scratch, "progress")
        progress.touch()
        script.write_text(_SCRIPT.format(every=counted_in, progress=json.dumps(str(progress))))
        command = wrk_command(url, connections, at_most_seconds, f"--script={script}", *flags)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            load = Load(progress, counted_in)
            try:
                yield load
                assert wrk.poll() is None, "the load ended before the work did"
            finally:
                wrk.send_signal(signal.SIGINT)
            load.outcome = outcome(wrk.communicate()[0])


def manifest(kind, name, spec):
    versions = {"Service": "v1", "Deployment": "apps/v1", "Rollout": "argoproj.io/v1alpha1"}
    return json.dumps(
        {"apiVersion": versions[kind], "kind": kind, "metadata": {"name": name}, "spec": spec}
    )


def workload(kind, app, command, replicas, version="v1", **spec):
    container = {
        "name": "app",
        "command": command,
        "ports": [{"name": "http", "containerPort": 8000}],
        "readinessProbe": {"httpGet": {"port": "http"}, "periodSeconds": 1},
    }
    template = {
        "metadata": {"labels": {"app": app, "version": version}},
        "spec": {"containers": [container]},
    }
    selector = {"matchLabels": {"app": app}}
    return manifest(
        kind, app, {"replicas": replicas, "selector": selector, "template": template, **spec}
    )


def service(name, app):
    ports = [{"name": "http", "port": pick_port(), "targetPort": "http"}]
    return manifest("Service", name, {"selector": {"app": app}, "ports": ports})


def serving(tidelog, name, pods):
    """A Service's status, once it has that many pods."""

    def status():
        found = tidelog.json("get", "svc", name)["status"]
        return found.get("address") and len(found.get("endpoints", ())) == pods and found

    return wait_for(status, 120)
