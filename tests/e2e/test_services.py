"""A Service on a real Tidelog, with a real HAProxy."""

import http.client
import json
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.local.ports import pick_port

# TERM ends it at once, whatever it is doing.
APP = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        time.sleep(float(self.path[1:]))
        head = b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n"
        self.wfile.write(head + sys.argv[1].encode())

ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
"""


def web(version, port):
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: 2
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers:
        - name: app
          command: {json.dumps([sys.executable, "-c", APP, version])}
          ports: [{{name: http, containerPort: 8000}}]
          readinessProbe: {{tcpSocket: {{port: http}}, periodSeconds: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec:
  selector: {{app: web}}
  ports: [{{port: {port}, targetPort: http}}]
"""


def load(address, seconds, answers, done):
    """POSTs, which nothing tries again, on a connection that is kept alive."""
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        while not done.is_set():
            connection.request("POST", f"/{seconds}")
            response = connection.getresponse()
            answers[response.status, response.read()] += 1


def test_no_request_is_lost_to_a_rolling_update_a_killed_router_or_tidelog_being_down(
    haproxy_program, tidelog
):
    def status():
        return tidelog.json("get", "svc", "web")["status"]

    def more_answers():
        before = answers[200, b"v2"]
        wait_for(lambda: answers[200, b"v2"] > before + 10)

    port, answers, done = pick_port(), Counter(), Event()
    tidelog.apply(web("v1", port))
    wait_for(lambda: len(status().get("endpoints", ())) == 2 and status().get("address"))
    assert status()["address"] == f"127.0.0.1:{port}"
    old_pods = [pod["status"]["pid"] for pod in tidelog.json("get", "pods")["items"]]
    router = tidelog.pids()["router"]

    with ThreadPoolExecutor() as threads:
        lengths = (0.01, 0.01, 0.5, 0.7)
        clients = [threads.submit(load, f"127.0.0.1:{port}", s, answers, done) for s in lengths]
        try:
            wait_for(lambda: answers)
            tidelog.apply(web("v2", port))
            wait_for(lambda: answers[200, b"v2"])
            os.kill(router, signal.SIGKILL)
            wait_for(lambda: not any(map(is_alive, old_pods)))
            haproxy = wait_for(
                lambda: tidelog.json("status")["services"]["router"]["details"].get("haproxy")
            )
            assert "DrainTimedOut" not in tidelog.run("log", "-o", "json").stdout
            tidelog.down("--keep-pods")
            more_answers()
        finally:
            done.set()
    for client in clients:
        client.result()
    assert answers.keys() == {(200, b"v1"), (200, b"v2")}
    tidelog.down()
    assert not is_alive(haproxy["pid"])
