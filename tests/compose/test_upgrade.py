"""A release that runs under its own Compose files is upgraded as docs/compose.md says."""

import os

import pytest

from tests.support.docker import docker
from tests.support.guides import Terminal, transcript
from tests.support.load import Requests
from tests.support.paths import ROOT
from tests.support.releases import RELEASES, check_out
from tests.support.serving import whole
from tests.support.upgrading import in_docker, pause_a_canary, phase, running, samples, to_script
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.docker, pytest.mark.long, pytest.mark.timeout(900)]

WITH_OLD_CODE = """
FROM {image}
COPY --chown=10001 . /release
RUN python3 -m compileall -q /release/src /release/services /release/shared
ENV PYTHONPATH=/release/src
"""
"""Quicker than the release's own Dockerfile, which would install the dependencies again."""


def files(folder):
    return os.pathsep.join(str(folder / name) for name in ("compose.yaml", "compose.docker.yaml"))


def consecutive_ports(count):
    while True:
        first = pick_port()
        ports = range(first, first + count)
        if all(pick_port(port) == port for port in ports[1:]):
            return ports


def version(cli, service):
    return cli.json("status", check=False)["services"][service].get("version")


@pytest.fixture(params=RELEASES)
def release(request, any_compose, tmp_path_factory):
    """Its version. The project has its image and its files, and is not yet up."""
    compose, folder = any_compose, tmp_path_factory.mktemp("release")
    check_out(RELEASES[request.param], folder)
    compose.run("build")
    (folder / "Dockerfile").write_text(WITH_OLD_CODE.format(image=compose.environ["TIDELOG_IMAGE"]))
    image = f"tidelog:test-from-{request.param}"
    docker("build", "--quiet", "--tag", image, folder)
    compose.environ |= {"TIDELOG_IMAGE": image, "COMPOSE_FILE": files(folder)}
    yield request.param
    compose.stop_docker_pods()


def test_only_process_pods_restart_and_only_with_the_agent(release, any_compose, tmp_path):
    compose, cli = any_compose, any_compose.cli
    box_port, *shop_ports = consecutive_ports(3)
    compose.environ["TIDELOG_SERVICE_PORTS"] = f"{box_port}-{shop_ports[-1]}"
    compose.up()
    assert version(cli, "registry") == version(cli, "agent") == release
    cli.run("create", "secret", "generic", "words", "--from-literal", "WORD=sesame")
    cli.run("publish", "Depth", 1)
    cli.apply(in_docker(box_port))
    pause_a_canary(cli, shop_ports, python="python3")
    wait_for(lambda: samples(cli) == 1)
    before, haproxy = running(cli), compose.run("ps", "-q", "haproxy")
    (box_pod,) = (p["metadata"]["uid"] for p in cli.json("get", "pods", "-l", "app=box")["items"])

    def check_that_the_canary_is_paused():
        with Requests(f"127.0.0.1:{shop_ports[0]}") as shop:
            wait_for(lambda: shop.answers.keys() == {"stable", "canary"})
        assert phase(cli) == "Paused"

    compose.environ["COMPOSE_FILE"] = files(ROOT)
    terminal = Terminal(tmp_path, compose.environ, compose.command)
    *steps, replace_the_agent = transcript("docs/compose.md", "Upgrading")
    with Requests(f"127.0.0.1:{box_port}", connect=to_script) as box:
        with Requests(f"127.0.0.1:{shop_ports[0]}") as shop:
            terminal.follow(steps)
            wait_for(lambda: version(cli, "router") == VERSION, 60)
            shop.carry_on()
        assert (shop.failures, running(cli)) == ([], before)

        terminal.run(*replace_the_agent)
        assert whole(cli)["services"]["agent"]["version"] == VERSION
        restarts = {uid: int(uid != box_pod) for uid in before}
        wait_for(lambda: {uid: count for uid, (_, count) in running(cli).items()} == restarts, 60)
        assert running(cli)[box_pod] == before[box_pod]
        check_that_the_canary_is_paused()
        assert samples(cli) == 1

        # The old HAProxy takes a pod that the new agent starts, with the old Secret.
        cli.run("rollout", "restart", "deploy/box")
        wait_for(lambda: box_pod not in running(cli), 90)
        box.carry_on()
    assert (box.failures, set(box.answers)) == ([], {"sesame"})
    assert compose.run("ps", "-q", "haproxy") == haproxy

    compose.up()
    assert compose.run("ps", "-q", "haproxy") != haproxy
    check_that_the_canary_is_paused()
