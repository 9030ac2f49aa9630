"""Replacing a database's only pod, on a real Tidelog with a real HAProxy."""

import json
import socket
import sys

import pytest

from tests.support.manifests import CLAIM, resource
from tests.support.waiting import wait_for

# Like PostgreSQL, it locks its data, and on SIGTERM waits for its clients to leave.
SERVER = """
import fcntl, os, signal, socketserver, sys
rows = open("data/rows", "a+", buffering=1)
fcntl.flock(rows, fcntl.LOCK_EX | fcntl.LOCK_NB)
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            rows.write(line.decode())
            rows.seek(0)
            self.wfile.write(f"{sys.argv[1]} {len(rows.readlines())}\\n".encode())
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with socketserver.ThreadingTCPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler) as s:
    s.serve_forever()
"""


def database(version):
    container = {
        "name": "db",
        "command": [sys.executable, "-c", SERVER, version],
        "ports": [{"containerPort": 5432}],
        "volumeMounts": [{"name": "data", "mountPath": "data"}],
    }
    pod = {"containers": [container], "terminationGracePeriodSeconds": 600}
    spec = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}],
    }
    service = resource("Service", "db", spec={"selector": {"app": "db"}, "ports": [{"port": 5432}]})
    return json.dumps([resource("StatefulSet", "db", spec=spec), service])


def insert(connection):
    connection.sendall(b"row\n")
    return connection.recv(100).decode().split()


@pytest.mark.long
def test_a_pooled_connection_is_closed_and_a_new_one_waits_for_the_successor(
    haproxy_program, tidelog
):
    tidelog.apply(database("v1"))
    tidelog.apply(json.dumps(resource("Settings", "tidelog", spec={"drainTimeout": 600})))
    tidelog.run("rollout", "status", "sts/db")
    host, port = wait_for(lambda: tidelog.json("get", "svc", "db")["status"].get("address")).split(
        ":"
    )
    with socket.create_connection((host, port), timeout=60) as pooled:
        assert insert(pooled) == ["v1", "1"]
        tidelog.apply(database("v2"))
        assert pooled.recv(1) == b""
    with socket.create_connection((host, port), timeout=60) as held:
        assert insert(held) == ["v2", "2"]
        # With no successor it gets the whole drain, until one is wanted after all.
        tidelog.run("scale", "sts/db", "--replicas", 0)
        assert insert(held) == ["v2", "3"]
        tidelog.run("scale", "sts/db", "--replicas", 1)
        assert held.recv(1) == b""
    tidelog.run("rollout", "status", "sts/db")
    assert tidelog.json("get", "pod", "db-0")["status"]["containerStatuses"][0]["restartCount"] == 0
