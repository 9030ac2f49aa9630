"""Supervising one home's NATS and services."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from tidelog.local.home.folder import NATS, SUPERVISOR, Home
from tidelog.local.home.locks import claim
from tidelog.local.home.logs import rotate_if_large, start_logging
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.programs.haproxy import router_config
from tidelog.local.programs.nats_server import become_nats_server, keep_certificate_fresh
from tidelog.local.supervision import restarts
from tidelog.local.supervision.nats_probe import NatsProbe
from tidelog.local.supervision.nats_watchdog import watch_nats
from tidelog.local.supervision.run_services import Setup, load, serve
from tidelog.local.supervision.supervisor import Supervisor
from tidelog.local.supervision.watchdog import Heartbeat
from tidelog.shared.config import GATEWAY, GatewayConfig

_RENEWAL_CHECK_SECONDS = 3600


def supervise(home: Home, nats_program: Path | None, *, one_process: bool) -> None:
    """Start and supervise the home's processes. `nats_program` is None on a joined host."""
    claim(home.lock(SUPERVISOR))
    start_logging()
    profile = home.profile
    setup = Setup(
        home.nats_url,
        home.agent,
        GatewayConfig(
            profile.api_port,
            profile.token,
            profile.metrics_token,
            local_host=profile.host,
            https=profile.https,
            nats_port=profile.nats_port,
        ),
        router_config(home, profile.host, profile.address, None),
        authority=home.authority,
        position_file=home.position_file(home.nats_url),
    )
    services = home.services
    jobs = {"services": services} if one_process else {name: (name,) for name in services}
    with Supervisor() as supervisor:
        if nats_program:
            nats = partial(become_nats_server, nats_program, home, LOOPBACK, log_to_file=True)
            # A cluster has a stricter watchdog of its own.
            probe = None if profile.cluster else NatsProbe(home, LOOPBACK)
            supervisor.start(NATS, partial(_run_with_locks, home, [NATS], nats), probe)
        _start_services(supervisor, home, setup, jobs)
        gc.enable()
        if profile.cluster:
            supervisor.start("nats-watchdog", partial(watch_nats, home))
        recorded, checked = restarts.Restarts(), time.time()
        while supervisor.wait():
            current = {
                name: restarts.Restart(child.restarts, child.last_exit)
                for child in supervisor.children
                for name in jobs.get(child.name, (child.name,))
                if child.restarts
            }
            with suppress(OSError, click.ClickException):
                rotate_if_large(home.log_file)
                if current != recorded:
                    restarts.write(home, current)
                    recorded = current
                if home.join_listener and abs(time.time() - checked) > _RENEWAL_CHECK_SECONDS:
                    checked = time.time()
                    keep_certificate_fresh(home)


def _start_services(
    supervisor: Supervisor, home: Home, setup: Setup, jobs: Mapping[str, Sequence[str]]
) -> None:
    def start(job: str) -> None:
        heartbeat = Heartbeat()
        main = partial(serve, jobs[job], setup, heartbeat)
        supervisor.start(job, partial(_run_with_locks, home, jobs[job], main), heartbeat.probe)

    # The gateway is slow to import, so it does that itself, on another core. The others are
    # imported before they fork, to share memory.
    if GATEWAY in jobs:
        start(GATEWAY)
    for name in home.services:
        if name != GATEWAY:
            load(name)
    for job in jobs:
        if job != GATEWAY:
            start(job)


def _run_with_locks(home: Home, names: Sequence[str], main: Callable[[], object]) -> None:
    """Hold a lock per name, by which `status` and `down` find the process with no supervisor."""
    gc.enable()
    for name in names:
        claim(home.lock(name))
    main()
