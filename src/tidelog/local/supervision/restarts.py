"""Each process's restart count and last exit. The supervisor writes them for `status` and `up`."""

from pathlib import Path

import msgspec

from tidelog.local.home.folder import Home
from tidelog.local.home.private_files import write_privately


class Restart(msgspec.Struct, frozen=True):
    count: int
    last_exit: str


Restarts = dict[str, Restart]


def write(home: Home, restarts: Restarts) -> None:
    write_privately(_file(home), msgspec.json.encode(restarts))


def read(home: Home) -> Restarts:
    try:
        return msgspec.json.decode(_file(home).read_bytes(), type=Restarts)
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def forget(home: Home) -> None:
    _file(home).unlink(missing_ok=True)


def _file(home: Home) -> Path:
    return home.run_directory / "restarts.json"
