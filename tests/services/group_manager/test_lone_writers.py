from functools import partial

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.storage import claim, most_at_once, stateful_set, writer
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import ROLLOUT_CONTROLLER
from tidelog.shared.model.events.agent import DrainTimedOut
from tidelog.shared.model.log.inputs import Apply, Cordon, Label, Restart
from tidelog.shared.model.workloads.group import DRAIN_TIMEOUT
from tidelog.shared.model.workloads.strategies import Recreate, RollingUpdate
from tidelog.shared.rules.replacements import awaits_successor

ON_HOST = partial(d.template, host_path=True)


@pytest.fixture
def scene(scene):
    for name in "bc":
        scene.add_host(name)
    scene.set_fate(lambda _: PodBehavior(stops_after=3))
    scene.apply(claim(), d.service())
    return scene


def edit(scene, make):
    scene.apply(make("v2"), wait=0)


def restart(scene, make):
    scene.do(Restart, scene.get(f"{make('v1').kind}/{make('v1').name}").ref, wait=0)


def delete_pod(scene, _):
    scene.delete(str(scene.pods[0].ref), wait=0)


def apply_again(scene, make):
    scene.delete(f"{make('v1').kind}/{make('v1').name}", wait=0)
    scene.apply(make("v1"), wait=0)


def drain_and_delete(scene, make):
    host = scene.get(f"host/{scene.pods[0].host}").ref
    scene.do(Cordon, host, "drain", wait=0)
    delete_pod(scene, make)
    scene.do(Cordon, host, "uncordon", wait=0)


@pytest.mark.parametrize("change", [edit, restart, delete_pod, apply_again, drain_and_delete])
@pytest.mark.parametrize("runs", [ON_HOST, writer], ids=["hostPath", "claim"])
@pytest.mark.parametrize("kind", [d.deployment, stateful_set])
def test_a_lone_writers_successor_starts_where_and_when_it_has_ended(scene, kind, runs, change):
    def make(version):
        return kind(1, runs=runs(version))

    scene.apply(make("v1"))
    [before] = scene.pods
    change(scene, make)
    assert most_at_once(scene, 8) == 1
    [after] = scene.pods
    assert (after.uid != before.uid, after.host, after.ready) == (True, before.host, True)


@pytest.mark.parametrize("make", [partial(d.deployment, 1), partial(stateful_set, 1)])
def test_one_that_is_applied_again_much_later_finds_its_host_path(scene, make):
    app = make(runs=ON_HOST())
    scene.apply(app)
    [host] = scene.spread()
    scene.delete(f"{app.kind}/{app.name}", wait=60)
    scene.apply(d.pod("crowd", {}, node_name=host))
    scene.apply(app)
    assert scene.spread() == {host: 2}


def test_the_replica_set_of_a_deleted_deployment_starts_no_pod(scene):
    scene.apply(d.deployment(1, runs=ON_HOST()))
    scene.kill(ROLLOUT_CONTROLLER)
    scene.delete("Deployment/web", wait=0)
    delete_pod(scene, None)
    assert most_at_once(scene, 8) == 1
    assert scene.pods == []


def test_a_pod_that_was_released_still_counts(scene):
    scene.apply(d.deployment(1, runs=writer()))
    [released] = scene.pods
    scene.do(Label, released.ref, {"app": "debug"})
    assert most_at_once(scene, 5) == 1
    scene.delete(str(released.ref), wait=6)
    assert [pod.ready for pod in scene.pods] == [True]


@pytest.mark.parametrize(
    ("spec", "at_once"),
    [
        ({"explicit_rolling_update": True}, 2),
        ({"strategy": RollingUpdate(1, 0)}, 2),
        ({"strategy": RollingUpdate(0, 1), "explicit_rolling_update": True}, 1),
    ],
)
def test_an_overlap_that_is_spelled_out_is_granted_with_a_warning(scene, spec, at_once):
    scene.apply(d.deployment(1, runs=writer(), **spec))
    answer = scene.do(Apply, (d.deployment(1, runs=writer("v2"), **spec),), wait=0)
    assert ["can corrupt it" in each.message for each in answer.warnings] == [True] * (at_once - 1)
    assert most_at_once(scene, 8) == at_once
    delete_pod(scene, None)
    assert most_at_once(scene, 8) == 1


def test_several_replicas_still_roll(scene):
    scene.apply(d.deployment(2, runs=writer()))
    scene.apply(d.deployment(2, runs=writer("v2")), wait=0)
    assert most_at_once(scene, 8) > 2


@pytest.mark.parametrize(
    ("app", "annotations", "waited"),
    [
        (d.deployment(1), {}, 30),
        (d.deployment(1), {DRAIN_TIMEOUT: "45s"}, 45),
        (d.deployment(2, strategy=Recreate()), {}, 3),
        (d.deployment(1, runs=writer()), {}, 3),
        (d.deployment(1, runs=writer()), {DRAIN_TIMEOUT: "10s"}, 10),
        (stateful_set(1), {}, 3),
    ],
)
def test_the_drain_is_short_if_a_successor_waits_for_it(scene, app, annotations, waited):
    scene.routers["edge"].longest_request = 1000
    scene.apply(replace(app, annotations=annotations))
    scene.do(Restart, scene.get(f"{app.kind}/{app.name}").ref, wait=60)
    assert {event.waited for event in scene.events(DrainTimedOut)} == {waited}


def test_a_pod_that_nothing_replaces_gets_the_whole_drain(scene):
    scene.routers["edge"].longest_request = 1000
    scene.apply(d.deployment(2, runs=writer()))
    scene.scale("deploy/web", 1, wait=40)
    assert [event.waited for event in scene.events(DrainTimedOut)] == [30]


def test_a_drain_timeout_must_be_a_duration(scene):
    scene.apply(d.deployment(1))
    refusal = scene.refusal(Label, scene.get("deploy/web").ref, {}, {DRAIN_TIMEOUT: "soon"})
    assert "is not a duration" in refusal


def test_requests_are_held_through_the_gap_but_not_for_a_broken_pod(scene):
    def waits():
        return awaits_successor(scene.world, scene.get("svc/web"))

    scene.apply(d.deployment(1, runs=writer()))
    assert [route.holds_requests for route in scene.routers["edge"].routes] == [True]
    scene.apply(d.deployment(1, runs=writer("v2")), wait=0)
    for _ in range(50):
        assert waits()
        scene.run_for(0.1)
    scene.set_ready(*scene.pods, ready=False)
    assert not waits()
    scene.scale("deploy/web", 2)
    assert [route.holds_requests for route in scene.routers["edge"].routes] == [False]
