"""Setting up and rotating the processes' diagnostic logs."""

import logging
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import structlog

from tidelog.shared.runtime.logs import configure_logging

MAX_LOG_BYTES = 8 * 2**20


def start_logging() -> None:
    """Set up logging for a long-running process."""
    configure_logging("text" if sys.stderr.isatty() else "json")


def log_only_errors() -> None:
    """Set up logging for a CLI command that runs a service's code but prints its own output."""
    if not structlog.is_configured():
        configure_logging("text", logging.ERROR)


def rotate_if_large(log: Path) -> None:
    """Rotate by copy and truncate, since each process appends through its own descriptor.

    They do not log through a pipe to the supervisor, because its death would then break them all.
    """
    with suppress(FileNotFoundError):
        if log.stat().st_size > MAX_LOG_BYTES:
            try:
                shutil.copy(log, f"{log}.1")
            finally:
                os.truncate(log, 0)
