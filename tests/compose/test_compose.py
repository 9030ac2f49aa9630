import asyncio
import json
import os
import re
import urllib.request

import nats
import pytest

from tests.support import names
from tests.support.aws import client
from tests.support.docker import docker, require_image
from tests.support.guides import Terminal, transcript
from tests.support.paths import ROOT
from tests.support.waiting import eventually, wait_for
from tidelog.services.agent.docker.names import AGENT_LABEL
from tidelog.shared.config import SERVICES

pytestmark = [pytest.mark.docker, pytest.mark.timeout(900)]


def events(cli):
    return [json.loads(line) for line in cli.run("log", "-o", "json").stdout.splitlines()]


def sizes(cli):
    steps = [event for event in events(cli) if event["type"] == "Scaled"]
    return [steps[0]["old"]["desired"], *(step["new"]["desired"] for step in steps)]


def ready_pods(cli):
    pods = cli.json("get", "pods")["items"]
    return {pod["metadata"]["name"]: pod["status"] for pod in pods if pod["status"]["ready"]}


def resources(cli):
    items = cli.json("get", "asg,lc,alarm,policy")["items"]
    return [(item["metadata"], item["spec"]) for item in items]


async def load_until(compose, depth, size):
    """Publish from the host, with a plain NATS client, until the group has that many pods."""

    async def publish():
        sample = json.dumps({"namespace": "shop", "name": "QueueDepth", "value": depth})
        while True:
            await client.publish("tidelog.metrics.shop", sample.encode())
            await asyncio.sleep(0.1)

    async with await nats.connect(compose.env["TIDELOG_METRICS_URL"]) as client:
        publishing = asyncio.create_task(publish())
        try:
            await eventually(
                lambda: asyncio.to_thread(lambda: len(ready_pods(compose.cli)) == size), 60
            )
        finally:
            publishing.cancel()


def fetch(compose, address):
    """From another of the project's containers."""
    get = "import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())"
    return compose.run("exec", "-T", "gateway", "python3", "-c", get, f"http://{address}")


