"""The private nats-server that holds a home's log.

Its client port cannot require TLS of remote clients only, so that port stays on loopback. Joined
hosts connect to its WebSocket port, which requires TLS. A cluster's nodes connect to each other on
a third port, with mutual TLS under the cluster's private CA.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from tidelog.local.home.folder import NATS, Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.home.private_files import write_privately
from tidelog.local.home.profile import AGENT_USER, METRICS_USER, NATS_USER, Cluster
from tidelog.local.programs import node_version
from tidelog.local.programs.lookup import NATS_SERVER, dotted, install_advice, parse_version
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.backend.jetstream import LOG_STREAM, VAULT_BUCKET
from tidelog.shared.backend.snapshots import SNAPSHOT_STREAM
from tidelog.shared.backend.subjects import SAMPLES
from tidelog.shared.config import GROUP_MANAGER, POLICY
from tidelog.shared.messages import pod_access
from tidelog.shared.ports import endpoint

_LOG_FILE = "nats.log"
_PROBE_SECONDS = 0.5


def log_file(home: Home) -> Path:
    return home.nats_directory / _LOG_FILE


def become_nats_server(program: Path, home: Home, listen: str, *, log_to_file: bool) -> NoReturn:
    """Exec nats-server. The passwords go in a file, since anyone can read a command line."""
    if home.profile.cluster:
        # By a restart, the program may have been replaced, or the other nodes' version changed.
        try:
            program = node_version.find_server(home)
        except click.ClickException as error:
            sys.exit(error.message)
    file = home.nats_directory / "nats.conf"
    try:
        write_privately(file, _configuration(home, listen, log_to_file=log_to_file).encode())
    except OSError as error:
        sys.exit(f"NATS cannot start, as {file} cannot be written: {error.strerror}.")
    os.execv(program, [program.name, "--config", str(file)])  # noqa: S606


def answers(home: Home, address: str) -> bool:
    """The liveness probe. It speaks the protocol itself, as a supervisor has no event loop."""
    login = {"user": NATS_USER, "pass": home.profile.nats_password, "verbose": False}
    # A cluster without a leader does not answer for its streams, and that is no node's fault.
    question, answer = (
        ("PING", b"PONG")
        if home.profile.cluster
        else (
            f"SUB _INBOX.probe 1\r\nPUB $JS.API.STREAM.INFO.{LOG_STREAM} _INBOX.probe 0\r\n",
            b"MSG",
        )
    )
    with (
        suppress(OSError),
        socket.create_connection((address, home.profile.nats_port), _PROBE_SECONDS) as link,
        link.makefile("rb") as lines,
    ):
        link.sendall(f"CONNECT {json.dumps(login)}\r\n{question}\r\n".encode())
        return any(line.startswith((answer, b"-ERR")) for line in lines)
    return False


def exposure_warnings(home: Home) -> list[str]:
    """A warning if the join port is open on a server that can be crashed through it."""
    if not (listener := home.join_listener):
        return []
    with (
        suppress(OSError, ValueError, KeyError),
        socket.create_connection((LOOPBACK, home.profile.nats_port), _PROBE_SECONDS) as link,
        link.makefile("rb") as lines,
    ):
        greeting = json.loads(lines.readline().removeprefix(b"INFO"))
        if not NATS_SERVER.is_current(version := parse_version(greeting["version"].encode())):
            remedy = (
                "run `tidelog down --keep-pods` and `tidelog up` with 2.12.6 or newer. "
                f"If `up` cannot fetch one: {install_advice(NATS_SERVER)}"
            )
            if home.profile.cluster:
                remedy = f"move to 2.12.6 or newer. {node_version.how_to_change(home)}"
            warning = (
                f"anyone who reaches {endpoint(home.profile.address, listener.port)} can crash "
                f"nats-server {dotted(version)} (CVE-2026-27889). Let only your hosts reach that "
                f"port, or {remedy}"
            )
            return [warning]
    return []


def keep_certificate_fresh(home: Home) -> None:
    """Renew NATS's certificate if it is due. NATS reloads it without dropping connections."""
    from tidelog.local.hosts import certificates  # noqa: PLC0415 - a single host never needs it

    if certificates.renew(home) and (pid := home.pid(NATS)):
        os.kill(pid, signal.SIGHUP)


