"""From `kill -9` of a pod's process to its successor answering HTTP.

The baseline is the same program started by hand. Each pod is killed once, since a second crash
rightly meets a back-off.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from benchmarks.common import Figure, running_tidelog, seconds_until
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

KILLS = 10
APP = """
import http.server, os, pathlib, socketserver, sys
socketserver.TCPServer.allow_reuse_address = True
address = ("127.0.0.1", int(os.environ["PORT"]))
server = socketserver.TCPServer(address, http.server.SimpleHTTPRequestHandler)
pathlib.Path(sys.argv[1], f"{os.getpid()}-{address[1]}").touch()
server.serve_forever()
"""


def manifests(command):
    template = {
        "metadata": {"labels": {"app": "bench"}},
        "spec": {"containers": [{"name": "app", "command": command}]},
    }
    selector = {"matchLabels": {"app": "bench"}}
    sizes = {"minSize": KILLS, "maxSize": KILLS}
    specs = {
        "ReplicaSet": {"replicas": KILLS, "selector": selector, "template": template},
        "LaunchConfiguration": {"template": template},
        "AutoScalingGroup": {"launchConfigurationName": "bench", **sizes},
    }
    return "\n---\n".join(
        json.dumps(
            {
                "apiVersion": "apps/v1" if kind == "ReplicaSet" else "tidelog/v1",
                "kind": kind,
                "metadata": {"name": "bench"},
                "spec": spec,
            }
        )
        for kind, spec in specs.items()
    )


def seconds_to_a_new_server(announcements, action):
    before = set(announcements.iterdir())

    def answers():
        for new in set(announcements.iterdir()) - before:
            with urlopen(f"http://127.0.0.1:{new.name.split('-')[1]}") as response:
                return response.status == 200
        return False

    return seconds_until(lambda: action() or True) + seconds_until(answers)


def measure():
    with tempfile.TemporaryDirectory() as directory, running_tidelog() as tidelog:
        announcements, command = Path(directory), [sys.executable, "-c", APP, directory]
        by_hand, started = [], []

        def start():
            env = {"PORT": str(pick_port())}
            started.append(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))

        for _ in range(KILLS):
            by_hand.append(seconds_to_a_new_server(announcements, start))
            started[-1].kill()
            started[-1].wait()
        yield Figure("started by hand, median", median(by_hand), "s")

        tidelog.apply(manifests(command))
        wait_for(lambda: len(list(announcements.iterdir())) == 3 * KILLS)
        wait_for(lambda: all(pod["status"]["ready"] for pod in tidelog.json("get", "po")["items"]))
        pods = tidelog.json("get", "pods")["items"]
        for kind, how in (("ReplicaSet", "restarted"), ("AutoScalingGroup", "replaced")):
            owned = [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["kind"] == kind]
            kills = (partial(os.kill, pod["status"]["pid"], signal.SIGKILL) for pod in owned)
            times = [seconds_to_a_new_server(announcements, kill) for kill in kills]
            yield Figure(f"{kind}: {how}, slowest of {KILLS}", max(times), "s", at_most=1)
            yield Figure(f"{kind}: median, to that by hand", median(times) / median(by_hand), "x")
