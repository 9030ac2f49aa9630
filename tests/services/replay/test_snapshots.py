import asyncio
import os
import pickle
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support import documents as d
from tests.support.scene import Scene
from tests.support.snapshots import assert_snapshot_serves, folded, in_full, restored, save
from tidelog.services.replay import history as remembering
from tidelog.services.replay import lifetimes, snapshot_schedule
from tidelog.services.replay.history import History
from tidelog.services.replay.past import NotYet, Past
from tidelog.services.replay.snapshot_schedule import SnapshotScheduler, most_redundant
from tidelog.shared.backend.memory import MemorySnapshots
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.runtime import snapshots
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.runtime.snapshots import Name, restore, usable


@pytest.mark.parametrize("seed", range(3))
def test_a_snapshot_and_the_rest_of_the_log_equal_a_full_replay(incident, seed):
    """Every scene of every other test ends with the same check, and so every kind gets it."""
    scene, dice = incident, random.Random(seed)
    scene.add_host("b")
    for _ in range(12):
        scene.apply(d.deployment(dice.randrange(5), f"v{dice.randrange(3)}"), wait=dice.random())
        scene.scale("asg/asg", dice.randint(1, 5), wait=dice.random())
        if running := [pod for pod in scene.pods if pod.ready]:
            scene.kill_pod(dice.choice(running))
    for cut in dice.sample(range(1, len(scene.entries)), 5):
        scene.run(assert_snapshot_serves(scene.backend, scene.entries, cut))


def test_pods_still_share_their_template(scene):
    scene.apply(d.replica_set(5))
    scene.run(save(scene.backend, scene.entries))
    world, _ = scene.run(restored(scene.backend))
    assert len({id(pod.template) for pod in world.all(Pod)}) == 1 < len(world.all(Pod))


def test_a_service_starts_from_the_newest_snapshot(incident, monkeypatch):
    scene, log, asked = incident, incident.backend.log, []
    for cut in (10, 20):
        scene.run(save(scene.backend, scene.entries[:cut]))
    follow = log.follow
    monkeypatch.setattr(log, "follow", lambda after: asked.append(after) or follow(after))
    scene.kill("group-manager")
    scene.start("group-manager")
    scene.scale("asg/asg", 2)
    assert asked == [20]
    assert scene.runtimes["group-manager"].world.resources == scene.world.resources


def test_whoever_waits_for_a_replica_is_woken_by_a_snapshot_of_the_whole_log(scene):
    scene.apply(d.replica_set(1))
    scene.run(save(scene.backend, scene.entries))
    replica = Replica(scene.backend.log)

    async def start_late():
        await asyncio.sleep(1)
        await restore(scene.backend, replica.world)
        await replica.follow()

    async def wait():
        following = asyncio.create_task(start_late())
        try:
            await asyncio.wait_for(replica.catch_up(), 2)
        finally:
            following.cancel()

    scene.run(wait())
    assert replica.world.position == len(scene.entries)


class Exploit:
    def __reduce__(self):
        return os.putenv, ("TIDELOG_EXPLOITED", "yes")


