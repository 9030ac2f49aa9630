import json
import os
import secrets
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.support.images import base_image
from tests.support.logs import assert_log_replays
from tests.support.paths import ROOT
from tests.support.tidelog import Tidelog, clean_environment
from tidelog.local.home.ports import pick_port

IMAGE = "tidelog:test"


@cache
def find_compose(generation):
    """The command for Compose 1, or for a later one."""
    programs = [Path(folder, "docker-compose") for folder in os.get_exec_path()]
    for command in (["docker", "compose"], *([path] for path in programs if path.exists())):
        done = subprocess.run(
            [*command, "version", "--short"], capture_output=True, text=True, check=False
        )
        if done.returncode == 0 and done.stdout.startswith("1.") == (generation == "1.29"):
            return command
    return None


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
        """The CLI on the host, which `up` points at this Tidelog."""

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
        self.env = json.loads(self.tidelog("env", "-o", "json"))
        self.cli.environ |= self.env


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
