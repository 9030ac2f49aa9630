"""Starting and stopping the Tidelog in a home. These functions are `tidelog up` and `down`.

Slow imports are deferred until the supervisor is launched, so that they overlap with its start.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

import click

from tidelog.local.home import disk
from tidelog.local.home.folder import HAPROXY, HAPROXY_SUPERVISOR, NATS, SUPERVISOR, Home
from tidelog.local.home.locks import exclusively
from tidelog.local.home.ports import require_free, require_own
from tidelog.local.home.private_files import open_privately
from tidelog.local.home.profile import Profile
from tidelog.local.programs import lookup
from tidelog.local.supervision import restarts
from tidelog.shared.config import GRACE_SECONDS, HAPROXY_CONFIGURATION, SERVICES

_LAUNCH_SECONDS = 60


def start(path: Path | None = None, *, one_process: bool = False) -> Home:
    """Start a Tidelog in the background, unless it is up already, and wait until it is ready."""
    home = Home.prepare(path)
    launch(home, one_process=one_process)
    from tidelog.local.supervision.readiness import wait_until_ready

    wait_until_ready(home)
    return home


def launch(
    home: Home, *, one_process: bool = False, attached: bool = False
) -> subprocess.Popen[bytes] | None:
    """Start a home's supervisor, and return it. None if the home already has one.

    If attached, it logs to this process's standard error, and otherwise to the home's log file.
    """
    with exclusively(home.run_directory), ExitStack() as files:
        if home.pid(SUPERVISOR):
            return None
        program = None if home.profile.first_host else _find_nats_server(home)
        # Stop the orphans of a killed supervisor, since the new one could not restart them.
        _stop_processes(home)
        _preflight(home)
        log = None
        if not attached:
            log = files.enter_context(open(home.log_file, "ab", opener=open_privately))
        command = [sys.executable, "-P", "-m", "tidelog.local.supervision.daemon", str(home.path)]
        if program:
            command.append(str(program))
        if one_process:
            command.append("--one-process")
        daemon = subprocess.Popen(
            command,
            cwd=home.path,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
        with ExitStack() as on_failure:
            on_failure.callback(daemon.terminate)
            _wait(lambda: home.pid(SUPERVISOR) or daemon.poll() is not None, _LAUNCH_SECONDS)
            if not home.pid(SUPERVISOR):
                raise click.ClickException(f"The supervisor did not start. See {home.log_file}.")
            on_failure.pop_all()
        # Reap the daemon if it exits before this process does.
        Thread(target=daemon.wait, daemon=True).start()
        return daemon


def _find_nats_server(home: Home) -> Path:
    """If it is missing, the error also names HAProxy, so that both are installed in one go."""
    if home.profile.cluster:
        from tidelog.local.programs import node_version

        return node_version.find_server(home)
    try:
        return lookup.find_nats_server()
    except click.ClickException as error:
        others = [f"For Services: {why}" for why in lookup.missing(lookup.HAPROXY).values()]
        raise click.ClickException("\n".join([error.message, *others])) from None


def _preflight(home: Home) -> None:
    profile = home.profile
    if problem := disk.full_message(home):
        raise click.ClickException(f"Tidelog cannot start, as {problem}. Make room, and try again.")
    require_own(profile.address)
    if not profile.first_host:
        require_free(profile.nats_port, "NATS", "TIDELOG_NATS_PORT")
        require_free(profile.api_port, "the API", "TIDELOG_API_PORT")
        if https := profile.https:
            require_free(https.port, "HTTPS", "--https", https.address)
    if join_listener := home.join_listener:
        setting = "" if profile.cluster else "TIDELOG_JOIN_PORT"
        require_free(join_listener.port, "further hosts", setting, profile.address)
        from tidelog.local.programs.nats_server import keep_certificate_fresh

        keep_certificate_fresh(home)
    if cluster := profile.cluster:
        require_free(cluster.port, "the cluster's other nodes", "", profile.address)


def change(home: Home, profile: Profile) -> Home:
    """Save a new profile, stopping the services that use the old one. Pods keep running."""
    if profile == home.profile:
        return home
    require_own(profile.address)
    with exclusively(home.run_directory):
        _stop_processes(home)
        changed = Home(home.path, profile)
        changed.save()
    return changed


def stop(home: Home, *, keep_pods: bool = False) -> bool:
    """Stop the services and NATS, then HAProxy and the pods. Returns whether a service ran."""
    with exclusively(home.run_directory):
        was_up = _stop_processes(home)
        if not keep_pods:
            _stop_haproxy(home)
            import asyncio

            from tidelog.local.home.logs import log_only_errors
            from tidelog.services.agent.service import stop_all_pods

            log_only_errors()
            if left := asyncio.run(stop_all_pods(home.agent)):
                raise click.ClickException(
                    f"Tidelog is down, but these pods may still be running: {', '.join(left)}. "
                    "Run `tidelog down` again once the error above is fixed."
                )
        return was_up


def _stop_processes(home: Home) -> bool:
    # A supervisor stops its own children. The later steps matter only if it was killed.
    found = [
        _terminate(home, [SUPERVISOR], 2 * GRACE_SECONDS + 2),
        _terminate(home, SERVICES, GRACE_SECONDS),
        _terminate(home, [NATS], GRACE_SECONDS),
    ]
    restarts.forget(home)
    return any(found)


def _stop_haproxy(home: Home) -> None:
    ended = [_terminate(home, [name], GRACE_SECONDS + 2) for name in (HAPROXY_SUPERVISOR, HAPROXY)]
    if any(ended):
        (home.router_directory / HAPROXY_CONFIGURATION).unlink(missing_ok=True)


def _terminate(home: Home, names: Sequence[str], grace: float) -> bool:
    def alive() -> set[int]:
        return {pid for name in names if (pid := home.pid(name))}

    if not alive():
        return False
    # CONT, since a process that is paused cannot act on TERM.
    for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        for number in numbers:
            for pid in alive():
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        if _wait(lambda: not alive(), grace):
            return True
    raise click.ClickException(f"Process {min(alive())} has not ended, even after KILL.")


def _wait(condition: Callable[[], object], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
