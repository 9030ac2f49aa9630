import json
import secrets
import subprocess

import pytest

from tests.support.compose import find_compose
from tests.support.images import base_image
from tests.support.logs import assert_log_replays
from tests.support.paths import ROOT
from tests.support.tidelog import Tidelog, clean_environment
from tidelog.local.home.ports import pick_port

IMAGE = "tidelog:test"


class Compose:
    """The repository's compose.yaml, as a project of its own on free ports."""

    def __init__(self, command, home):
        self.command = command
        self.environ = clean_environment() | {
            "COMPOSE_PROJECT_NAME": f"tidelog-test-{secrets.token_hex(3)}",
            "COMPOSE_FILE": "compose.yaml",
            "TIDELOG_IMAGE": IMAGE,
            "TIDELOG_HEALTH_INTERVAL": "2s",
            "TIDELOG_BASE_IMAGE": base_image(),
            "TIDELOG_NATS_PORT": str(pick_port()),
            "TIDELOG_API_PORT": str(pick_port()),
            "TIDELOG_SERVICE_PORTS": "{0}-{0}".format(pick_port()),
        }
        self.cli = Tidelog(home)
        """The CLI on the host, which `connect` points at this Tidelog."""

    def run(self, *args, stdin=""):
        done = subprocess.run(
            [*self.command, *args],
            cwd=ROOT,
            env=self.environ,
            input=stdin,
            capture_output=True,
            text=isinstance(stdin, str),
            check=False,
        )
        assert done.returncode == 0, f"{args}: {done.stdout}{done.stderr}"
        return done.stdout

    def tidelog(self, *args, stdin=""):
        """As a user with nothing but Docker runs it."""
        return self.run("exec", "-T", "gateway", "tidelog", *args, stdin=stdin)

    def up(self, *flags):
        self.run("up", "--detach", *flags)
        self.connect()

    def connect(self):
        self.env = json.loads(self.tidelog("env", "-o", "json"))
        self.cli.environ |= self.env

    def stop_docker_pods(self):
        """They are not part of the project, so `down` would leave them."""
        self.run("stop", "agent")
        self.run("run", "--rm", "-T", "--no-deps", "agent", "down")


def project(command, home):
    """Whatever a test has done to it, its log must verify."""
    compose = Compose(command, home)
    yield compose
    try:
        print(compose.run("logs", "--no-color", "--tail", "20"))  # pytest shows it on a failure.
        if "TIDELOG_API_URL" in compose.cli.environ:
            assert_log_replays(compose.cli)
    finally:
        compose.run("--profile", "demo", "down", "--volumes", "--remove-orphans")


@pytest.fixture(params=[pytest.param(each, marks=pytest.mark.long) for each in ("1.29", "current")])
def compose(request, tmp_path):
    command = find_compose(request.param)
    if command is None:
        pytest.skip(f"Compose {request.param} is not installed")
    yield from project(command, tmp_path)


@pytest.fixture
def any_compose(tmp_path):
    command = find_compose("current") or find_compose("1.29")
    if command is None:
        pytest.skip("Compose is not installed")
    yield from project(command, tmp_path)