def check_containers(compose):
    def healthy():
        containers = json.loads(docker("inspect", *compose.run("ps", "-q").split()))
        by_name = {c["Config"]["Labels"]["com.docker.compose.service"]: c for c in containers}
        parts = [by_name[name] for name in ("nats", "haproxy", *SERVICES)]
        assert {part["State"]["Health"]["Status"] for part in parts} == {"healthy"}
        return parts

    for container in wait_for(healthy, 60):
        assert container["Config"]["User"] == "10001"
        assert container["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        for bindings in (container["HostConfig"]["PortBindings"] or {}).values():
            assert {binding["HostIp"] for binding in bindings} == {"127.0.0.1"}
    lines = compose.run("logs", "--no-color", "--no-log-prefix", *SERVICES).splitlines()
    logged = [json.loads(line)["event"] for line in lines if not line.startswith("Attaching to")]
    assert logged.count("ready") == len(SERVICES)
    printed = wait_for(lambda: re.search(r"(\S+)/sign-in#(\S+)", compose.run("logs", "welcome")))
    assert printed[1] == compose.env["TIDELOG_API_URL"]
    ticket = json.dumps({"ticket": printed[2]}).encode()
    urllib.request.urlopen(f"{printed[1]}/api/v1/session", ticket, timeout=10).close()
    assert compose.env["TIDELOG_TOKEN"] not in compose.run("logs")


def check_that_pods_outlive_the_agent(compose):
    def agent_pid():
        return compose.cli.json("status")["services"]["agent"]["pid"]

    pods, first = ready_pods(compose.cli), agent_pid()
    compose.run("exec", "-T", "agent", "kill", "-9", str(first))
    assert wait_for(agent_pid) != first
    assert ready_pods(compose.cli) == pods
    assert "Directory listing" in fetch(compose, pods.popitem()[1]["address"])


def service(selector, port):
    spec = {"selector": selector, "ports": [{"name": "http", "port": port}]}
    return json.dumps(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
    )


def through_service(cli):
    """A function that asks from the host, at the published port."""

    def get():
        with urllib.request.urlopen(f"http://{address}", timeout=10) as response:
            return response.read().decode()

    def listening():
        status = cli.json("get", "svc", "web")["status"]
        return status.get("endpoints") and status.get("address")

    address = wait_for(listening)
    return get


def check_that_haproxy_outlives_the_others(compose):
    (name,) = ready_pods(compose.cli)
    pod = compose.cli.json("get", "pod", name)
    port = pod["spec"]["containers"][0].get("ports", [{"containerPort": 80}])[0]["containerPort"]
    compose.cli.run("label", "pod", name, "served=yes")
    compose.cli.apply(service({"served": "yes"}, port))
    get = through_service(compose.cli)
    assert "Directory listing" in get()
    container = compose.run("ps", "-q", "haproxy")
    compose.run("up", "--detach", "--no-deps", "--force-recreate", "nats", "router")
    assert "Directory listing" in get()
    assert compose.run("ps", "-q", "haproxy") == container
    wait_for(lambda: compose.cli.run("status"))


def check_that_aws_clients_reach_it(compose):
    env = json.loads(compose.tidelog("env", "--aws", "-o", "json"))
    keys = (env[f"AWS_{name}"] for name in ("ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))
    (group,) = client("autoscaling", *keys).describe_auto_scaling_groups()["AutoScalingGroups"]
    assert group["AutoScalingGroupName"] == "workers"


def lose_every_volume_and_restore(compose, terminal):
    backup, *restore = transcript("docs/backup.md", "Under Compose")
    terminal.run(*backup)
    compose.run("down", "--volumes")
    terminal.follow(restore)


async def test_load_scales_a_group_and_all_is_the_same_after_down_and_up(compose, tmp_path):
    """One story, since each start of the containers takes ten seconds."""
    cli = compose.cli
    compose.run("build")
    environ = compose.environ | {"COMPOSE_FILE": str(ROOT / "compose.yaml")}
    terminal = Terminal(tmp_path, environ | {"TIDELOG_HOME": str(cli.home)}, compose.command)
    terminal.follow(transcript("docs/start.md", "Run it"))
    compose.connect()
    check_containers(compose)

    apply, *publish = transcript("docs/start.md", "Publish a metric")
    terminal.run(*apply)
    check_that_aws_clients_reach_it(compose)
    terminal.repeat(publish)
    terminal.follow(transcript("docs/start.md", "Replay the log"))
    wait_for(lambda: len(ready_pods(cli)) == 5)
    check_that_pods_outlive_the_agent(compose)
    await load_until(compose, depth=5, size=1)
    assert sizes(cli) == [1, 2, 3, 4, 5, 3, 1]
    assert "queue-quiet" in compose.tidelog("why", "asg/workers")
    check_that_haproxy_outlives_the_others(compose)

    env, applied, history = compose.env, resources(cli), events(cli)
    lose_every_volume_and_restore(compose, terminal)
    compose.connect()
    assert compose.env["TIDELOG_TOKEN"] == env["TIDELOG_TOKEN"]
    env = compose.env
    terminal.follow(transcript("docs/start.md", "Stop"))
    compose.up()
    assert (compose.env, resources(cli)) == (env, applied)
    assert events(cli)[: len(history)] == history
    wait_for(lambda: len(ready_pods(cli)) == 1)
    assert sizes(cli) == [1, 2, 3, 4, 5, 3, 1]
    assert len(cli.json("get", "hosts")["items"]) == 1

    compose.run("--profile", "demo", "up", "--detach", "--no-deps", "demo")
    wait_for(lambda: sizes(cli)[7:8] == [2], 60)


WEB = """
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data: {index.html: from a volume}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: site, configMap: {name: site}}]
      containers:
        - name: web
          image: IMAGE
          ports: [{containerPort: 80}]
          volumeMounts: [{name: site, mountPath: /www}]
          readinessProbe: {httpGet: {path: /, port: 80}, periodSeconds: 1}
"""


@pytest.mark.long
def test_with_the_socket_docker_pods_run_and_outlast_the_agents_container(compose):
    cli = compose.cli
    compose.environ["COMPOSE_FILE"] += f"{os.pathsep}compose.docker.yaml"
    compose.up("--build")
    cli.apply(WEB.replace("IMAGE", require_image()))
    agent = ("exec", "-T", "--user", "tidelog", "agent")
    try:
        (pod,) = wait_for(lambda: ready_pods(cli), 60).values()
        assert fetch(compose, pod["address"]) == "from a volume"
        cli.apply(service({"app": "web"}, 80))
        get = through_service(cli)
        assert get() == "from a volume"
        port = cli.json("get", "svc")["items"][0]
        by_name = f"{port['metadata']['name']}:{port['spec']['ports'][0]['port']}"
        call = ("exec", pod["containerID"].rpartition("/")[2], "wget", "-qO-", by_name)
        wait_for(lambda: docker(*call) == "from a volume", 60)
        names.deploy(cli, names.process_caller(port["metadata"]["name"].upper(), "python3"))
        wait_for(lambda: cli.run("logs", "process").stdout.strip() == "from a volume")
        cli.run("delete", "pod/process")

        compose.run("up", "--detach", "--no-deps", "--force-recreate", "agent")
        assert get() == docker(*call) == "from a volume"
        wait_for(lambda: cli.run("status"))
        assert [each["containerID"] for each in ready_pods(cli).values()] == [pod["containerID"]]
    finally:
        identity = compose.run(*agent, "cat", "/var/lib/tidelog/agent/identity")
        compose.stop_docker_pods()
    its_own = f"--filter=label={AGENT_LABEL}={identity}"
    assert not docker("ps", "--all", "--quiet", its_own)
    assert not docker("volume", "ls", "--quiet", its_own)
    assert not docker("network", "ls", "--quiet", its_own)
