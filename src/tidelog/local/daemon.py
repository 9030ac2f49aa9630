"""The process behind `tidelog up`: a supervisor of one home's NATS and services."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tidelog.local import restarts
from tidelog.local.haproxy import router_config
from tidelog.local.home import NATS, SUPERVISOR, Home
from tidelog.local.locks import claim
from tidelog.local.logs import bound, start_logging
from tidelog.local.nats_server import become_nats_server
from tidelog.local.ports import LOOPBACK
from tidelog.local.process import Setup, load, serve
from tidelog.local.supervisor import Supervisor
from tidelog.shared.config import SERVICES, AgentConfig, GatewayConfig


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
        router_config(home, profile.host, LOOPBACK, None),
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
                bound(home.log_file)
                if current != recorded:
                    restarts.write(home, current)
                    recorded = current


def _known_as(home: Home, names: Sequence[str], main: Callable[[], object]) -> None:
    """By these locks, `status` and `down` find a process even if its supervisor is gone."""
    for name in names:
        claim(home.lock(name))
    main()


if __name__ == "__main__":
    path, program, *flags = sys.argv[1:]
    supervise(Home.open(Path(path)), Path(program), one_process="--one-process" in flags)