@pytest.mark.parametrize("fault", ["bit", "short", "model", "history", "foreign", "ahead", "code"])
def test_a_bad_snapshot_is_passed_over_for_the_one_before(incident, monkeypatch, fault):
    scene, store = incident, incident.backend.snapshots
    scene.run(save(scene.backend, scene.entries[:10]))
    entries = scene.entries[:20]
    if fault in {"foreign", "ahead"}:
        with Scene() as other:
            other.add_host("a")
            for size in range(len(scene.entries) if fault == "ahead" else 9):
                other.apply(d.replica_set(size % 3))
        entries = other.entries if fault == "ahead" else other.entries[:20]
    with monkeypatch.context() as patch:
        if fault == "model":
            patch.setattr(snapshots, "MODEL_CODE", "other")
            patch.setattr(snapshot_schedule, "usable", lambda names: [])
            patch.setattr(store, "drop", store.get)
        if fault == "history":
            patch.setattr(History, "code", "other")
        if fault == "code":
            patch.setattr(pickle, "dumps", lambda *_, dumps=pickle.dumps, **__: dumps(Exploit()))
        scene.run(save(scene.backend, entries))
    _, name = map(str, usable(scene.run(store.listing()).names))
    data = scene.run(store.get(name))
    damaged = {"bit": data[:-1] + bytes([data[-1] ^ 1]), "short": data[: len(data) // 2]}
    scene.run(store.put(name, damaged.get(fault, data)))
    assert in_full(*scene.run(restored(scene.backend))) == in_full(*folded(scene.entries[:10]))


def test_reading_a_snapshot_builds_nothing_but_the_models_data():
    for module, name in (("os", "system"), ("builtins", "eval"), (snapshots.__name__, "Path")):
        with pytest.raises(pickle.UnpicklingError):
            snapshots._data_class(module, name)  # noqa: SLF001


async def keep(store, entries):
    scheduler = SnapshotScheduler(store, *(state := folded([])))
    for entry in entries:
        folded([entry], *state)
        await scheduler.save_if_due()
    return scheduler


@pytest.fixture
def _often(monkeypatch):
    monkeypatch.setattr(snapshot_schedule, "EVENTS_APART", 3)
    monkeypatch.setattr(snapshot_schedule, "_EVENTS_APART_FOR_EACH_RESOURCE", 0)


@pytest.mark.usefixtures("_often")
@pytest.mark.parametrize(("bound", "limit"), [("MOST_KEPT", 4), ("MOST_BYTES", 12_000)])
def test_snapshots_are_bounded_and_the_outdated_go(incident, monkeypatch, bound, limit):
    monkeypatch.setattr(snapshot_schedule, bound, limit)
    store = MemorySnapshots()
    incident.run(store.put("7-7-oldermodel", b"old"))
    incident.run(keep(store, incident.entries))
    names, size = incident.run(store.listing())
    assert 1 < len(usable(names)) == len(names)
    assert (len(names) if bound == "MOST_KEPT" else size) <= limit
    assert usable(names)[-1].position > len(incident.entries) - 3


@pytest.mark.usefixtures("_often")
def test_an_idle_system_writes_no_snapshot(incident):
    store = MemorySnapshots()
    scheduler = incident.run(keep(store, incident.entries))
    store.put = None
    incident.run_for(600)
    incident.run(scheduler.save_if_due())


def test_thinning_keeps_every_moment_near_a_snapshot():
    kept = []
    for events in range(1, 3000):
        kept.append(Name(events, events, ""))
        if len(kept) > 32:
            del kept[most_redundant(kept)]
            gaps = [b - a for a, b in pairwise([0, *(name.events for name in kept)])]
            assert max(gaps) <= 2 * events / 32 + 1


async def test_both_backends_keep_snapshots_alike(nats):
    for store in (nats.snapshots, MemorySnapshots()):
        await store.drop("none")
        assert (await store.listing(), await store.get("a")) == (([], 0), b"")
        for name, data in (("a", b"old"), ("a", b"new"), ("b", b"x" * 5000)):
            await store.put(name, data)
        assert (await store.listing()).size > 5000
        await store.drop("b")
        names, size = await store.listing()
        assert (names, await store.get("a"), await store.get("b")) == (["a"], b"new", b"")
        assert size < 5000


@pytest.mark.usefixtures("_often")
def test_every_moment_is_as_it_was_with_snapshots_or_without(incident):
    scene = incident
    bare = replace(scene.backend, snapshots=MemorySnapshots())
    scene.run(keep(scene.backend.snapshots, scene.entries))
    for past in (Past(scene.backend), Past(bare)):
        for position in range(len(scene.entries) + 1):
            then = scene.run(past.at(position))
            assert in_full(then.world, then.history) == in_full(*folded(scene.entries[:position]))
        with pytest.raises(NotYet):
            scene.run(past.at(position + 1))
    assert scene.run(bare.snapshots.listing()).names == []


def test_a_time_means_all_that_was_committed_by_then(incident):
    past, entries = Past(incident.backend), incident.entries
    for time in {entry.commit.now + shift for entry in entries for shift in (-0.0005, 0)}:
        expected = sum(entry.commit.now <= time for entry in entries)
        assert incident.run(past.at(time)).world.position == expected


@pytest.mark.parametrize("remembered", [1000, 2])
def test_what_went_long_ago_is_found_however_few_are_remembered(scene, monkeypatch, remembered):
    monkeypatch.setattr(remembering, "GONE_KEPT", 1)
    monkeypatch.setattr(lifetimes, "REMEMBERED", remembered)
    scene.apply(d.replica_set(7))
    pods = scene.pods
    for size in reversed(range(7)):
        scene.scale("rs/web", size)
    past = Past(scene.backend)
    now = scene.run(past.at(scene.world.position))

    def find(name):
        return scene.run(past.last_with(now, ("Pod", "default", name), lambda r: r.name == name))

    for pod in pods:
        assert find(pod.name).history.gone[pod.uid].stop
        first, last = now.history.span([("Pod", "default", pod.name)])
        assert first <= pod.applied.position < find(pod.name).world.position <= last
        assert (first == pod.applied.position) == (remembered == 1000)
    assert find("never") is None
