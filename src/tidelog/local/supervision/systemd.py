"""The systemd unit that starts a home's Tidelog, or its agent, at boot."""

import os
import re
import sys
from collections.abc import Mapping

import click

from tidelog.local.home.folder import Home
from tidelog.local.programs.lookup import cache_path

# Environment variables to copy into the unit. None is secret, since units are world-readable.
_PASSED_ON = (
    "PATH",
    "LANG",
    "LD_LIBRARY_PATH",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "TIDELOG_DEBIAN_MIRROR",
)

_UNIT = """\
[Unit]
Description=Tidelog {role}
{order}StartLimitIntervalSec=0

[Service]
Type=exec
{settings}
# It takes over from a Tidelog that was started by hand, or that a crash left behind.
ExecStartPre={tidelog} down --keep-pods
ExecStart={tidelog} up --keep-pods
Restart=on-failure
RestartSec=2
# Pods are in this unit's control group. They must outlive its restarts, and each other.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy={target}
"""
_PORTS_80_AND_443 = """\
# For Ingresses' ports 80 and 443. Pods do not inherit it.
AmbientCapabilities=CAP_NET_BIND_SERVICE"""
_AFTER_THE_NETWORK = "Wants=network-online.target\nAfter=network-online.target docker.service\n"


def unit(home: Home, user: str | None, environment: Mapping[str, str] = os.environ) -> str:
    """A system unit that runs as `user`, or a `systemctl --user` unit if that is None."""
    variables = {name: environment[name] for name in _PASSED_ON if environment.get(name)}
    variables |= {"TIDELOG_HOME": str(home.path), "TIDELOG_CACHE": str(cache_path())}
    settings = [f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()]
    if user:
        settings = [f"User={user.replace('%', '%%')}", *settings, _PORTS_80_AND_443]
    # systemd expands $ in a command's arguments, but not in its first word.
    if re.search(r"""["'\\\x00-\x1f\x7f]""", sys.executable):
        raise click.ClickException(
            f"systemd runs no program with a quote or a backslash in its path, as "
            f"{sys.executable!r} has. Install Tidelog elsewhere."
        )
    return _UNIT.format(
        role="agent" if home.profile.first_host else "control plane and agent",
        order=_AFTER_THE_NETWORK if user else "",
        settings="\n".join(settings),
        tidelog=f"{_quoted(sys.executable)} -P -m tidelog",
        target="multi-user.target" if user else "default.target",
    )


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return f'"{escaped.replace("%", "%%")}"'
