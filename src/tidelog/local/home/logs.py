"""Where processes' own diagnostics go."""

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
    """For a process that keeps running."""
    configure_logging("text" if sys.stderr.isatty() else "json")


def log_only_errors() -> None:
    """For a command that runs a service's code, and reports on it in its own words."""
    if not structlog.is_configured():
        configure_logging("text", logging.ERROR)


def bound(log: Path) -> None:
    """Copy and truncate, since each process appends by a descriptor of its own.

    Through a pipe to the supervisor, they would all fail if it were killed.
    """
    with suppress(FileNotFoundError):
        if log.stat().st_size > MAX_LOG_BYTES:
            try:
                shutil.copy(log, f"{log}.1")
            finally:
                os.truncate(log, 0)
