"""Joining a host to a Tidelog: the invitation token, and the checks that `join` makes first."""

import asyncio
import base64
import secrets
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click
from msgspec.structs import replace

from tidelog.local.home.folder import Home, NoHome
from tidelog.local.home.profile import FirstHost
from tidelog.shared.backend.connection import ConnectionEnded, client_tls_context, connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.ports import endpoint
from tidelog.shared.runtime.health import ask_health
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.snapshots import restore
from tidelog.shared.version import VERSION

_TOLERABLE_SKEW_SECONDS = 2.0
_TIMEOUT_SECONDS = 5.0
_ASK_AGAIN = "Run `tidelog invite` on the first host, and use the whole command that it prints."


def token(password: str, authority: str) -> str:
    """Encode the agents' password and the CA certificate as an invitation token."""
    certificate = base64.urlsafe_b64encode(ssl.PEM_cert_to_DER_cert(authority)).decode()
    return f"tl1.{password}.{certificate.rstrip('=')}"


def read_token(text: str, addresses: Sequence[str], port: int) -> FirstHost:
    try:
        version, password, certificate = text.strip().split(".")
        authority = ssl.DER_cert_to_PEM_cert(base64.urlsafe_b64decode(f"{certificate}=="))
        client_tls_context(authority)
    except (ValueError, ssl.SSLError):
        raise click.ClickException(f"The token is damaged or cut short. {_ASK_AGAIN}") from None
    if version != "tl1" or not FirstHost.is_password(password):
        raise click.ClickException(f"This Tidelog cannot read the token. {_ASK_AGAIN}")
    address, *others = addresses
    return FirstHost(address, port, password, authority, secrets.token_hex(8), tuple(others))


def own_address(first: FirstHost) -> str:
    """The address by which this machine reaches the first host."""
    reason = ""
    for server in first.addresses:
        try:
            with socket.create_connection((server, first.port), _TIMEOUT_SECONDS) as probe:
                address: str = probe.getsockname()[0]
                return address
        except OSError as error:
            reason = error.strerror or str(error)
    raise _unreachable(first, reason)


def joined_home(path: Path | None = None) -> Home | None:
    """The existing home, if this host has joined before."""
    with suppress(NoHome):
        home = Home.open(path)
        if home.profile.first_host:
            return home
        raise click.ClickException(
            f"{home.path} is the home of a Tidelog of its own. To join, set TIDELOG_HOME to "
            "another folder; or run `tidelog down` and delete this one, and its log with it."
        )
    return None


def check_join(first: FirstHost, name: str, home: Home | None) -> tuple[FirstHost, list[str]]:
    """Check the token, version, host name and clock. Returns the settings to save, and warnings."""
    try:
        skew, existing_host = asyncio.run(_query_first_host(first, name))
    except ConnectionEnded as error:
        raise click.ClickException(f"{_explain(first, error)} {_ASK_AGAIN}") from None
    except Unavailable as error:
        raise _unreachable(first, str(error)) from None
    except Damaged as error:
        raise click.ClickException(f"On the first host, {error}") from None
    if home and (before := home.profile.first_host):
        first = replace(first, machine=before.machine)
        known = existing_host and existing_host.spec.machine == before.machine
        if name != home.profile.host or not (known or first.authority == before.authority):
            raise click.ClickException(
                f"{home.path} has joined {before.address} as {home.profile.host}. To take another "
                "name, or join another Tidelog, run `tidelog down` and delete that folder first."
            )
    if existing_host and (problem := existing_host.name_conflict(first.machine)):
        raise click.ClickException(
            f"Cannot join: {problem}. Give another with --name; or, if that machine is gone for "
            f"good, run `tidelog delete host {name}` on the first host."
        )
    if abs(skew) <= _TOLERABLE_SKEW_SECONDS:
        return first, []
    return first, [
        (
            f"this machine's clock is {abs(skew):.0f}s {'ahead of' if skew > 0 else 'behind'} the "
            "first host's, so its pods' metrics will count at the wrong time, or not at all. "
            "Set both by NTP."
        )
    ]


async def _query_first_host(first: FirstHost, name: str) -> tuple[float, Host | None]:
    """Return how far this machine's clock is ahead, and any existing Host with this name."""
    tls = client_tls_context(first.authority)
    timeout = _TIMEOUT_SECONDS * len(first.addresses)
    async with connect(first.url, name="join", tls=tls, timeout=timeout) as connection:
        backend = await nats_backend(connection)
        asked = time.time()
        health = await ask_health(backend.bus, GROUP_MANAGER, _TIMEOUT_SECONDS)
        if health.pid is None:
            raise click.ClickException(
                f"The first host is not ready: {GROUP_MANAGER}: {health.problem}."
            )
        if health.version != VERSION:
            raise click.ClickException(
                f"The first host runs Tidelog {health.version}, and this is {VERSION}. "
                "Install the same version on both."
            )
        # The reply was made between `asked` and now, so only a time outside that range is skew.
        skew = min(max(health.time, asked), time.time()) - health.time
        replica = Replica(backend.log)
        await restore(backend, replica.world)
        await _catch_up(replica)
        return skew, next((host for host in replica.world.all(Host) if host.name == name), None)


async def _catch_up(replica: Replica) -> None:
    tasks = [asyncio.create_task(job) for job in (replica.follow(), replica.catch_up())]
    done, waiting = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in waiting:
        task.cancel()
    await asyncio.gather(*waiting, return_exceptions=True)
    done.pop().result()


def _explain(first: FirstHost, error: ConnectionEnded) -> str:
    server = endpoint(first.address, first.port)
    if "authorization violation" in str(error).lower():
        return f"{server} refused the token."
    if "certificate has expired" in str(error) or "not yet valid" in str(error):
        return (
            f"The certificate of {server} is not valid by this machine's clock. Check both clocks."
        )
    return f"{server} is not the server that the token names, so nothing was sent to it."


def _unreachable(first: FirstHost, reason: str) -> click.ClickException:
    return click.ClickException(
        f"Cannot reach the first host at {endpoint(first.address, first.port)}: {reason}. "
        "Check that Tidelog is up there, and that no firewall closes that TCP port."
    )