def _configuration(home: Home, listen: str, *, log_to_file: bool) -> str:
    samples = f"{SAMPLES}.>"
    # A publisher chooses its reply subject. In a separate account, which imports only the sample
    # subjects, it cannot make the server write a reply into the log.
    metrics = {
        "imports": [{"service": {"account": "TIDELOG", "subject": samples}}],
        "users": [
            {
                "user": METRICS_USER,
                "password": home.profile.metrics_token,
                "permissions": {"publish": {"allow": [samples]}, "subscribe": {"deny": [">"]}},
            }
        ],
    }
    admin = {"user": NATS_USER, "password": home.profile.nats_password}
    users: list[object] = [admin | {"allowed_connection_types": ["STANDARD"]}]
    tidelog = {
        "jetstream": "enabled",
        "exports": [{"service": samples}],
        "users": users,
    }
    settings = {
        "host": listen,
        "port": home.profile.nats_port,
        "max_payload": MAX_MESSAGE_BYTES,
        # It would remember 10,000 in memory, and the liveness probe closes one every second.
        "max_closed_clients": 10,
        "jetstream": {
            "store_dir": str(home.nats_directory),
            "sync_interval": "always",
            # The default follows the disk's free space, and refuses streams that merely might
            # outgrow it.
            "max_file_store": 2**50,
        },
        "accounts": {"TIDELOG": tidelog, "METRICS": metrics},
    }
    if join_listener := home.join_listener:
        users.append(_agent_user(join_listener.password))
        pem = str(home.certificate_file)
        settings["websocket"] = {
            "listen": endpoint(home.profile.address, join_listener.port),
            "tls": {"cert_file": pem, "key_file": pem},
        }
    if cluster := home.profile.cluster:
        settings |= _cluster_settings(home, cluster)
    if log_to_file:
        settings |= {"log_file": str(log_file(home)), "logfile_size_limit": 2**22}
        settings |= {"logfile_max_num": 2}
    return json.dumps(settings, indent=2, ensure_ascii=False)


def _cluster_settings(home: Home, cluster: Cluster) -> dict[str, object]:
    own, pem = home.profile, str(home.certificate_file)
    others = (address for name, address in cluster.nodes.items() if name != own.host)
    return {
        "server_name": own.host,
        # Detect a dead node quickly: until then, requests routed to its services time out.
        "ping_interval": "1s",
        "ping_max": 3,
        "cluster": {
            "name": "tidelog",
            "listen": endpoint(own.address, cluster.port),
            "routes": [f"nats://{endpoint(address, cluster.port)}" for address in others],
            # Another node's client port is on its own loopback.
            "no_advertise": True,
            "tls": {
                "cert_file": pem,
                "key_file": pem,
                "ca_file": str(home.authority_file),
                "timeout": 10,
            },
        },
    }


def _agent_user(password: str) -> dict[str, object]:
    """The NATS user for joined hosts. docs/hosts.md explains its permissions."""
    writers, replies = (subjects.agent(">"), subjects.router(">")), "_INBOX.>"
    streams = (LOG_STREAM, SNAPSHOT_STREAM, f"KV_{VAULT_BUCKET}")
    publish = [
        *map(subjects.log, writers),
        *map(subjects.health, (*writers, GROUP_MANAGER)),
        subjects.inbox(POLICY),
        subjects.HEARTBEAT,
        subjects.TRAFFIC,
        f"{SAMPLES}.>",
        f"{subjects.OWN_SAMPLES}.>",
        replies,
        *(f"$JS.API.STREAM.{verb}.{name}" for verb in ("INFO", "MSG.GET") for name in streams),
        f"$JS.API.CONSUMER.CREATE.{LOG_STREAM}",
        *(f"$JS.API.CONSUMER.{verb}.{LOG_STREAM}.>" for verb in ("CREATE", "MSG.NEXT", "DELETE")),
    ]
    subscribe = [
        *map(subjects.inbox, writers),
        *map(subjects.health, writers),
        pod_access.subject(">"),
        subjects.TRAFFIC,
        replies,
    ]
    return {
        "user": AGENT_USER,
        "password": password,
        "allowed_connection_types": ["WEBSOCKET"],
        "permissions": {"publish": {"allow": publish}, "subscribe": {"allow": subscribe}},
    }
