"""What a release is running when it is upgraded, and how to see that it is undisturbed."""

import http.client
import json
import sys

from tests.support.docker import require_image
from tests.support.load import APP
from tests.support.manifests import resource
from tests.support.waiting import wait_for

PATIENT = json.dumps(resource("Settings", "tidelog", spec={"hostTimeout": 600}))
"""So that a host which is slow to restart is not taken for lost."""
WORD = [{"secretRef": {"name": "words"}}]
CGI = (
    'cat >/dev/null; sleep "$QUERY_STRING"; '
    'printf "Connection: close\\r\\nContent-Length: ${#WORD}\\r\\n\\r\\n$WORD"'
)
"""busybox's httpd closes each connection, and leaves it to the script to say so."""


def canary(version, ports, python=sys.executable):
    """A Rollout that pauses with half of its Service's requests on the new version."""
    labels = {"app": "shop"}
    container = {
        "name": "app",
        "command": [python, "-c", APP, version],
        "ports": [{"name": "http", "containerPort": 8000}],
        "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 1},
    }
    steps = [{"setWeight": 50}, {"pause": {}}]
    routing = {"stableService": "shop", "canaryService": "trial", "trafficRouting": {}}
    rollout = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        "strategy": {"canary": {**routing, "steps": steps, "scaleDownDelaySeconds": 1}},
    }
    return with_services(
        "Rollout", "shop", rollout, dict(zip(("shop", "trial"), ports, strict=True))
    )


def in_docker(port):
    """It answers with the Secret's word."""
    script = (
        'mkdir /www/cgi-bin; printf "#!/bin/sh\\n%s" "$CGI" >/www/cgi-bin/word; '
        "chmod +x /www/cgi-bin/word; trap exit TERM; httpd -f -p 80 -h /www & wait"
    )
    labels = {"app": "box"}
    container = {
        "name": "app",
        "image": require_image(),
        "command": ["sh", "-c", script],
        "env": [{"name": "CGI", "value": CGI}],
        "envFrom": WORD,
        "ports": [{"name": "http", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": "http"}, "periodSeconds": 1, "timeoutSeconds": 5},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return with_services("Deployment", "box", spec, {"box": port})


class _ToScript(http.client.HTTPConnection):
    def request(self, method, url):
        super().request(method, f"/cgi-bin/word?{url[1:]}")


def to_script(address):
    """A connection for `Requests` to the pod that `in_docker` makes."""
    return _ToScript(address, timeout=20)


def with_services(kind, name, spec, ports):
    """`ports` has each Service's, by its name."""
    made = [resource(kind, name, spec=spec)]
    for service, port in ports.items():
        body = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": "http"}]}
        made.append(resource("Service", service, spec=body))
    return "\n---\n".join(map(json.dumps, made))


def pause_a_canary(tidelog, ports, **options):
    tidelog.apply(canary("stable", ports, **options))
    tidelog.run("rollout", "status", "rollout/shop")
    tidelog.apply(canary("canary", ports, **options))
    wait_for(lambda: phase(tidelog) == "Paused", 90)


def phase(tidelog):
    return tidelog.json("get", "rollout", "shop")["status"]["phase"]


def samples(tidelog):
    datapoints = tidelog.json("describe", "metric", "Depth", "--since", "30m")["datapoints"]
    return sum(point["sampleCount"] for point in datapoints)


def running(tidelog):
    """Each pod's process or container, and its restarts, once they are all ready."""

    def read():
        pods = {
            p["metadata"]["uid"]: p["status"] for p in tidelog.json("get", "pods", "-A")["items"]
        }
        assert all(pod["ready"] for pod in pods.values())
        return {
            uid: (pod.get("containerID") or pod["pid"], pod["containerStatuses"][0]["restartCount"])
            for uid, pod in pods.items()
        }

    return wait_for(read, 90)
