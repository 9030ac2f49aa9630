"""A real `tidelog up`, in a home of its own, driven through the CLI."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.docker import clean_up_after
from tests.support.logs import assert_log_replays
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.jetstream import LOG_STREAM

TIDELOG = Path(sys.executable).with_name("tidelog")


def clean_environment():
    """The tests' environment, less whatever would point a command at the user's own Tidelog."""
    kept = ("TIDELOG_CACHE", "TIDELOG_DEBIAN_MIRROR")
    clean = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("TIDELOG_")}
    return clean | {"TIDELOG_ACME_LOOPBACK_ONLY": "1"}


def is_alive(pid):
    """A zombie is not: where nothing reaps orphans, one may stay for good."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Tidelog:
    def __init__(self, home):
        self.home = Path(home)
        # Ports of its own: the default ones may be another test's while that one is down.
        self.environ = clean_environment() | {
            "TIDELOG_HOME": str(home),
            "TIDELOG_NATS_PORT": str(pick_port()),
            "TIDELOG_API_PORT": str(pick_port()),
        }
        """What its commands run in."""
        self.prefix = []
        """What runs them on another machine."""

    def run(self, *args, input=None, check=True):  # noqa: A002 - as subprocess calls it
        done = subprocess.run(
            [*self.prefix, TIDELOG, *map(str, args)],
            input=input or "",
            env=self.environ,
            capture_output=True,
            text=True,
            timeout=90,
            check=False,
        )
        # An assertion, so that `wait_for` takes a failure as "not yet".
        assert not check or done.returncode == 0, f"{args}: {done.stdout}{done.stderr}"
        return done

    def popen(self, *args, **options):
        """For a command that keeps running. The caller ends it."""
        command = [*self.prefix, TIDELOG, *map(str, args)]
        return subprocess.Popen(command, env=self.environ, text=True, **options)

    def json(self, *args, check=True):
        return json.loads(self.run(*args, "-o", "json", check=check).stdout)

    def apply(self, text):
        return self.run("apply", "-f", "-", input=text)

    @property
    def env(self):
        """What `tidelog env` prints: its addresses and credentials."""
        return self.json("env")

    def pids(self):
        """Of NATS, the supervisor and each service. It fails unless they are all ready."""
        status = self.json("status")
        parts = {"nats": status["nats"], "supervisor": status["supervisor"], **status["services"]}
        return {name: part["pid"] for name, part in parts.items()}

    def up(self, *flags):
        return self.run("up", "--detach", *flags)

    def down(self, *flags):
        return self.run("down", *flags)

    def finish(self):
        """Verify its log, if it has one, and stop it. Verifying is quicker while it runs."""
        try:
            if any(self.home.glob(f"nats/**/{LOG_STREAM}")):
                assert_log_replays(self)
        finally:
            self.down()


@contextmanager
def kept_up(home, *flags):
    """For a fixture that several tests share."""
    tidelog = Tidelog(home)
    try:
        tidelog.up(*flags)
        yield tidelog
    finally:
        tidelog.finish()


@pytest.fixture
def stopped_tidelog(nats_program, tmp_path_factory):
    """One that has never been up. Whatever the test starts in it is stopped afterwards."""
    tidelog = Tidelog(tmp_path_factory.mktemp("home"))
    yield tidelog
    try:
        tidelog.finish()
    finally:
        clean_up_after(tidelog.home / "agent")
        log = tidelog.home / "tidelog.log"
        if log.exists():
            print(log.read_text()[-20_000:])  # pytest shows it if the test has failed.


@pytest.fixture
def tidelog(stopped_tidelog):
    stopped_tidelog.up()
    return stopped_tidelog
