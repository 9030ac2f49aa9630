"""A home's HAProxy, and the small supervisor that keeps it running.

Neither is a child of a service or of `up`, so traffic flows while all of those are down.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NoReturn

import click

from tidelog.local.home.folder import HAPROXY, HAPROXY_SUPERVISOR, Home
from tidelog.local.home.locks import claim
from tidelog.local.home.logs import rotate_if_large, start_logging
from tidelog.local.home.private_files import open_privately
from tidelog.local.programs import lookup
from tidelog.local.supervision.supervisor import Supervisor
from tidelog.shared.config import HAPROXY_CONFIGURATION, HAPROXY_MASTER_SOCKET, RouterConfig

_LOG_FILE = "haproxy.log"


def router_config(home: Home, host: str, address: str, published: range | None) -> RouterConfig:
    start = None if published else partial(_start, home)
    local_only = bool(home.profile.first_host) and not home.profile.router
    directory, machine = home.router_directory, home.agent.machine
    return RouterConfig(host, directory, _find, start, address, published, local_only, machine)


def _find() -> Path:
    try:
        return lookup.find(lookup.HAPROXY)
    except click.ClickException as error:
        raise OSError(error.message) from error


def _start(home: Home) -> None:
    if home.pid(HAPROXY_SUPERVISOR):
        return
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


def supervise(home: Home, ready_file: Path | None = None) -> None:
    """Run HAProxy with the router's latest configuration, and restart it whenever it exits."""
    try:
        claim(home.lock(HAPROXY_SUPERVISOR))
    except OSError:
        sys.exit(f"{home.path} already has a HAProxy.")
    start_logging()
    program = lookup.find(lookup.HAPROXY)
    with Supervisor() as supervisor:
        supervisor.start(HAPROXY, partial(_exec_haproxy, program, home))
        while supervisor.wait():
            with suppress(OSError):
                rotate_if_large(home.router_directory / _LOG_FILE)
                if ready_file and supervisor.children[0].process:
                    ready_file.touch()


def _exec_haproxy(program: Path, home: Home) -> NoReturn:
    claim(home.lock(HAPROXY))
    os.chdir(home.router_directory)
    while not Path(HAPROXY_CONFIGURATION).exists():
        time.sleep(0.1)
    master = f"unix@{HAPROXY_MASTER_SOCKET},mode,600"
    os.execv(program, [str(program), "-W", "-S", master, "-f", HAPROXY_CONFIGURATION])  # noqa: S606


if __name__ == "__main__":
    supervise(Home.open(Path(sys.argv[1])))
