"""compose.cluster.yaml, driven from the host over HTTPS as its guide says."""

import json

import pytest

from tests.support.docker import docker
from tests.support.load import Commands, Requests, notes, web
from tests.support.waiting import wait_for
from tidelog.cli.client import Client
from tidelog.local.home.access import ApiAccess
from tidelog.local.home.ports import pick_port

pytestmark = [pytest.mark.docker, pytest.mark.long, pytest.mark.timeout(900)]

NUMBERS = (1, 2, 3)


def test_the_container_that_leads_is_killed_and_restarted_under_load(
    any_compose, tmp_path, monkeypatch
):
    def on(number, *command):
        return compose.run("exec", "-T", f"node-{number}", *command)

    def whole():
        return wait_for(lambda: json.loads(on(1, "tidelog", "status", "-o", "json")), 120)

    def serves_everywhere():
        status = cli.json("get", "svc", "web")["status"]
        addresses = [port.get("address") for port in status.get("ports", ())]
        return len(status.get("endpoints", ())) == len(list(filter(None, addresses))) == 3

    compose, cli = any_compose, any_compose.cli
    https, served = ({number: pick_port() for number in NUMBERS} for _ in range(2))
    compose.environ["COMPOSE_FILE"] = "compose.cluster.yaml"
    for number in NUMBERS:
        compose.environ[f"TIDELOG_HTTPS_PORT_{number}"] = str(https[number])
        compose.environ[f"TIDELOG_SERVICE_PORT_{number}"] = str(served[number])
    compose.run("up", "--detach", "--build")

    nodes = whole()["nodes"]
    victim = next(n for n in NUMBERS if "TIDELOG_LOG" in nodes[f"node-{n}"]["leads"])
    others = [number for number in NUMBERS if number != victim]
    authority = tmp_path / "authority.pem"
    authority.write_text(on(1, "openssl", "x509", "-in", "/var/lib/tidelog/authority.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    token = json.loads(on(1, "tidelog", "env", "-o", "json"))["TIDELOG_TOKEN"]
    url = f"https://127.0.0.1:{https[others[0]]}"
    cli.environ |= {"TIDELOG_API_URL": url, "TIDELOG_TOKEN": token, "SSL_CERT_FILE": str(authority)}
    wait_for(lambda: cli.json("get", "hosts"), 60)
    cli.apply(web("v1", 30080, replicas=3, public=True, python="python3"))
    wait_for(serves_everywhere, 90)

    acknowledged, lengths = set(), (0.05, 0.5)
    with (
        Requests(*(f"127.0.0.1:{served[n]}" for n in others), lengths=lengths) as requests,
        Commands(Client(access=ApiAccess(url, token)), acknowledged) as commands,
    ):
        requests.carry_on()
        commands.carry_on()
        compose.run("kill", f"node-{victim}")
        commands.carry_on()
        compose.run("up", "--detach", "--no-deps", f"node-{victim}")
        whole()
        wait_for(serves_everywhere, 90)
        requests.carry_on()
    # Only a request that the victim's pod had, or that was sent on a connection to it.
    assert len(requests.failures) <= len(others) * len(lengths)
    with Requests(f"127.0.0.1:{served[victim]}") as requests:
        requests.carry_on()

    cli.environ["TIDELOG_API_URL"] = f"https://127.0.0.1:{https[victim]}"
    assert acknowledged <= wait_for(lambda: notes(cli), 60)
    container = compose.run("ps", "-q", f"node-{victim}").strip()
    wait_for(lambda: docker("inspect", "-f", "{{.State.Health.Status}}", container) == "healthy")
