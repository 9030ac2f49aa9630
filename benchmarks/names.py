"""What a call by name costs, over a call to the router's own port, and a forwarder's memory.

wrk runs in a Docker pod, from this machine's /usr, and sends one request at a time on a kept-alive
connection. Rounds alternate between the Service's name and its nodePort on the bridge's gateway.
The added latency is the median of the rounds' differences. Memory is the unique set size of a
forwarder's two processes afterwards, averaged over five Services. Reading it needs Linux, and
a user who may inspect them. Docker's own shim for the container is shown apart.
"""

import json
import re
import shutil
from pathlib import Path
from statistics import mean, median

import psutil

from benchmarks.common import Figure, running_tidelog
from benchmarks.traffic import outcome, wrk_command
from tests.support import names
from tests.support.docker import docker, made_by, require_image
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import lookup
from tidelog.services.agent.names.forwarders import KEY_LABEL

ROUNDS = 7
SERVICES = 5
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}
_SERVER = """
defaults
    mode http
frontend app
    bind "$HOST:$PORT"
    http-request return status 200 content-type text/plain string hello
"""


def measure():
    require_image()
    with running_tidelog() as tidelog:
        node_port = _deploy(tidelog)
        client = names.container_of(tidelog.home / "agent", "caller")
        gateway = re.search(r"default via (\S+)", docker("exec", client, "ip", "route"))[1]
        wait_for(lambda: docker("exec", client, "wget", "-qO-", "web") == "hello")
        rounds = [
            (_latency(client, "web:80"), _latency(client, f"{gateway}:{node_port}"))
            for _ in range(ROUNDS)
        ]
        containers = json.loads(docker("inspect", *made_by(tidelog.home / "agent")))
        masters = [
            psutil.Process(each["State"]["Pid"])
            for each in containers
            if KEY_LABEL in each["Config"]["Labels"]
        ]
        assert len(masters) == SERVICES
        own = [_mebibytes(master, *master.children()) for master in masters]
        shims = [_mebibytes(master.parent()) for master in masters]
    by_name, direct = (1000 * median(each) for each in zip(*rounds, strict=True))
    yield Figure("Median latency, to the router's port", direct, "ms")
    yield Figure("Median latency, by name", by_name, "ms")
    yield Figure("Added by the name", 1000 * median(a - b for a, b in rounds), "ms", at_most=0.5)
    yield Figure("Private memory of a Service's forwarder", mean(own), "MiB", at_most=10)
    yield Figure("That of Docker's shim, as for any container", mean(shims), "MiB")


def _deploy(tidelog):
    server = names.process_app("web")
    serve = 'printf %s "$1" >cfg; exec "$0" -f cfg'
    command = ["sh", "-c", serve, str(lookup.find(lookup.HAPROXY)), _SERVER]
    server["spec"]["template"]["spec"]["containers"][0]["command"] = command
    public, node_port = names.service("web"), pick_port()
    public["spec"]["type"] = "NodePort"
    public["spec"]["ports"][0]["nodePort"] = node_port
    folders = [folder for folder in ("usr", "lib", "lib64") if Path("/", folder).exists()]
    client = names.caller(volumes=[{"name": f, "hostPath": {"path": f"/{f}"}} for f in folders])
    client["spec"]["containers"][0]["volumeMounts"] = [
        {"name": folder, "mountPath": f"/{folder}", "readOnly": True} for folder in folders
    ]
    idle = (names.service(f"idle-{number}", selects="web") for number in range(SERVICES - 1))
    names.deploy(tidelog, server, public, *idle, client)
    return node_port


def _latency(client, address):
    _, *arguments = wrk_command(f"http://{address}/", 1, 2, "--latency")
    report = docker("exec", client, shutil.which("wrk"), *arguments)
    assert not outcome(report).failed, report
    number, unit = re.search(r"50% +([\d.]+)(\w+)", report).groups()
    return float(number) * _SECONDS[unit]


def _mebibytes(*processes):
    return sum(process.memory_full_info().uss for process in processes) / 2**20
