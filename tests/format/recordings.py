"""A recording is a backup, an export and a home that one version wrote, and all it read in them."""

import io
import json
import lzma
from pathlib import Path
from typing import get_args

import msgspec

from tidelog.local.backup import file_format
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.services.metrics.storage.memory import memory_store
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.services.replay.records import entries
from tidelog.shared.backend import subjects
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.backend.memory import MemoryLog, memory_backend
from tidelog.shared.backend.set_aside import SetAsideLog
from tidelog.shared.model.document import AnySpec
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.fold import fold
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.world import World

FOLDER = Path(__file__).with_name("recorded")
BACKUP, EXPORT, HOME, EXPECTED = "backup", "export.jsonl.gz", "home.json", "expected.json.xz"
_STRUCT = "(struct)"


async def load(backup):
    """Its log and its metric history."""
    log, store = MemoryLog(), memory_store(memory_backend())
    shelves = {BATCHES.name: store.batches, ROLLUPS.name: store.rollups}
    for message in file_format.read(io.BytesIO(backup))[1]:
        if message.stream == LOG_STREAM:
            writer = message.subject.removeprefix(subjects.log(""))
            await log.append(writer, message.data, await log.latest(writer))
        elif shelf := shelves.get(message.stream):
            await shelf.append(message.data, (await shelf.positions()).stop)
    return SetAsideLog(log), store


async def commits_in(log):
    """Each commit with the resources as it leaves them, and so every state that there has been."""
    world, found = World(), []
    async for entry in entries(log, 0, await log.end()):
        changed = {each.uid: world.resources.get(each.uid) for each in fold(world, entry)}
        found.append({"commit": spelled_out(entry.commit), "leaves": spelled_out(changed)})
    return {
        "commits": found,
        "holders": spelled_out(world.holders),
        "live": sorted(world.resources),
    }


async def metrics_in(store):
    lines = [json.loads(line) async for _, run in metric_lines(store) for line in run]
    return [{_STRUCT: True} | line for line in lines]


def spelled_out(value):
    """As JSON with the defaults in it, so that a default that changes shows."""
    if isinstance(value, msgspec.Struct):
        names = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {_STRUCT: value.__struct_config__.tag or True} | spelled_out(dict(names))
    if isinstance(value, dict):
        return {str(key): spelled_out(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [spelled_out(each) for each in value]
    return value if type(value) in {str, int, bool, type(None)} else codec.plain(value)


def differences(expected, found, path=""):
    """A struct may have gained fields. Everything else must be as it was."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in expected if _STRUCT in expected else expected | found:
            sides = (side.get(key, "(missing)") for side in (expected, found))
            yield from differences(*sides, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif expected != found:
        yield f"{path} was {expected!r:.100}, and is now {found!r:.100}"


def expected_of(recording):
    return json.loads(lzma.decompress((recording / EXPECTED).read_bytes()))


def types_in(value):
    if isinstance(value, dict):
        return {value.get(_STRUCT)} | types_in(list(value.values()))
    return set().union(*map(types_in, value)) if isinstance(value, list) else set()


def unrecorded(expected):
    """The kinds, and the types of event, input and spec, that a recording lacks."""
    left = (each for commit in expected["log"]["commits"] for each in commit["leaves"].values())
    kinds = KINDS.keys() - {resource["ref"]["kind"] for resource in left if resource}
    every = {kind.__struct_config__.tag for kind in get_args(AnyEvent | AnyInput | AnySpec)}
    return sorted(kinds | every - types_in(expected))
