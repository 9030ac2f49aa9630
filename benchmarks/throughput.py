"""Requests a second through a Service, metrics on, beside a HAProxy configured by hand.

The target is set against a bare one, which logs nothing, retries nothing and adds no header. A
second has the safe retry and X-Forwarded-For, and shows how much of the difference those are. All
take turns on the same two pods, which are HAProxies too, so that the pods limit none of them.
"""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import Figure, running_tidelog
from benchmarks.traffic import outcome, service, serving, workload, wrk_command
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import lookup

ROUNDS = 15
SECONDS = 2
CONNECTIONS = 32

DEFAULTS = """
defaults
    mode http
    timeout connect 5s
    timeout client 1m
    timeout server 1m
"""
POD = f"""
global
    nbthread 1
    maxconn 1000
{DEFAULTS}
frontend app
    bind "$HOST:$PORT"
    http-request return status 200 content-type text/plain string hello
"""
RETRY_AND_HEADERS = """
    option redispatch 1
    retry-on conn-failure empty-response
    http-request disable-l7-retry unless { method GET HEAD OPTIONS }
    option forwardfor
"""


def by_hand(bare, with_retries, pods):
    servers = "".join(f"    server pod{index} {pod}\n" for index, pod in enumerate(pods))
    return (
        f"global\n    maxconn 1000\n{DEFAULTS}"
        f"listen bare\n    bind {bare}\n{servers}"
        f"listen with_retries\n    bind {with_retries}{RETRY_AND_HEADERS}{servers}"
    )


def run(address):
    command = wrk_command(f"http://{address}/", CONNECTIONS, SECONDS)
    return outcome(subprocess.check_output(command, text=True))


def measure():
    haproxy = str(lookup.find(lookup.HAPROXY))
    others = [f"127.0.0.1:{pick_port()}" for _ in range(2)]
    with tempfile.TemporaryDirectory() as scratch, running_tidelog() as tidelog:
        pod, own = Path(scratch, "pod.cfg"), Path(scratch, "own.cfg")
        pod.write_text(POD)
        tidelog.apply(workload("Deployment", "web", [haproxy, "-f", str(pod)], 2))
        tidelog.apply(service("web", "web"))
        status = serving(tidelog, "web", 2)
        own.write_text(by_hand(*others, status["endpoints"]))
        # Linux shares the CPU out by session, and the Service's HAProxy has one of its own.
        with subprocess.Popen([haproxy, "-f", own], start_new_session=True) as baseline:
            try:
                rounds = [
                    [run(each) for each in (status["address"], *others)] for _ in range(ROUNDS)
                ]
            finally:
                baseline.terminate()
    names = ("a Service", "a bare HAProxy", "a HAProxy with retries and X-Forwarded-For")
    for name, runs in zip(names, zip(*rounds, strict=True), strict=True):
        yield Figure(f"Through {name}", median(each.per_second for each in runs), "req/s")
    for column, name, target in ((1, "bare", 0.8), (2, "with retries", None)):
        ratio = median(runs[0].per_second / runs[column].per_second for runs in rounds)
        yield Figure(f"The Service over {name}, median of {ROUNDS} rounds", ratio, at_least=target)
    yield Figure("Failed requests", sum(each.failed for runs in rounds for each in runs), at_most=0)
