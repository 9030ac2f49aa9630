"""A home's HAProxy, and the small supervisor that keeps it running.

Neither is a child of a service or of `up`, so traffic flows while all of those are down.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NoReturn

import click
import psutil

from tidelog.local.home.folder import HAPROXY, HAPROXY_SUPERVISOR, Home
from tidelog.local.home.locks import claim
from tidelog.local.home.logs import rotate_if_large, start_logging
from tidelog.local.home.private_files import open_privately
from tidelog.local.programs import haproxy_watchdog, lookup
from tidelog.local.supervision.supervisor import Supervisor
from tidelog.shared.config import (
    HAPROXY_CONFIGURATION,
    HAPROXY_HANDOVER_SOCKET,
    HAPROXY_MASTER_SOCKET,
    RouterConfig,
)

_LOG_FILE = "haproxy.log"
_WATCHDOG = "haproxy-watchdog"
_START_SECONDS = 5.0


def router_config(home: Home, host: str, address: str, published: range | None) -> RouterConfig:
    start = None if published else partial(_start, home)
    local_only = bool(home.profile.first_host) and not home.profile.router
    directory, machine = home.router_directory, home.agent.machine
    acme, ingress = home.profile.acme, home.profile.ingress
    return RouterConfig(
        host,
        directory,
        _find,
        start,
        address,
        published,
        local_only,
        machine,
        acme=acme,
        ingress=ingress,
    )


def _find() -> Path:
    try:
        return lookup.find(lookup.HAPROXY)
    except click.ClickException as error:
        raise OSError(error.message) from error


def _start(home: Home) -> None:
    """Start the supervisor, unless it is running. It adopts an HAProxy that is."""
    supervisor = home.pid(HAPROXY_SUPERVISOR)
    if home.pid(_WATCHDOG):
        return
    if supervisor:
        # It is 0.1.0's, which has no watchdog. On SIGTERM it would stop HAProxy too.
        os.kill(supervisor, signal.SIGKILL)
    with open(home.router_directory / _LOG_FILE, "ab", opener=open_privately) as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(home.path)],
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + _START_SECONDS
    while process.returncode is None and not home.pid(_WATCHDOG) and time.monotonic() < deadline:
        time.sleep(0.01)


def supervise(home: Home, ready_file: Path | None = None) -> None:
    """Run HAProxy with the router's latest configuration, and restart it if it exits or hangs."""
    try:
        claim(home.lock(_WATCHDOG))
        claim(home.lock(HAPROXY_SUPERVISOR))
    except OSError:
        sys.exit(f"{home.path} already has a HAProxy.")
    start_logging()
    program = lookup.find(lookup.HAPROXY)
    with Supervisor() as supervisor:
        supervisor.start(HAPROXY, partial(_exec_haproxy, program, home))
        supervisor.start(_WATCHDOG, partial(haproxy_watchdog.watch, home, os.getpid(), ready_file))
        while supervisor.wait():
            with suppress(OSError):
                rotate_if_large(home.router_directory / _LOG_FILE)
        descendants = psutil.Process().children(recursive=True)
    # A worker that hangs would outlive its master, and keep the Services' ports.
    haproxy_watchdog.kill(descendants)


def _exec_haproxy(program: Path, home: Home) -> NoReturn:
    supervisor = os.getppid()
    # An earlier supervisor's HAProxy may still be serving.
    while home.pid(HAPROXY):
        time.sleep(0.1)
        if os.getppid() != supervisor:
            sys.exit()
    claim(home.lock(HAPROXY))
    os.chdir(home.router_directory)
    while not Path(HAPROXY_CONFIGURATION).exists():
        time.sleep(0.1)
    master = f"unix@{HAPROXY_MASTER_SOCKET},mode,600"
    command = [str(program), "-W", "-S", master, "-f", HAPROXY_CONFIGURATION]
    if Path(HAPROXY_HANDOVER_SOCKET).exists():
        command += ["-x", HAPROXY_HANDOVER_SOCKET]  # The router has kept the ports open.
    os.execv(program, command)  # noqa: S606


if __name__ == "__main__":
    supervise(Home.open(Path(sys.argv[1])))
