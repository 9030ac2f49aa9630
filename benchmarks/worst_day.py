"""What examples/shop loses while each part of Tidelog in turn is paused, and then killed.

Four clients each place an order and read the sales, through the Ingress, at 20 requests a second
in all. They try nothing again. First come the proxies: HAProxy, and the forwarders by which the app
reaches its database and queue. Then comes the control plane, while one release follows another.
Each part is paused for longer than a leader may be silent. At the end, the rows are compared with
the orders that were acknowledged.
"""

import http.client
import os
import signal
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event

import psutil

from benchmarks.common import Figure
from tests.support.docker import docker, made_by
from tests.support.example_shop import Shop
from tests.support.waiting import wait_for
from tidelog.local.home.folder import HAPROXY, HAPROXY_SUPERVISOR, NATS, SUPERVISOR, Home
from tidelog.services.agent.names.forwarders import KEY_LABEL
from tidelog.shared.config import SERVICES

CLIENTS, PAUSE_SECONDS, PATIENCE_SECONDS = 4, 6, 300
CONTROL_PLANE = (NATS, *SERVICES, HAPROXY_SUPERVISOR, SUPERVISOR)


class Customers:
    def __init__(self, shop):
        self.ordered, self.failures = set(), []
        self.answered = [0] * CLIENTS
        self._port = int(shop.tidelog.environ["TIDELOG_HTTP_PORT"])
        self._host = "shop.localhost"

    def visit(self, client, done):
        web = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        with closing(web):
            for number in count():
                if done.wait(0.2):
                    return
                method, item = ("GET", "POST")[number % 2], f"{client}-{number}"
                try:
                    web.request(method, f"/{item}", headers={"Host": self._host})
                    response = web.getresponse()
                    response.read()
                except (OSError, http.client.HTTPException) as error:
                    self.failures.append(type(error).__name__)
                    web.close()
                    continue
                if response.status == 202:
                    self.ordered.add(item)
                if response.status in {200, 202}:
                    self.answered[client] += 1
                else:
                    self.failures.append(response.status)

    def carry_on(self):
        """Wait until every client has had several more answers."""
        before = list(self.answered)
        wait_for(
            lambda: all(now > then + 4 for now, then in zip(self.answered, before, strict=True)),
            PATIENCE_SECONDS,
        )


@contextmanager
def in_background(*jobs):
    """Each job is given an event that tells it to end."""
    done = Event()
    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(job, done) for job in jobs]
        try:
            yield
        finally:
            done.set()
    for job in running:
        job.result()


def measure():
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as folder:
        shop = Shop(Path(folder))
        try:
            shop.tidelog.up()
            first = _deploy(shop, price=10)
            assert first.returncode == 0, first.stdout
            yield from _break_everything(shop, Home.open(shop.tidelog.home))
        finally:
            shop.remove()


def _break_everything(shop, home):
    customers, releases = Customers(shop), []

    def release(done):
        while not done.is_set():
            releases.append(_deploy(shop, price=11 + len(releases)))

    def survive(what, fault, in_flight=0):
        fault()
        wait_for(lambda: shop.tidelog.json("status"), PATIENCE_SECONDS)
        customers.carry_on()
        failures = Counter(customers.failures.pop() for _ in range(len(customers.failures)))
        what = f"Requests lost to {what} {dict(failures) or ''}"
        return Figure(what, failures.total(), at_most=in_flight)

    def kill_part(name):
        pid = _pid(home, name)
        os.kill(pid, signal.SIGKILL)
        if name == SUPERVISOR:  # Nothing watches it.
            wait_for(lambda: not home.pid(name))
            shop.tidelog.up()
        wait_for(lambda: home.pid(name) not in {None, pid}, PATIENCE_SECONDS)

    with in_background(*(partial(customers.visit, client) for client in range(CLIENTS))):
        for name, pids in _proxies(home):
            yield survive(f"a pause of {name}", partial(_pause, *pids()))
            yield survive(f"a kill of {name}", partial(_kill, *pids()), in_flight=CLIENTS)
        with in_background(release):
            for name in CONTROL_PLANE:
                yield survive(f"a pause of {name}", partial(_pause, _pid(home, name)))
                yield survive(f"a kill of {name}", partial(kill_part, name))
    yield Figure("Requests lost after the last fault", len(customers.failures), at_most=0)
    failed = [each.stdout for each in releases if each.returncode]
    print(*failed, sep="\n", end="")
    yield Figure("Releases meanwhile", len(releases))
    yield Figure("  Those that failed", len(failed), at_most=0)
    yield Figure("Requests answered", sum(customers.answered))
    with suppress(AssertionError):
        wait_for(lambda: customers.ordered <= set(_rows(shop)), 60)
    rows = _rows(shop)
    yield Figure("Orders acknowledged", len(customers.ordered), at_least=1)
    yield Figure("  Those with no row", len(customers.ordered - set(rows)), at_most=0)
    yield Figure("  Those with two", len(rows) - len(set(rows)), at_most=0)


def _deploy(shop, price):
    values = (shop.folder / ".env.example").read_text()
    (shop.folder / ".env").write_text(values.replace("PRICE=10", f"PRICE={price}"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with shop.tidelog.popen("deploy", cwd=shop.folder, **pipes) as deploy:
        output = deploy.stdout.read()
    return subprocess.CompletedProcess(deploy.args, deploy.returncode, output)


def _pid(home, name):
    return wait_for(lambda: home.pid(name), PATIENCE_SECONDS)


def _proxies(home):
    """Each one's name, and a function that finds its processes."""

    def workers():
        return [each.pid for each in psutil.Process(_pid(home, HAPROXY)).children()]

    def forwarders():
        own = made_by(home.agent_directory)
        listed = docker("ps", "--quiet", "--filter", f"label={KEY_LABEL}").split()
        masters = docker("inspect", "--format", "{{.State.Pid}}", *set(own) & set(listed)).split()
        found = [psutil.Process(int(pid)) for pid in masters]
        # Docker's process ids are ours only if its engine shares our process namespace.
        assert all(each.cmdline()[0].startswith("/haproxy/") for each in found)
        return [each.pid for master in found for each in (master, *master.children())]

    yield "HAProxy's master", lambda: [_pid(home, HAPROXY)]
    yield "HAProxy's workers", workers
    yield "the forwarders", forwarders


def _signal(number, pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _pause(*pids):
    _signal(signal.SIGSTOP, pids)
    try:
        time.sleep(PAUSE_SECONDS)
    finally:
        _signal(signal.SIGCONT, pids)


def _kill(*pids):
    _signal(signal.SIGKILL, pids)


def _rows(shop):
    [pod] = shop.tidelog.json("get", "pods", "-n", shop.name, "-l", "app=db")["items"]
    query = ("psql", "--tuples-only", "--command", "SELECT item FROM orders")
    return docker("exec", pod["status"]["containerID"], *query).split()
