"""A ReplicaSet of real containers, driven as its users drive one."""

from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.docker import docker, made_by, require_image
from tests.support.waiting import wait_for

WEB = """
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: IMAGE, imagePullPolicy: Never, ports: [{containerPort: 80}]}]
"""


@pytest.mark.docker
@pytest.mark.long
def test_containers_are_listed_scaled_kept_through_a_restart_and_deleted(stopped_tidelog):
    tidelog, image = stopped_tidelog, require_image()

    def ready(count):
        pods = [pod["status"] for pod in tidelog.json("get", "pods", "-l", "app=web")["items"]]
        return [pod["ready"] for pod in pods] == [True] * count and pods

    def starts():
        containers = sorted(made_by(tidelog.home / "agent"))
        return docker("inspect", "--format", "{{.Id}} {{.State.StartedAt}}", *containers)

    def answers(pod):
        try:
            return build_opener(ProxyHandler({})).open(f"http://{pod['address']}", timeout=5).read()
        except OSError:
            return None

    tidelog.up("--one-process")
    tidelog.apply(WEB.replace("IMAGE", image))
    for pod in wait_for(lambda: ready(3)):
        assert wait_for(lambda pod=pod: answers(pod)) == b"hello\n"
    assert tidelog.run("get", "rs").stdout.splitlines()[1].split()[:4] == ["web", "3", "3", "3"]
    assert "3 current / 3 desired" in tidelog.run("describe", "rs", "web").stdout

    tidelog.run("scale", "rs", "web", "--replicas=5")
    pods, started = wait_for(lambda: ready(5)), starts()
    tidelog.down("--keep-pods")
    tidelog.up("--one-process")
    tidelog.run("exec", "rs/web", "--", "true")
    assert (ready(5), starts()) == (pods, started)

    tidelog.run("delete", "rs", "web")
    wait_for(
        lambda: not tidelog.json("get", "pods")["items"] and not made_by(tidelog.home / "agent")
    )
