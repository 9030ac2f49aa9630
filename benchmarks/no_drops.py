"""Requests that fail under steady load, through every kind of change.

The app exits at once on TERM. wrk sends it POSTs on kept-alive connections, eight of which take
2 s each time. Each change has a load of its own, which lasts until the old pods are gone, the
Service answers with the right version, and enough requests have been answered.
"""

import os
import signal
import sys
from contextlib import ExitStack
from urllib.request import urlopen

from benchmarks.common import Figure, running_tidelog
from benchmarks.traffic import service, serving, steady_load, workload
from tests.support.waiting import wait_for

REQUESTS = 1_000_000
PODS = 4
PATIENCE = 240

APP = """
import asyncio, os, sys
ANSWER = b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n" + sys.argv[1].encode()

class App(asyncio.Protocol):
    def connection_made(self, transport):
        self.write, self.head = transport.write, b""

    def data_received(self, data):
        self.head += data
        if self.head.endswith(b"\\r\\n\\r\\n"):
            if self.head.startswith(b"POST /slow"):
                loop.call_later(2, self.write, ANSWER)
            else:
                self.write(ANSWER)
            self.head = b""

loop = asyncio.new_event_loop()
loop.run_until_complete(loop.create_server(App, os.environ["HOST"], int(os.environ["PORT"])))
loop.run_forever()
"""
STRATEGIES = {
    "rolling": {"type": "RollingUpdate"},
    "canary": {
        "canary": {
            "stableService": "canary",
            "canaryService": "canary-only",
            "trafficRouting": {"nginx": {"stableIngress": "canary"}},
            "scaleDownDelaySeconds": 1,
            "abortScaleDownDelaySeconds": 1,
            "steps": [
                {"setWeight": 25},
                {"pause": {}},
                {"setWeight": 60},
                {"pause": {"duration": 1}},
            ],
        }
    },
    "bluegreen": {"blueGreen": {"activeService": "bluegreen", "scaleDownDelaySeconds": 1}},
}


class App:
    def __init__(self, tidelog, name):
        self.tidelog, self.name = tidelog, name
        self.kind = "Deployment" if name == "rolling" else "Rollout"
        tidelog.apply(service(name, name))
        self.release("v1")
        self.url = f"http://{serving(tidelog, name, PODS)['address']}"
        self.load_url, self.load_flags = self.url, []
        self.settles_on("v1")

    def release(self, version):
        command = [sys.executable, "-c", APP, version]
        strategy = STRATEGIES[self.name]
        self.tidelog.apply(
            workload(self.kind, self.name, command, PODS, version, strategy=strategy)
        )

    def rollout(self, verb):
        self.tidelog.run("rollout", verb, f"{self.kind}/{self.name}")

    def version(self):
        with urlopen(self.url, timeout=10) as response:
            return response.read().decode()

    def serves(self, version):
        wait_for(lambda: any(self.version() == version for _ in range(20)), PATIENCE)

    def pauses_on(self, version):
        self.serves(version)
        wait_for(lambda: self.tidelog.json("get", "ro", self.name)["status"]["phase"] == "Paused")

    def settles_on(self, version, count=PODS):
        def versions():
            pods = self.tidelog.json("get", "pods", "-l", f"app={self.name}")["items"]
            return [pod["status"]["ready"] and pod["metadata"]["labels"]["version"] for pod in pods]

        wait_for(lambda: versions() == [version] * count, PATIENCE)
        assert self.version() == version

    def kill(self, *services):
        pids = wait_for(self.tidelog.pids)
        for name in services:
            os.kill(pids[name], signal.SIGKILL)


def rolling_update(app):
    app.release("v2")
    app.settles_on("v2")


def undo(app):
    app.rollout("undo")
    app.settles_on("v1")


def scale_in(app):
    app.tidelog.run("scale", "deployment", app.name, "--replicas", 1)
    app.settles_on("v1", 1)


def canary(app):
    app.release("v2")
    app.pauses_on("v2")
    app.rollout("promote")
    app.settles_on("v2")


def abort(app):
    app.release("v3")
    app.pauses_on("v3")
    app.rollout("abort")
    app.settles_on("v2")


def third_version(app):
    app.release("v4")
    app.pauses_on("v4")
    app.release("v5")
    app.pauses_on("v5")
    app.rollout("promote")
    app.settles_on("v5")


def killed_midway(app):
    app.release("v6")
    app.pauses_on("v6")
    app.rollout("promote")
    for _ in range(3):
        app.kill("rollout-controller", "router")
    app.settles_on("v6")


def reloads(app):
    for number in range(3):
        app.tidelog.apply(service(f"extra-{number}", app.name))
        app.kill("router")
        serving(app.tidelog, f"extra-{number}", PODS)
    app.release("v3")
    app.settles_on("v3")


CHANGES = [
    ("A rolling update", "rolling", rolling_update),
    ("An undo", "rolling", undo),
    ("A scale-in", "rolling", scale_in),
    ("A canary", "canary", canary),
    ("An abort", "canary", abort),
    ("A third version, mid-canary", "canary", third_version),
    ("kill -9 of rollout controller and router", "canary", killed_midway),
    ("A blue/green switch", "bluegreen", rolling_update),
    ("Reloads of HAProxy, each with a kill -9", "bluegreen", reloads),
]


def under_load(app, change, requests):
    with ExitStack() as loads:
        fast, slow = (
            loads.enter_context(
                steady_load(
                    app.load_url + path,
                    connections,
                    *app.load_flags,
                    counted_in=step,
                    at_most_seconds=900,
                )
            )
            for path, connections, step in (("/", 32, 1000), ("/slow", 8, 1))
        )
        wait_for(lambda: fast.answered)
        change(app)
        # Whichever slow requests the change could have cut short must have ended too.
        enough_slow = slow.answered + 8
        wait_for(lambda: fast.answered > requests and slow.answered >= enough_slow, PATIENCE)
    return fast.outcome, slow.outcome


def start_apps(tidelog):
    tidelog.apply(service("canary-only", "canary"))
    return {name: App(tidelog, name) for name in STRATEGIES}


def count_failures(tidelog, apps, changes, at_least):
    requests = slow_requests = 0
    for words, name, change in changes:
        fast, slow = under_load(apps[name], change, at_least / len(changes))
        sent = fast.requests + slow.requests
        requests, slow_requests = requests + sent, slow_requests + slow.requests
        yield Figure(f"{words}: failed of {sent:,}", fast.failed + slow.failed, at_most=0)
    timeouts = tidelog.run("log", "-o", "json").stdout.count('"DrainTimedOut"')
    yield Figure("Requests in all", requests, at_least=at_least)
    yield Figure("Of which took 2 s", slow_requests)
    yield Figure("Drains that timed out", timeouts, at_most=0)


def measure():
    with running_tidelog() as tidelog:
        yield from count_failures(tidelog, start_apps(tidelog), CHANGES, REQUESTS)
