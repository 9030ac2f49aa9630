"""Bounded load for tests that break things: requests to a Service, and commands to a gateway."""

import http.client
import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from threading import Event
from uuid import uuid4

from tests.support.waiting import wait_for
from tidelog.cli.client import Body, Client
from tidelog.cli.terminal import Failure
from tidelog.local.home.access import ApiAccess

# TERM ends it at once, whatever it is doing. The path says how long a request takes.
APP = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        time.sleep(float(self.path[1:]))
        head = f"HTTP/1.1 200 OK\\r\\nContent-Length: {len(sys.argv[1])}\\r\\n\\r\\n"
        self.wfile.write((head + sys.argv[1]).encode())
    def log_message(self, *_):
        pass

ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
"""


def web(version, port, *, replicas=2, on=None, public=False, python=sys.executable):
    """A Deployment and its Service. `on` is a nodeSelector."""
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      nodeSelector: {json.dumps(on or {})}
      containers:
        - name: app
          command: {json.dumps([python, "-c", APP, version])}
          ports: [{{name: http, containerPort: 8000}}]
          readinessProbe: {{tcpSocket: {{port: http}}, periodSeconds: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec:
  type: {"LoadBalancer" if public else "ClusterIP"}
  selector: {{app: web}}
  ports: [{{port: {port}, targetPort: http}}]
"""


def api(tidelog):
    """The CLI's own client, without the time that it takes to start a command."""
    env = tidelog.env
    return Client(access=ApiAccess(env["TIDELOG_API_URL"], env["TIDELOG_TOKEN"]))


def apply(client, text):
    return client.command("apply", {}, Body(text.encode(), "application/yaml"))


class _Clients:
    """Each has a thread, on the given machine, for as long as the `with` block lasts."""

    def __init__(self, jobs, machine):
        self._jobs, self._machine = jobs, machine
        self._done = Event()

    def __enter__(self):
        enter = self._machine and self._machine.enter
        self._threads = ThreadPoolExecutor(len(self._jobs), initializer=enter)
        self._running = [self._threads.submit(self._work, job) for job in self._jobs]
        return self

    def __exit__(self, *_):
        self._done.set()
        self._threads.shutdown()
        for client in self._running:
            client.result()


class Requests(_Clients):
    """POSTs, which nothing tries again, on connections that are kept alive."""

    def __init__(self, *addresses, lengths=(0.05, 0.5), machine=None, connect=None):
        super().__init__([(at, length) for at in addresses for length in lengths], machine)
        self._connect = connect or (lambda at: http.client.HTTPConnection(at, timeout=20))
        self.answers = Counter()
        """By the version that gave them."""
        self.failures = []
        self._answered = dict.fromkeys(self._jobs, 0)

    def carry_on(self):
        """Wait until each client has had the answer to a request that it has not yet sent."""
        before = dict(self._answered)
        wait_for(lambda: all(self._answered[job] > n + 1 for job, n in before.items()), 60)

    def _work(self, job):
        address, seconds = job
        with closing(self._connect(address)) as connection:
            while not self._done.is_set():
                try:
                    connection.request("POST", f"/{seconds}")
                    response = connection.getresponse()
                    body = response.read()
                except (OSError, http.client.HTTPException) as error:
                    self.failures.append((address, repr(error)))
                    connection.close()
                else:
                    if response.status == 200:
                        self.answers[body.decode()] += 1
                        self._answered[job] += 1
                        continue
                    self.failures.append((address, response.status))
                self._done.wait(seconds)


class Commands(_Clients):
    """Applies a new ConfigMap, up to ten times a second. A command may fail, but not lie."""

    def __init__(self, client, acknowledged, machine=None):
        super().__init__([client], machine)
        self.acknowledged = acknowledged

    def carry_on(self):
        """Wait until a command that has not yet been sent is acknowledged."""
        before = len(self.acknowledged)
        wait_for(lambda: len(self.acknowledged) > before + 1, 90)

    def _work(self, client):
        series = uuid4().hex[:6]
        for name in (f"note-{series}-{number}" for number in count()):
            with suppress(Failure):
                apply(client, f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")
                self.acknowledged.add(name)
            if self._done.wait(0.1):
                return


def notes(tidelog, *flags):
    """The ConfigMaps that it has, of which those that were acknowledged must be a subset."""
    items = tidelog.json("get", "configmaps", *flags)["items"]
    return {item["metadata"]["name"] for item in items}
