"""The private nats-server that holds a home's log."""

import json
import os
from pathlib import Path
from typing import NoReturn

from tidelog.local.home import METRICS_USER, NATS_USER, Home, write_privately
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.backend.subjects import SAMPLES

_LOG_FILE = "nats.log"


def log_file(home: Home) -> Path:
    return home.nats_directory / _LOG_FILE


def become_nats_server(program: Path, home: Home, listen: str, *, log_to_file: bool) -> NoReturn:
    """Replace this process. The passwords go in a file, since anyone can read a command line."""
    file = home.nats_directory / "nats.conf"
    write_privately(file, _configuration(home, listen, log_to_file=log_to_file).encode())
    os.execv(program, [program.name, "--config", str(file)])  # noqa: S606


def _configuration(home: Home, listen: str, *, log_to_file: bool) -> str:
    samples = f"{SAMPLES}.>"
    # A sample can name a subject for the server's reply. In an account of its own, whose only
    # way out is this import, it cannot aim that reply at the log.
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
    tidelog = {
        "jetstream": "enabled",
        "exports": [{"service": samples}],
        "users": [{"user": NATS_USER, "password": home.profile.nats_password}],
    }
    settings = {
        "host": listen,
        "port": home.profile.nats_port,
        "max_payload": MAX_MESSAGE_BYTES,
        "jetstream": {
            "store_dir": str(home.nats_directory),
            "sync_interval": "always",
            # The default follows the disk's free space, and refuses streams that merely might
            # outgrow it.
            "max_file_store": 2**50,
        },
        "accounts": {"TIDELOG": tidelog, "METRICS": metrics},
    }
    if log_to_file:
        settings |= {"log_file": str(log_file(home)), "logfile_size_limit": 2**22}
        settings |= {"logfile_max_num": 2}
    return json.dumps(settings, indent=2, ensure_ascii=False)
