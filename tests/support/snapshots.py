"""Snapshots of a log that a test has made."""

from dataclasses import replace

from tidelog.services.replay.history import History
from tidelog.services.replay.snapshot_schedule import SnapshotScheduler
from tidelog.shared.backend.memory import MemorySnapshots
from tidelog.shared.model.fold import fold
from tidelog.shared.model.world import World
from tidelog.shared.runtime.snapshots import restore


def folded(entries, world=None, history=None):
    world = world or World()
    history = history or History(world)
    for entry in entries:
        history.record(entry, fold(world, entry))
    return world, history


def in_full(world, history):
    """As text, in which order counts, 0 is not 0.0, and NaN equals itself."""
    return repr((world.state, history.state))


async def save(backend, entries):
    await SnapshotScheduler(backend.snapshots, *folded(entries)).save()


async def restored(backend, up_to=None):
    history = History(world := World())
    await restore(backend, world, history, up_to)
    return world, history


async def assert_snapshot_serves(backend, entries, cut):
    """A snapshot at `cut`, and then the rest of the log, gives just what a full replay does."""
    backend = replace(backend, snapshots=MemorySnapshots())
    whole = folded(entries[:cut])
    await SnapshotScheduler(backend.snapshots, *whole).save()
    short = await restored(backend)
    assert short[0].position == cut
    same = in_full(*folded(entries[cut:], *short)) == in_full(*folded(entries[cut:], *whole))
    assert same, f"a snapshot at {cut} leads to another state"
