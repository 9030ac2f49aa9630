"""A real Tidelog that serves the `web` Deployment, under requests and commands."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.load import Commands, Requests, api, notes, web
from tests.support.waiting import wait_for


def pods(tidelog):
    """The status of each of web's, once they are all ready. A rollout ends before its old pods."""
    tidelog.run("rollout", "status", "deployment/web")
    found = [pod["status"] for pod in tidelog.json("get", "pods", "-l", "app=web")["items"]]
    assert all(pod["ready"] and pod["reason"] != "Terminating" for pod in found)
    return found


def serve(tidelog, port, **options):
    def listens():
        status = tidelog.json("get", "svc", "web")["status"]
        return status.get("address") and len(status.get("endpoints", ())) == len(pods(tidelog))

    tidelog.apply(web("v0", port, **options))
    wait_for(listens, 60)


def whole(tidelog):
    return wait_for(lambda: tidelog.json("status"), 60)


@contextmanager
def under_load(tidelog, port, machine=None, may_fail=0):
    acknowledged = set()
    with (
        Requests(f"127.0.0.1:{port}", machine=machine) as requests,
        Commands(api(tidelog), acknowledged, machine) as commands,
    ):
        requests.carry_on()
        yield SimpleNamespace(requests=requests, commands=commands)
        whole(tidelog)
        commands.carry_on()
        requests.carry_on()
    assert len(requests.failures) <= may_fail, requests.failures
    assert acknowledged <= notes(tidelog)
    tidelog.run("verify")
    assert "DrainTimedOut" not in tidelog.run("log", "-o", "json").stdout


def serving_pids(tidelog):
    """HAProxy's process id, and those of the pods."""

    def read():
        haproxy = tidelog.json("status")["services"]["router"]["details"].get("haproxy")
        assert haproxy
        return haproxy["pid"], sorted(pod["pid"] for pod in pods(tidelog))

    return wait_for(read)
