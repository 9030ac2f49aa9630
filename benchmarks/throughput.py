"""Requests a second through a Service, metrics on, beside a HAProxy configured by hand.

The target is set against a bare one, which logs nothing, retries nothing and adds no header. It
runs twice: with HAProxy's default number of threads, and with the Service's. A third has the safe
retry and X-Forwarded-For, and shows how much of the difference those are. All take turns on the
same two pods, which are HAProxies too, so that the pods limit none of them.
"""

import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.common import Figure, running_tidelog
from benchmarks.traffic import outcome, service, serving, workload, wrk_command
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import lookup
from tidelog.services.router.haproxy.config import THREADS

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
SAME_THREADS = f"    nbthread {THREADS}\n"
# For each baseline: its global settings, its rules, and the Service's target.
BASELINES = {
    "a bare HAProxy, default threads": ("", "\n", 0.8),
    "a bare HAProxy, same threads": (SAME_THREADS, "\n", 0.8),
    "one with retries, same threads": (SAME_THREADS, RETRY_AND_HEADERS, None),
}


def by_hand(address, settings, rules, pods):
    servers = "".join(f"    server pod{index} {pod}\n" for index, pod in enumerate(pods))
    return (
        f"global\n    maxconn 1000\n{settings}{DEFAULTS}"
        f"listen app\n    bind {address}{rules}{servers}"
    )


def run(address):
    command = wrk_command(f"http://{address}/", CONNECTIONS, SECONDS)
    return outcome(subprocess.check_output(command, text=True))


def measure():
    haproxy = str(lookup.find(lookup.HAPROXY))
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_tidelog() as tidelog,
        ExitStack() as stack,
    ):
        pod = Path(scratch, "pod.cfg")
        pod.write_text(POD)
        tidelog.apply(workload("Deployment", "web", [haproxy, "-f", str(pod)], 2))
        tidelog.apply(service("web", "web"))
        status = serving(tidelog, "web", 2)
        addresses = [status["address"]]
        for settings, rules, _ in BASELINES.values():
            addresses.append(f"127.0.0.1:{pick_port()}")
            config = Path(scratch, f"{len(addresses)}.cfg")
            config.write_text(by_hand(addresses[-1], settings, rules, status["endpoints"]))
            # Linux shares the CPU out by session, and the Service's HAProxy has one of its own.
            baseline = subprocess.Popen([haproxy, "-f", config], start_new_session=True)
            stack.enter_context(baseline)
            stack.callback(baseline.terminate)
        rounds = [[run(each) for each in addresses] for _ in range(ROUNDS)]
    for name, runs in zip(("a Service", *BASELINES), zip(*rounds, strict=True), strict=True):
        yield Figure(f"Through {name}", median(each.per_second for each in runs), "req/s")
    for column, (name, (*_, target)) in enumerate(BASELINES.items(), 1):
        ratio = median(runs[0].per_second / runs[column].per_second for runs in rounds)
        yield Figure(f"The Service over {name}", ratio, at_least=target)
    yield Figure("Failed requests", sum(each.failed for runs in rounds for each in runs), at_most=0)
