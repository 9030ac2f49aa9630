"""A claim on a real host that loses power."""

import shlex

import pytest

from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

POD = ["sleep", "600"]
MANIFEST = """
apiVersion: tidelog/v1
kind: Settings
metadata: {name: tidelog}
spec: {hostTimeout: 4s}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: db}
spec: {accessModes: [ReadWriteOnce]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - name: app
          command: [sh, -c, 'echo start >>data/runs; exec sleep 600']
          volumeMounts: [{name: data, mountPath: data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: db}}]
"""


def test_a_claims_pod_waits_for_its_lost_host_and_comes_back_with_its_data(network):
    first, second = map(network.add, ("first", "second"))

    def ready_pod():
        pods = first.json("get", "pods")["items"]
        assert [(p["status"]["ready"], p["spec"]["nodeName"]) for p in pods] == [(True, "second")]
        return pods[0]["metadata"]["name"]

    first.up("--one-process", "--address", first.address)
    second.run(*shlex.split(first.json("invite")["command"])[1:])
    first.run("cordon", "first")
    first.apply(MANIFEST)
    before = wait_for(ready_pod)
    first.run("uncordon", "first")
    first.run("exec", before, "--", "sh", "-c", "echo precious >data/row")
    status = first.json("get", "pvc", "db")["status"]
    assert (status["phase"], status["host"]) == ("Bound", "second")
    assert status["path"].startswith(str(second.home))

    network.crash(second)
    wait_for(lambda: "its host second is lost" in first.run("why", "deploy/db").stdout)
    assert [pod["metadata"]["name"] for pod in first.json("get", "pods")["items"]] == [before]
    # Not even a new pod goes to the host that has room, and none of its data.
    first.run("delete", "pod", before)
    wait_for(lambda: "its data is on second" in first.run("why", "deploy/db").stdout)
    assert POD not in first.processes()

    network.power_on(second)
    second.up()
    after = wait_for(ready_pod)
    assert after != before
    read = first.run("exec", after, "--", "cat", "data/row", "data/runs")
    assert read.stdout.split() == ["precious", "start", "start"]
    assert (first.processes().count(POD), second.processes().count(POD)) == (0, 1)
    for machine in (second, first):
        machine.down()
