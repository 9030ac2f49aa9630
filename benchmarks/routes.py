"""The time to add a route among 1,000 hosts, over that among 100.

Each host has an Ingress of its own, with TLS from one wildcard Secret. The time runs from sending
an apply of one more to its first answer over HTTPS. Two Tidelogs take turns.
"""

import sys
import time
from contextlib import ExitStack, closing
from statistics import median
from urllib.request import Request, urlopen

from benchmarks.common import Figure, seconds_until
from benchmarks.https import (
    answers,
    connect,
    https_port,
    ingress,
    tidelog_for_ingresses,
    tls_secret,
)
from benchmarks.no_drops import APP
from benchmarks.traffic import service, serving, workload
from tests.support.ingress import key_pair

SIZES = (100, 1000)
ROUNDS = 21


def site(number):
    host = f"site-{number}.example.test"
    return host, ingress({host: "site"}, name=f"site-{number}", tls_host=host)


class Sites:
    def __init__(self, stack, size):
        tidelog = stack.enter_context(tidelog_for_ingresses())
        tidelog.apply(workload("Deployment", "web", [sys.executable, "-c", APP, "v1"], 1))
        tidelog.apply(service("site", "web"))
        tidelog.apply(tls_secret(key_pair("*.example.test")))
        serving(tidelog, "site", 1)
        tidelog.apply("\n---\n".join(site(number)[1] for number in range(size)))
        self.size, self.env = size, tidelog.env
        port = https_port(tidelog, f"site-{size - 1}")
        self.connection = stack.enter_context(closing(connect(port)))

    def add(self):
        host, text = site(self.size)
        self.size += 1
        assert not answers(self.connection, host)
        token = {"Authorization": f"Bearer {self.env['TIDELOG_TOKEN']}"}
        request = Request(f"{self.env['TIDELOG_API_URL']}/api/v1/apply", text.encode(), token)
        start = time.perf_counter()
        urlopen(request).close()
        seconds_until(lambda: answers(self.connection, host))
        seconds = time.perf_counter() - start
        time.sleep(0.2)  # The router finishes its pass, which would slow the other Tidelog's.
        return seconds


def measure():
    with ExitStack() as stack:
        both = [Sites(stack, size) for size in SIZES]
        rounds = [[each.add() for each in both] for _ in range(ROUNDS)]
    few, many = map(median, zip(*rounds, strict=True))
    for size, seconds in zip(SIZES, (few, many), strict=True):
        yield Figure(f"Among {size:,} hosts, median of {ROUNDS}", 1000 * seconds, "ms")
    yield Figure("The second over the first", many / few, at_most=2)
