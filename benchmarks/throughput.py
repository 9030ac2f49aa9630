"""Requests a second through a Service, metrics on, beside a HAProxy configured by hand.

Both send to the same two pods, which are HAProxies too, so that the pods limit neither. The one
by hand only balances: it logs nothing, retries nothing and adds no header. They take turns.
"""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import Figure, running_tidelog
from benchmarks.traffic import outcome, service, serving, workload, wrk_command
from tidelog.local import programs
from tidelog.local.ports import pick_port

ROUNDS = 7
SECONDS = 3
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


def by_hand(address, pods):
    servers = "".join(f"    server pod{index} {pod}\n" for index, pod in enumerate(pods))
    return f"global\n    maxconn 1000\n{DEFAULTS}listen web\n    bind {address}\n{servers}"


def run(address):
    command = wrk_command(f"http://{address}/", CONNECTIONS, SECONDS)
    return outcome(subprocess.check_output(command, text=True))


def measure():
    haproxy, plain = str(programs.find(programs.HAPROXY)), f"127.0.0.1:{pick_port()}"
    with tempfile.TemporaryDirectory() as scratch, running_tidelog() as tidelog:
        pod, own = Path(scratch, "pod.cfg"), Path(scratch, "own.cfg")
        pod.write_text(POD)
        tidelog.apply(workload("Deployment", "web", [haproxy, "-f", str(pod)], 2))
        tidelog.apply(service("web", "web"))
        status = serving(tidelog, "web", 2)
        own.write_text(by_hand(plain, status["endpoints"]))
        with subprocess.Popen([haproxy, "-f", own]) as baseline:
            try:
                rounds = [(run(status["address"]), run(plain)) for _ in range(ROUNDS)]
            finally:
                baseline.terminate()
    ours, theirs = zip(*rounds, strict=True)
    yield Figure("Through a Service, median", median(r.per_second for r in ours), "req/s")
    yield Figure("Through a HAProxy by hand, median", median(r.per_second for r in theirs), "req/s")
    ratio = median(a.per_second / b.per_second for a, b in rounds)
    yield Figure(f"Their ratio, median of {ROUNDS} rounds", ratio, at_least=0.8)
    yield Figure("Failed requests", sum(r.failed for r in (*ours, *theirs)), at_most=0)
