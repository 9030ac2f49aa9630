"""Detecting a full disk directly, since no service can log or commit that fact."""

import shutil

from tidelog.local.home.folder import Home

_LEAST_BYTES = 2**20


def full_message(home: Home) -> str:
    """A message for the user if the disk is full, and otherwise an empty string."""
    if shutil.disk_usage(home.nats_directory).free >= _LEAST_BYTES:
        return ""
    return f"the disk that holds {home.path} is full"
