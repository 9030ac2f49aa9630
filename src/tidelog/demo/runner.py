"""Runs the demo: starts a temporary Tidelog, publishes a queue's depth, and prints each command."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeVar

import click

from tidelog.local.home.folder import Home
from tidelog.local.programs import lookup
from tidelog.local.supervision import control

T = TypeVar("T")
Json = dict[str, Any]

_HERE = Path(__file__).parent
_TIMEOUT_SECONDS = 40
_SAMPLE_SECONDS = 0.25


class Runner:
    def __init__(self, home: Home, no_haproxy: str) -> None:
        self.home = home
        self.no_haproxy = no_haproxy
        """Why there is no HAProxy and how to get one, or nothing if there is one."""
        self.queue_depth: float | None = None
        """Published four times a second, as an application would."""
        self._environ = {k: v for k, v in os.environ.items() if not k.startswith("TIDELOG_")}
        self._environ["TIDELOG_HOME"] = str(home.path)
        self._step_number = 0

    def heading(self, title: str) -> None:
        self._step_number += 1
        click.secho(f"\n{self._step_number}. {title}", bold=True)

    def say(self, text: str) -> None:
        for line in text.splitlines():
            click.echo(f"   {line}".rstrip())

    def prompt(self, command: str) -> None:
        self.say(click.style(f"$ {command}", fg="cyan"))

    def tidelog(self, arguments: str) -> None:
        """Show a command, run it, and show what it prints."""
        self.prompt(f"tidelog {arguments}")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "tidelog", *shlex.split(arguments)],
            cwd=self.home.path,
            env=self._environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.say(done.stdout)
        if done.returncode:
            raise click.ClickException("The demo stops here, as that command failed.")

    def write_manifest(self, name: str, version: str = "v1") -> None:
        command = json.dumps([sys.executable, "-I", str(_HERE / "app.py")])
        text = (_HERE / name).read_text().replace("value: v1", f"value: {version}")
        (self.home.path / name).write_text(text.replace("[PYTHON, APP]", command))

    def curl(self, address: str) -> None:
        self.prompt(f"curl {address}")
        self.say(_fetch(address, "GET", "/").decode())

    def send_requests(self, address: str, number: int) -> None:
        """Send traffic, ignoring failed requests."""
        for _ in range(number):
            with suppress(OSError, HTTPException):
                _fetch(address, "GET", "/")

    def read(self, route: str) -> Json:
        answer: Json = json.loads(self._api("GET", route))
        return answer

    def get(self, kind: str) -> list[Json]:
        return list(self.read(f"resources?resource={kind}")["items"])

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError, HTTPException):
                if outcome := condition():
                    return outcome
            time.sleep(0.05)
        raise click.ClickException(f"The demo timed out waiting for {what}.")

    def publish_until(self, finished: Event) -> None:
        while not finished.wait(_SAMPLE_SECONDS):
            if self.queue_depth is not None:
                sample = {"namespace": "shop", "name": "QueueDepth", "value": self.queue_depth}
                with suppress(OSError, HTTPException):
                    self._api("POST", "metrics", json.dumps(sample))

    def _api(self, method: str, route: str, body: str | None = None) -> bytes:
        address, token = self.home.api_url.removeprefix("http://"), self.home.profile.token
        return _fetch(address, method, f"/api/v1/{route}", body, Authorization=f"Bearer {token}")


def _fetch(address: str, method: str, path: str, body: str | None = None, **headers: str) -> bytes:
    connection = HTTPConnection(address, timeout=10)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise HTTPException(response.status)
        return response.read()
    finally:
        connection.close()


@contextmanager
def start_demo(*, keep: bool) -> Iterator[Runner]:
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in stop_signals:
        signal.signal(number, signal.default_int_handler)
    missing = lookup.missing(lookup.NATS_SERVER, lookup.HAPROXY)
    if lookup.NATS_SERVER in missing:
        raise click.ClickException("\n".join(missing.values()))
    home = Home.prepare(Path(tempfile.mkdtemp(prefix="tidelog-demo-")))
    finished, keep_running = Event(), False
    try:
        runner = Runner(control.start(home.path), missing.get(lookup.HAPROXY, ""))
        Thread(target=runner.publish_until, args=(finished,), daemon=True).start()
        yield runner
        keep_running = keep
    finally:
        finished.set()
        if not keep_running:
            for number in stop_signals:
                signal.signal(number, signal.SIG_IGN)
            control.stop(home)
            shutil.rmtree(home.path)
    if keep_running:
        click.echo("\nIt is still running, and its manifests are in its home. To explore:")
        runner.say(f"export TIDELOG_HOME={shlex.quote(str(home.path))}")
        for arguments in ("get all", "log", "down"):
            runner.say(f"{shlex.quote(sys.argv[0])} {arguments}")
    else:
        click.echo("\nEverything is stopped and cleaned up. Use --keep to leave it running.")
