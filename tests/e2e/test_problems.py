"""Real crashes and real failing requests reach a real receiver, and `why` lists them."""

import json
import os
import signal
import sys

import pytest

from tests.support.manifests import resource
from tests.support.receiver import receiving
from tests.support.scaled_app import fetch
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = [pytest.mark.long, pytest.mark.timeout(240)]  # Problems take a minute to start.

FAILS_EVERY_REQUEST = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(500)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def deployment(name, command, **container):
    labels = {"app": name}
    pod = {"containers": [{"name": "app", "command": command, **container}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return resource(
        "Deployment", name, spec={"selector": {"matchLabels": labels}, "template": template}
    )


def test_what_is_wrong_is_listed_and_notified(tidelog, haproxy_program):
    def told():
        bodies = (json.loads(request.body) for request in chat.requests if request.path == "/")
        return sorted(f"{body['reason']} {body['resource']} {body['state']}" for body in bodies)

    def is_told(*expected):
        fetch(address)
        assert told() == sorted(expected)
        return True

    reasons = ["CrashLoop", "RequestsFailing"]  # This machine's disk may really be filling.
    port = {"name": "http", "port": pick_port(), "targetPort": 80}
    with receiving() as chat:
        documents = (
            resource(
                "Notification", "team", spec={"webhook": {"url": chat.url}, "reasons": reasons}
            ),
            resource("Notification", "gone", spec={"webhook": {"url": f"{chat.url}/404"}}),
            deployment("worker", ["sh", "-c", "echo no database; exit 3"]),
            deployment(
                "web", [sys.executable, "-c", FAILS_EVERY_REQUEST], ports=[{"containerPort": 80}]
            ),
            resource("Service", "web", spec={"selector": {"app": "web"}, "ports": [port]}),
        )
        tidelog.apply("\n---\n".join(map(json.dumps, documents)))
        address = wait_for(lambda: tidelog.json("get", "svc/web")["status"].get("address"))
        assert "answered 200" in tidelog.run("execute", "notification/team").stdout
        refused = tidelog.run("execute", "notification/gone", check=False)
        assert (refused.returncode, "answered 404" in refused.stderr) == (1, True)
        expected = [
            "Test Notification/team test",
            "CrashLoop Deployment/worker started",
            "RequestsFailing Service/web started",
        ]
        wait_for(lambda: is_told(*expected), timeout=90)

        listing = tidelog.run("why", check=False)
        first, second, *_ = listing.stdout.split("\n\n")
        assert listing.returncode == 1
        assert first.startswith("RequestsFailing  Service/web in default")
        assert "no database" in tidelog.run(*second.partition("Next: tidelog ")[2].split()).stdout
        assert tidelog.json("why", "worker")["resource"] == "Deployment/worker"
        assert tidelog.run("why", "--at", "1").stdout == "No problems.\n"

        status = tidelog.json("status")["services"]
        assert status["agent"]["details"]["disk"]["free"] > 0
        os.kill(status["alarms"]["pid"], signal.SIGKILL)
        tidelog.run("delete", "deploy/worker")
        wait_for(lambda: is_told(*expected, "CrashLoop Deployment/worker ended"))
    tidelog.down()
    assert tidelog.json("why", check=False)["problems"][0]["resource"] == "Tidelog/gateway"
