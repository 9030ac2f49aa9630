"""Snapshots of the world, so that a service need not replay the whole log at start.

A snapshot is only a cache, so a bad one is skipped. It is a pickle because that preserves all that
rules can observe (the order of each index, 0 versus 0.0), stores a shared pod template once, and
needs no code for a new kind. A snapshot is read only by the same model code that wrote it, and the
unpickler can construct only the model's classes.
"""

import gc
import io
import pickle
import re
import sys
import zlib
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import structlog

from tidelog.shared import model
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.model.world import World

_CHECKSUM_BYTES = 16


class _Keywords(msgspec.Struct, kw_only=True):
    field: None = None


_BUILDERS = (OrderedDict, _Keywords().__reduce__()[0])
"""Also allowed in a pickle. The second is msgspec's struct constructor, whose name varies."""


class Name(NamedTuple):
    """A snapshot's name, which has enough to choose among snapshots without reading them."""

    position: int
    events: int
    """The number of events up to `position`. Replay time depends on events, not on commits."""
    code: str

    def __str__(self) -> str:
        return "-".join(map(str, self))


class Companion(Protocol):
    """Extra state that a service derives from the log, and saves in the same snapshot."""

    code: str
    state: Any


class _Snapshot(msgspec.Struct):
    code: str
    position: int
    commit_checksum: str
    world: bytes
    companion_code: str
    companion: bytes


def fingerprint(files: Iterable[Path]) -> str:
    return blake2b(b"".join(map(Path.read_bytes, sorted(files))), digest_size=8).hexdigest()


MODEL_CODE = fingerprint([Path(__file__), *Path(model.__file__).parent.rglob("*.py")])
"""Taken at import, since an upgrade can replace the files under a running service."""


def usable(names: Iterable[str]) -> list[Name]:
    """The snapshots that the current model code wrote, oldest first."""
    matches = (re.fullmatch(rf"([0-9]+)-([0-9]+)-{MODEL_CODE}", name) for name in names)
    return sorted(Name(int(match[1]), int(match[2]), MODEL_CODE) for match in matches if match)


def pack(world: World, companion: Companion) -> bytes:
    head = max(world.heads.values(), key=lambda head: head.position)
    parts = (_dump(world.state), companion.code, _dump(companion.state))
    body = msgspec.msgpack.encode(_Snapshot(MODEL_CODE, world.position, head.checksum, *parts))
    return _checksum(body) + body


async def restore(
    backend: Backend, world: World, companion: Companion | None = None, up_to: int | None = None
) -> list[Name]:
    """Fill an empty world from the newest good snapshot. Returns the bad ones it skipped."""
    bad = []
    with suppress(Unavailable):
        for name in reversed(usable((await backend.snapshots.listing()).names)):
            if up_to is not None and name.position > up_to:
                continue
            try:
                await _restore(backend, name, world, companion)
                break
            except Unavailable:
                raise
            except Exception as error:  # noqa: BLE001 - the log can rebuild any snapshot
                structlog.get_logger().warning("ignored a snapshot", at=name.position, why=error)
                bad.append(name)
    return bad


async def _restore(backend: Backend, name: Name, world: World, companion: Companion | None) -> None:
    data = await backend.snapshots.get(str(name))
    checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _checksum(body):
        raise ValueError("it is damaged")
    snapshot = msgspec.msgpack.decode(body, type=_Snapshot)
    if snapshot.code != MODEL_CODE or (companion and snapshot.companion_code != companion.code):
        raise ValueError("other code wrote it")
    if (
        snapshot.position != name.position
        or name.position > await backend.log.end()
        or snapshot.commit_checksum
        != unseal(name.position, await backend.log.read(name.position)).checksum
    ):
        raise ValueError("it is of another log")
    fields = _load(snapshot.world)
    if companion:
        companion.state = _load(snapshot.companion)
    vars(world).update(fields)


def _checksum(body: bytes) -> bytes:
    return blake2b(body, digest_size=_CHECKSUM_BYTES).digest()


def _dump(state: object) -> bytes:
    return zlib.compress(pickle.dumps(state, protocol=5), level=1)


def _load(data: bytes) -> Any:
    # Unpickling makes no garbage, and collections would take longer than the load itself.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _DataOnly(io.BytesIO(zlib.decompress(data))).load()
    finally:
        if collecting:
            gc.enable()


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _data_class(module, name)


@cache
def _data_class(module: str, name: str) -> Any:
    found = vars(sys.modules[module])[name]
    is_data = isinstance(found, type) and found.__module__.startswith(f"{model.__name__}.")
    if not is_data and found not in _BUILDERS:
        raise pickle.UnpicklingError(f"{module}.{name} is not the model's data")
    return found
