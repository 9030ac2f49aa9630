"""A small HTTP server under an autoscaler, for tests and benchmarks on a real Tidelog."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from threading import Barrier

from tests.support.manifests import hpa, resource
from tests.support.waiting import wait_for

APP = """
import os, socket, time
server = socket.create_server((os.environ["HOST"], int(os.environ["PORT"])), backlog=512)
while True:
    with server.accept()[0] as client:
        try:
            request = client.recv(4096)
            until = time.process_time() + 0.02 * (b"/work" in request)
            while time.process_time() < until:
                pass
            client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n%d" % os.getpid())
        except OSError:
            pass
"""
COMMAND = [sys.executable, "-S", "-c", APP]
REQUESTS = {
    "type": "Pods",
    "pods": {
        "metric": {"name": "requests_per_second"},
        "target": {"type": "AverageValue", "averageValue": 10},
    },
}


def deploy(
    tidelog, name, *, protocol="http", command=COMMAND, replicas=None, probe=None, **autoscaler
):
    """A Deployment, its Service and an HPA. Returns the Service's address."""
    labels = {"app": name}
    container = {
        "name": "app",
        "command": command,
        "ports": [{"containerPort": 80}],
        "resources": {"requests": {"cpu": "100m"}},
        "readinessProbe": probe,
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    pods = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    ports = [{"name": protocol, "port": 80}]
    scaler = hpa(scaleTargetRef={"kind": "Deployment", "name": name}, **autoscaler)
    documents = [
        resource("Deployment", name, spec=pods),
        resource("Service", name, spec={"selector": labels, "ports": ports}),
        scaler | {"metadata": {"name": name}},
    ]
    tidelog.apply(json.dumps(documents))
    return wait_for(lambda: tidelog.json("get", "svc", name)["status"].get("address"))


def fetch(address, path="/", method="GET"):
    """The status and, if that is 200, the pid that answered."""
    connection = HTTPConnection(address, timeout=30)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, HTTPException):
        return None, b""
    finally:
        connection.close()


def fetch_together(address, count, method="GET"):
    start = Barrier(count)

    def status(_):
        start.wait()
        return fetch(address, method=method)[0]

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(status, range(count)))


def is_asleep(tidelog, name):
    return not tidelog.json("get", "pods", "-l", f"app={name}")["items"]
