"""Manifests of pods that call each other by name, in the test image."""

import json
import sys
from ipaddress import IPv4Network

from tests.support.docker import IMAGE, docker, made_by
from tests.support.waiting import wait_for

_VERSIONS = {"Deployment": "apps/v1", "Settings": "tidelog/v1"}


def manifest(kind, name, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": _VERSIONS.get(kind, "v1"),
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def subnets(*ranges):
    settings = manifest("Settings", "tidelog", dockerSubnets=ranges)
    del settings["metadata"]["namespace"]
    return settings


def default_bridge():
    template = "--format={{(index .IPAM.Config 0).Subnet}}"
    return IPv4Network(docker("network", "inspect", template, "bridge"))


def app(name, says=None, **pod_spec):
    """A Deployment that answers with its name, on port 8080."""
    script = (
        f"echo {says or name} >/tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"
    )
    container = {
        "name": "app",
        "image": IMAGE,
        "command": ["sh", "-c", script],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container], **pod_spec}}
    return manifest("Deployment", name, selector={"matchLabels": labels}, template=template)


def process_app(name, **pod_spec):
    serve = f"echo {name} >index.html; exec {sys.executable} -m http.server $(PORT) -b $(HOST)"
    deployment = app(name, **pod_spec)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    del container["image"]
    container["command"] = ["sh", "-c", serve]
    return deployment


def process_caller(prefix, python=sys.executable, **pod_spec):
    """It prints the first answer from the address in its variables."""
    url = f"http://$({prefix}_SERVICE_HOST):$({prefix}_SERVICE_PORT)"
    fetch = f"import urllib.request as r; print(r.urlopen('{url}').read().decode(), end='')"
    script = f'until {python} -c "{fetch}" 2>/dev/null; do sleep 0.2; done; exec sleep 999'
    container = {"name": "app", "command": ["sh", "-c", script]}
    return manifest("Pod", "process", containers=[container], **pod_spec)


def service(name, selects=None, port=80, protocol="http"):
    ports = [{"name": protocol, "port": port, "targetPort": 8080}]
    return manifest("Service", name, selector={"app": selects or name}, ports=ports)


def headless(name, selects):
    return manifest("Service", name, selector={"app": selects}, clusterIP="None")


def caller(name="caller", script="exec sleep 999", namespace="default", **pod_spec):
    container = {"name": "app", "image": IMAGE, "command": ["sh", "-c", script]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0, **pod_spec}
    return manifest("Pod", name, namespace, **spec)


def as_list(*manifests):
    return {"apiVersion": "v1", "kind": "List", "items": manifests}


def deploy(tidelog, *manifests):
    """Apply them, and wait until every pod is ready or has finished."""
    tidelog.apply(json.dumps(as_list(*manifests)))
    for each in manifests:
        if each["kind"] in ("Deployment", "Pod"):
            wait_for(lambda each=each: _is_ready(tidelog, each), timeout=90)


def _is_ready(tidelog, manifest):
    name, namespace = manifest["metadata"].values()
    status = tidelog.json("get", manifest["kind"], name, "-n", namespace)["status"]
    return status.get("readyReplicas") or status.get("phase") == "Running"


def in_pod(tidelog, script, *flags):
    return tidelog.run("exec", "caller", *flags, "--", "sh", "-c", script).stdout.strip()


def fetch(tidelog, address, *flags):
    return in_pod(tidelog, f"wget -qO- http://{address}/", *flags)


def container_of(agent_directory, pod):
    found = json.loads(docker("inspect", *made_by(agent_directory)))
    return next(each["Id"] for each in found if each["Name"].startswith(f"/tidelog_{pod}_app."))
