"""Memory follows what is live, and not what has been."""

import asyncio
import gc
import random
from collections import Counter, deque
from types import BuiltinFunctionType, FunctionType, ModuleType

import pytest
from msgspec.structs import replace

from tests.faults.apps import SCALERS, SHAPES, App
from tests.support import documents as d
from tests.support.demand import cpu
from tests.support.scene import Scene
from tidelog.services.metrics.storage.memory import MemoryBuffer, MemoryRecords
from tidelog.services.replay.virtual.harness import Harness
from tidelog.shared.backend.memory import MemoryLog
from tidelog.shared.model import fold
from tidelog.shared.model.analysis.measurements import Scalar
from tidelog.shared.model.base import Number
from tidelog.shared.model.log.inputs import Apply, Delete, Promote
from tidelog.shared.model.world import World
from tidelog.shared.runtime import runtime
from tidelog.shared.runtime.work_queue import WorkQueue

ROUNDS = 8

_STORES = (MemoryLog, MemoryBuffer, MemoryRecords)
"""These stand for NATS, and its disk."""
_NOT_DATA = (int, type, ModuleType, BuiltinFunctionType, Harness, asyncio.AbstractEventLoop)


def retained(scene):
    """How many objects of each type the services can reach, from their tasks or themselves."""
    waiting = deque([*scene.runtimes.values(), *asyncio.all_tasks(scene._loop)])
    seen, counts = {}, Counter()
    while waiting:
        each = waiting.popleft()
        if id(each) in seen or isinstance(each, (*_NOT_DATA, *_STORES)):
            continue
        seen[id(each)] = each
        if isinstance(each, World):
            each.pods_on(None)  # It files its resources only once it is asked about them.
        if isinstance(each, FunctionType):
            waiting.extend(each.__closure__ or ())
        elif not (isinstance(each, dict) and "__builtins__" in each):
            counts[type(each).__name__] += 1
            if isinstance(each, dict | set | list | tuple | deque):
                counts["items"] += len(each)
            waiting.extend(gc.get_referents(each))
    return counts


@pytest.fixture
def scene(monkeypatch):
    async def ask(*_):
        return Scalar(Number(0))

    # These are bounded, and would take thousands of commands to fill.
    monkeypatch.setattr(fold, "REMEMBERED_COMMANDS", 3)
    monkeypatch.setattr(runtime, "_REMEMBERED_ANSWERS", 0)
    with Scene(ask=ask) as scene:
        scene.add_host("a")
        yield scene


def after_a_day(scene):
    """What is kept for a time, such as a series that has fallen silent, has gone by then."""
    for _ in range(2):
        scene.jump(43_200)
        scene.load(50, 3)
    # A follower still has the last commit in its hands, so that is always as small.
    scene.apply(d.settings(max_series=scene.world.position))
    return retained(scene)


def assert_no_growth(scene, churn):
    churn(range(ROUNDS))
    before = after_a_day(scene)
    churn(range(ROUNDS, 2 * ROUNDS))
    grown = after_a_day(scene) - before
    assert max(grown.values(), default=0) < ROUNDS, f"something is kept of each round: {grown}"


def test_nothing_is_kept_of_resources_that_have_come_and_gone(scene):
    def come_and_go(rounds):
        for number in rounds:
            app = App(random.Random(number), "default", SHAPES[number % 8], SCALERS[number * 3 % 8])
            for app.version in ("v1", f"v{number + 2}"):
                scene.apply(*app.lasting_documents)
                scene.load(95, 2)
                cpu(scene, 1, lambda _: 1)
            own = [each for each in scene.world.resources.values() if each.namespace]
            scene.do(Delete, tuple(each.ref for each in own if not each.owner), force=True, wait=2)

    assert_no_growth(scene, come_and_go)


def test_nothing_is_kept_of_a_workloads_old_versions_and_sizes(scene):
    canary = App(random.Random(1), "default", "routed canary", "simple")
    with_data = {"host_path": True, "labels": {"app": "db"}}
    scene.add_host("b")

    def release(rounds):
        for number in rounds:
            canary.version = f"v{number}"
            database = d.deployment(
                2, runs=d.template(f"v{number}", **with_data), revision_history_limit=1
            )
            spec = replace(database.spec, selector=d.Selector({"app": "db"}))
            scene.command(Apply, (*canary.documents, replace(database, name="db", spec=spec)))
            scene.load(95, 3)
            scene.command(Promote, scene.get("ro/web").ref, full=True)
            scene.load(2, 5)
        scene.load(2, 8)

    assert_no_growth(scene, release)


def test_a_leak_would_be_noticed(scene, monkeypatch):
    monkeypatch.setattr(WorkQueue, "forget", lambda *_: None)

    def come_and_go(rounds):
        for _ in rounds:
            scene.apply(d.alarm())
            scene.delete("alarm/high")

    with pytest.raises(AssertionError, match="something is kept"):
        assert_no_growth(scene, come_and_go)
