"""Whether a home's disk is full, which is when nothing can write down that it is."""

import shutil

from tidelog.local.home.folder import Home

_LEAST_BYTES = 2**20


def shortage(home: Home) -> str:
    """In words for its user. Nothing, if there is room."""
    if shutil.disk_usage(home.nats_directory).free >= _LEAST_BYTES:
        return ""
    return f"the disk that holds {home.path} is full"
