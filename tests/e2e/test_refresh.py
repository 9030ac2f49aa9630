"""An instance refresh behind a Service, with real processes and a real HAProxy."""

import json
import sys

import pytest

from tests.support.load import APP, Requests
from tests.support.scaled_app import fetch
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port


def web(port, *command):
    container = {
        "name": "app",
        "command": [sys.executable, "-c", *command],
        "ports": [{"name": "http", "containerPort": 8000}],
        "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 1},
    }
    return f"""
apiVersion: tidelog/v1
kind: LaunchTemplate
metadata: {{name: web}}
spec: {{launchTemplateData: {{template: {{spec: {{containers: [{json.dumps(container)}]}}}}}}}}
---
apiVersion: tidelog/v1
kind: AutoScalingGroup
metadata: {{name: web}}
spec:
  launchTemplate: {{launchTemplateName: web, version: $Latest}}
  minSize: 2
  maxSize: 2
  podLabels: {{app: web}}
  updatePolicy: {{minInstancesInService: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec: {{selector: {{app: web}}, ports: [{{port: {port}, targetPort: http}}]}}
"""


@pytest.mark.long
@pytest.mark.timeout(300)
def test_no_request_is_lost_to_an_update_a_restart_or_a_version_that_crashes(
    haproxy_program, tidelog
):
    def status(**options):
        return tidelog.run("rollout", "status", "asg/web", "--timeout", "80s", **options)

    port = pick_port()
    tidelog.apply(web(port, APP, "v1"))
    wait_for(lambda: len(tidelog.json("get", "svc", "web")["status"].get("endpoints", ())) == 2, 60)
    wait_for(lambda: fetch(f"127.0.0.1:{port}", "/0", "POST")[0] == 200)

    with Requests(f"127.0.0.1:{port}", lengths=(0.01, 0.02, 0.5, 0.7)) as requests:
        wait_for(lambda: requests.answers)
        tidelog.apply(web(port, APP, "v2"))  # Each pod stops before its replacement starts.
        assert "2 pods up to date" in status().stdout
        tidelog.run("rollout", "restart", "asg/web")  # Each replacement starts first.
        status()
        assert "refresh 2 succeeded" in tidelog.run("describe", "asg/web").stdout
        tidelog.apply(web(port, "exit(3)"))
        assert "3 launches in a row failed" in status(check=False).stderr
        requests.carry_on()
    assert (requests.answers.keys(), requests.failures) == ({"v1", "v2"}, [])
