"""The process behind `tidelog up`: a supervisor of one home's NATS and services."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tidelog.local import restarts
from tidelog.local.home import NATS, SUPERVISOR, Home
from tidelog.local.locks import claim
from tidelog.local.nats_server import become_nats_server
from tidelog.local.ports import LOOPBACK
from tidelog.local.process import Setup, load, serve, start_logging
from tidelog.local.supervisor import Supervisor
from tidelog.shared.config import SERVICES, AgentConfig, GatewayConfig

MAX_LOG_BYTES = 8 * 2**20


def supervise(home: Home, nats_program: Path, *, one_process: bool) -> None:
    claim(home.lock(SUPERVISOR))
    start_logging()
    profile = home.profile
    setup = Setup(
        home.nats_url,
        AgentConfig(profile.host, home.agent_directory),
        GatewayConfig(
            profile.api_port, profile.token, profile.metrics_token, local_host=profile.host
        ),
    )
    jobs = {"services": SERVICES} if one_process else {name: (name,) for name in SERVICES}
    nats = partial(become_nats_server, nats_program, home, LOOPBACK, log_to_file=True)
    with Supervisor() as supervisor:
        supervisor.start(NATS, partial(_known_as, home, [NATS], nats))
        for name in SERVICES:
            load(name)
        for job, names in jobs.items():
            supervisor.start(job, partial(_known_as, home, names, partial(serve, names, setup)))
        recorded = restarts.Restarts()
        while supervisor.wait():
            current = {
                name: restarts.Restart(child.restarts, child.last_exit)
                for child in supervisor.children
                for name in jobs.get(child.name, (child.name,))
                if child.restarts
            }
            with suppress(OSError):
                _bound(home.log_file)
                if current != recorded:
                    restarts.write(home, current)
                    recorded = current


def _known_as(home: Home, names: Sequence[str], main: Callable[[], object]) -> None:
    """By these locks, `status` and `down` find a process even if its supervisor is gone."""
    for name in names:
        claim(home.lock(name))
    main()


def _bound(log: Path) -> None:
    """Copy and truncate, since each process appends by a descriptor of its own.

    Through a pipe to the supervisor, they would all fail if it were killed.
    """
    with suppress(FileNotFoundError):
        if log.stat().st_size > MAX_LOG_BYTES:
            try:
                shutil.copy(log, f"{log}.1")
            finally:
                os.truncate(log, 0)


if __name__ == "__main__":
    path, program, *flags = sys.argv[1:]
    supervise(Home.open(Path(path)), Path(program), one_process="--one-process" in flags)
