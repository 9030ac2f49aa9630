"""Requests a second through HTTPS on an Ingress, beside a HAProxy configured by hand.

The other has the same certificate, pods and number of threads. It too matches the host, retries
safely and sets the forwarding headers, but it logs nothing. A Service that a Rollout controls has
more rules to pass, so it is measured apart.
"""

import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import Figure
from benchmarks.https import SNI, serve_https, tidelog_for_ingresses
from benchmarks.throughput import CONNECTIONS, DEFAULTS, POD, RETRY_AND_HEADERS, SECONDS
from benchmarks.traffic import outcome, service, serving, workload, wrk_command
from tests.support.ingress import key_pair
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import pick_port
from tidelog.local.programs import lookup
from tidelog.shared.config import HAPROXY_CONFIGURATION

ROUNDS = 7


def by_hand(port, pem, pods, threads):
    servers = "".join(f"    server pod{index} {pod}\n" for index, pod in enumerate(pods))
    return f"""
global
    maxconn 1000
    nbthread {threads}
{DEFAULTS}
frontend https
    bind 127.0.0.1:{port} ssl crt {pem} alpn h2,http/1.1
    http-request del-header X-Forwarded- -m beg
    http-request add-header X-Forwarded-Proto https
    http-request add-header X-Forwarded-Host %[req.fhdr(host)]
    http-request add-header X-Forwarded-Port {port}
    use_backend web if {{ req.fhdr(host) -i web.test }}
backend web{RETRY_AND_HEADERS}{servers}"""


def run(port, host):
    command = wrk_command(f"https://{SNI}:{port}/", CONNECTIONS, SECONDS, f"--header=Host: {host}")
    return outcome(subprocess.check_output(command, text=True))


def measure():
    haproxy, values, own_port = str(lookup.find(lookup.HAPROXY)), key_pair(SNI), pick_port()
    with tempfile.TemporaryDirectory() as scratch, tidelog_for_ingresses() as tidelog:
        pod, own, pem = (Path(scratch, name) for name in ("pod.cfg", "own.cfg", "own.pem"))
        pod.write_text(POD)
        pem.write_bytes(b"".join(values.values()))
        command, strategy = [haproxy, "-f", str(pod)], {"blueGreen": {"activeService": "rollout"}}
        for name in ("web", "rollout"):
            tidelog.apply(service(name, name))
        tidelog.apply(workload("Deployment", "web", command, 2))
        tidelog.apply(workload("Rollout", "rollout", command, 2, strategy=strategy))
        pods, _ = (serving(tidelog, name, 2)["endpoints"] for name in ("web", "rollout"))
        port = serve_https(tidelog, {"web.test": "web", "rollout.test": "rollout"}, values)
        generated = Home.open(tidelog.home).router_directory / HAPROXY_CONFIGURATION
        threads = int(re.search(r"nbthread (\d+)", generated.read_text())[1])
        own.write_text(by_hand(own_port, pem, pods, threads))
        targets = ((own_port, "web.test"), (port, "web.test"), (port, "rollout.test"))
        # Linux shares the CPU out by session, and Tidelog's HAProxy has one of its own.
        with subprocess.Popen([haproxy, "-f", own], start_new_session=True) as baseline:
            try:
                rounds = [[run(*each) for each in reversed(targets)][::-1] for _ in range(ROUNDS)]
            finally:
                baseline.terminate()
    yield Figure("Threads of each HAProxy", threads)
    names = ("a HAProxy configured by hand", "an Ingress", "an Ingress to a Rollout")
    for name, runs in zip(names, zip(*rounds, strict=True), strict=True):
        yield Figure(f"Through {name}", median(each.per_second for each in runs), "req/s")
    for column, target in ((1, 0.7), (2, 0.7)):
        ratio = median(runs[column].per_second / runs[0].per_second for runs in rounds)
        what = f"Through {names[column]}, over by hand, median of {ROUNDS}"
        yield Figure(what, ratio, at_least=target)
    yield Figure("Failed requests", sum(each.failed for runs in rounds for each in runs), at_most=0)
