"""History is made in the harness, with noise in its load, and then asked about."""

import random
from dataclasses import replace
from io import BytesIO
from tempfile import TemporaryFile

import pytest

from tests.support import documents as d
from tests.support.demand import cpu, spread, under
from tests.support.scene import START, Scene
from tidelog.services.metrics.storage.memory import MemoryRecords
from tidelog.services.replay.export_file import ExportLog
from tidelog.services.replay.exports import write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.services.replay.past import Past
from tidelog.services.replay.simulation.demand import CPU
from tidelog.services.replay.simulation.input_file import InputFile
from tidelog.services.replay.simulation.simulator import CannotSimulate
from tidelog.services.replay.simulation.what_if import what_if
from tidelog.services.replay.simulation.what_if_process import NothingRecorded, WhatIfRequest, fill
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER, METRICS, POLICY, ROLLOUT_CONTROLLER
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.stack import Member, StackSpec
from tidelog.shared.model.log.inputs import Promote
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, ScalingRules
from tidelog.shared.model.workloads.strategies import Canary, Step, Wait

WEB = d.deployment(1, runs=d.template(requests={"cpu": "1"}))
WAVE = ((20, 0.4), (60, 2.2), (25, 3.1), (75, 0.9))
QUEUE = (
    d.launch_configuration(),
    d.auto_scaling_group(default_cooldown=4),
    d.policy("grow", 1),
    d.alarm(fires=["grow"]),
)


def hpa(percent):
    return d.hpa(
        MetricTarget("Resource", "cpu", "Utilization", percent),
        behavior=Behavior(ScalingRules(), ScalingRules(30)),
    )


def live_through_the_wave(scene, percent):
    chance = random.Random(1)
    scene.add_host("a").pod_behavior = lambda pod: PodBehavior(
        starts_after=2 + int(pod.uid, 16) % 400 / 100
    )
    scene.apply(WEB, hpa(percent))
    for seconds, cores in WAVE:

        def share(pod, cores=cores):
            return pod.ready and cores * chance.gauss(1, 0.1) / sum(p.ready for p in scene.pods)

        cpu(scene, seconds, share)


@pytest.fixture(scope="module")
def past():
    with Scene() as scene:
        live_through_the_wave(scene, 50)
        yield scene


def ask(scene, *documents, backend=None, source=None, **more):
    input_file, backend = InputFile(BytesIO()), backend or scene.backend
    asked = WhatIfRequest(list(documents), **more)
    scene.run(fill(input_file, asked, backend, Past(backend), source or scene.store))
    return what_if(input_file, lambda _: None)


def moves(outcome):
    return [(each.time[:19], each.old, each.new) for each in outcome.activities]


def sizes(outcome):
    return [each.new for each in outcome.activities]


def stack(*documents):
    members = tuple(Member(each.kind, each.name, each.spec.name_scope) for each in documents)
    return (*documents, d.document("Stack", "shop", StackSpec(resources=members)))


@pytest.mark.parametrize("since", [None, START + 23.5, START + 120.0, 30])
def test_unchanged_files_give_the_recorded_activities_from_any_start(past, since):
    result = ask(past, WEB, hpa(50), since=since)
    assert moves(result.proposed) == moves(result.actual) != []
    assert result.proposed.summary.pod_hours == pytest.approx(result.actual.summary.pod_hours, 1e-3)
    assert (result.estimated, result.resolution) == (False, 1)


@pytest.mark.parametrize("percent", [30, 85])
def test_a_changed_target_comes_close_to_a_second_run_under_the_same_load(past, percent):
    result = ask(past, hpa(percent))
    with Scene() as second:
        live_through_the_wave(second, percent)
        truth = ask(second, hpa(percent)).actual.summary.pod_hours
    assert abs(result.actual.summary.pod_hours / truth - 1) > 0.25
    assert result.proposed.summary.pod_hours == pytest.approx(truth, rel=0.1)
    assert not result.estimated
    assert result.proposed.targets[0].demand == result.actual.targets[0].demand != []


def test_a_new_pod_that_worked_hard_to_start_makes_no_false_peak(scene):
    scene.apply(WEB, hpa(50))
    under(scene, 3, {CPU: 0.5})
    first = scene.pods[0].uid
    scene.scale("deploy/web", 4, wait=0.3)
    cpu(scene, 1, lambda pod: 0.5 if pod.uid == first else 3)
    under(scene, 3, {CPU: 0.5})
    assert [pods for _, pods in ask(scene, hpa(50)).actual.targets[0].demand] == [1]


@pytest.mark.parametrize("has_samples", [True, False])
def test_demand_ends_with_its_workload(scene, has_samples):
    scene.apply(WEB, hpa(50))
    under(scene, 59, {CPU: 0.4})
    scene.delete("deploy/web")
    for _ in range(7):  # With no commit, so that only the metric history says how long it ran.
        scene.publish(Sample("unrelated", 1))
        scene.run_for(20)
    source = scene.store if has_samples else replace(scene.store, batches=MemoryRecords(None, 0))
    result = ask(scene, hpa(50), source=source)
    assert result.actual.targets[0].demand[-1][1] == 0
    assert result.actual.summary.under_timeshare < 0.02


@pytest.mark.parametrize(
    ("other", "seconds_earlier", "pods"),
    [
        (Sample("load", 30, "mail"), 1, 5),
        (Sample("load", 30, "mail"), 130, 2),
        (Sample("load", 15, "shop", {"shard": "a"}), 1, 2),
    ],
    ids=["another series", "an expired series", "a part of the total"],
)
def test_demand_counts_the_series_that_the_autoscaler_does(scene, other, seconds_earlier, pods):
    queue = d.hpa(
        MetricTarget("External", "load", "AverageValue", 10),
        behavior=Behavior(ScalingRules(), ScalingRules(0)),
    )
    scene.apply(WEB, queue)
    scene.publish(other)
    scene.run_for(seconds_earlier)
    for _ in range(30):
        scene.publish(Sample("load", 20, "shop"))
        scene.run_for(1)
    assert ask(scene, queue).actual.targets[0].demand[-1][1] == len(scene.pods) == pods


def test_a_queue_makes_no_demand_on_a_deleted_workload(scene):
    queue = d.hpa(MetricTarget("External", "load", "AverageValue", 10))
    scene.apply(WEB, queue)
    scene.load(10, 20)
    scene.delete("deploy/web")
    scene.load(10, 40)
    result = ask(scene, queue)
    for outcome in (result.actual, result.proposed):
        assert [pods for _, pods in outcome.targets[0].demand] == [1, 0]
        assert outcome.summary.under_timeshare < 0.02


def test_an_export_gives_the_same_answer(past):
    async def export():
        lines = write_export(past.backend.log, past.now, metric_lines(past.store))
        return b"".join([run + b"\n" async for run in lines])

    with TemporaryFile() as file:
        file.write(past.run(export()))
        log = ExportLog(file)
        exported = ask(past, hpa(70), backend=log.as_backend(), source=log, live=False)
        assert exported == ask(past, hpa(70), live=False)


def test_once_the_samples_are_gone_it_estimates_from_minutes_and_says_so(scene):
    scene.apply(WEB, hpa(50))
    under(scene, 59, {CPU: 0.4})
    under(scene, 120, {CPU: 1.9})
    under(scene, 125, {CPU: 0.4})
    result = ask(scene, hpa(50), source=replace(scene.store, batches=MemoryRecords(None, 0)))
    assert (result.estimated, result.resolution) == (True, 60)
    assert "one-minute averages" in result.proposed.notes[0]
    assert result.proposed.summary.peak_pods == result.actual.summary.peak_pods == 4
    assert result.proposed.summary.pod_hours == pytest.approx(result.actual.summary.pod_hours, 0.1)


def test_a_sample_counts_only_from_when_it_arrived(scene):
    scene.apply(*QUEUE)
    scene.run_for(20)
    scene.publish(*(Sample("load", 99, time=scene.now - age) for age in range(8, 18)))
    scene.load(10, 5)
    assert ask(scene, *QUEUE).proposed.activities == []


def test_what_users_did_is_done_again_and_a_published_metric_is_replayed(scene):
    scene.apply(*QUEUE)
    scene.load(90, 8)
    scene.scale("asg/asg", 1)
    scene.load(70, 10)
    same, keener = ask(scene, *QUEUE), ask(scene, d.alarm(threshold=60, fires=["grow"]))
    assert moves(same.proposed) == moves(same.actual)
    assert same.proposed.alarms[0].state == same.actual.alarms[0].state == "ALARM"
    assert (sizes(keener.actual), sizes(keener.proposed)) == ([2, 3, 1], [2, 3, 1, 2, 3])
    assert keener.proposed.activities[2].reason == "By user."
    assert "Replayed as recorded, whatever the number of pods: load." in keener.proposed.notes


@pytest.mark.parametrize("since", [None, START + 3.0])
def test_policies_can_be_added_and_done_without(scene, since):
    scene.apply(*stack(*QUEUE))
    scene.run_for(3)
    scene.load(90, 4)
    leap = (d.policy("leap", 4), d.alarm("higher", fires=["leap"]))
    span = {"since": since, "until": scene.now}
    assert sizes(ask(scene, *leap, **span).proposed) == [5]
    assert sizes(ask(scene, *stack(*QUEUE[:2]), **span).proposed) == []
    without = (("default", Target("Alarm", "high")),)
    assert sizes(ask(scene, QUEUE[2], without=without, **span).proposed) == []
    assert sizes(ask(scene, *stack(*QUEUE), **span).proposed) == [2]


def test_it_says_that_it_estimates_where_a_service_was_down_or_a_pod_crashed(scene):
    scene.apply(*QUEUE)
    scene.kill(POLICY)
    scene.load(90, 10)
    scene.kill_pod(scene.pods[0])
    scene.start(POLICY)
    result = ask(scene, *QUEUE)
    assert result.estimated
    assert "some started again (policy)" in result.proposed.notes[0]
    assert "1 pod crashed" in result.proposed.notes[1]


def test_it_says_so_where_the_samples_end_before_the_time_asked_about(scene):
    scene.apply(*QUEUE)
    scene.load(10, 4)
    scene.run_for(40)
    scene.scale("asg/asg", 2)
    assert "no sample came" in ask(scene, *QUEUE).proposed.notes[0]


def test_it_says_so_where_the_first_samples_are_gone_and_so_are_their_minutes(scene):
    scene.apply(*QUEUE)
    scene.load(10, 40)
    batches = scene.store.batches
    gone = scene.run(batches.positions())
    scene.load(10, 5)
    kept = MemoryRecords(scene.backend.clock, 60)
    for position in range(gone.stop, scene.run(batches.positions()).stop):
        scene.run(kept.append(scene.run(batches.read(position)), position - len(gone)))
    assert not ask(scene, *QUEUE).estimated
    result = ask(scene, *QUEUE, source=replace(scene.store, batches=kept))
    assert result.estimated
    assert "no sample came" in result.proposed.notes[0]


def test_it_says_so_where_no_metric_history_is_kept(scene):
    scene.apply(*QUEUE)
    scene.load(90, 5)
    scene.scale("asg/asg", 1)
    result = ask(scene, *QUEUE, source=replace(scene.store, batches=MemoryRecords(None, 0)))
    assert result.estimated
    assert "no metric history" in result.proposed.notes[0]


@pytest.mark.parametrize("service", [METRICS, POLICY, ROLLOUT_CONTROLLER, GROUP_MANAGER])
def test_it_says_so_where_a_service_went_down_and_never_came_back(scene, service):
    scene.apply(WEB, hpa(50))
    under(scene, 3, {CPU: 0.5})
    scene.kill(service)
    under(scene, 35, {CPU: 2})
    scene.apply(d.settings())
    assert ask(scene, WEB, hpa(50)).estimated


def test_it_says_so_where_a_restart_before_the_start_cost_an_autoscaler_its_memory(scene):
    scene.apply(WEB, hpa(50))
    under(scene, 2, {CPU: 0.4})
    under(scene, 4, {CPU: 2})
    under(scene, 15, {CPU: 0.4})
    scene.kill(POLICY)
    scene.start(POLICY)
    under(scene, 40, {CPU: 0.4})
    assert ask(scene, WEB, hpa(50), since=START + 25.0).estimated


def test_it_says_so_too_where_a_decision_came_late(scene):
    scene.apply(*QUEUE)
    scene.load(10, 4)
    assert not ask(scene, *QUEUE).estimated
    scene.load(999, 2)
    scene.jump(0.7)  # As if the machine had stood still.
    scene.load(999, 2)
    assert "half a second late" in ask(scene, *QUEUE).proposed.notes[0]


def test_it_says_so_whenever_unchanged_files_do_not_give_the_record(scene):
    scene.apply(WEB, hpa(50))
    under(scene, 5, {CPU: 0.5})
    for _ in range(4):  # A peak in which the autoscaler stood still. The log shows no sign of it.
        scene.publish(*spread(scene.world, scene.get("deploy/web"), {CPU: 2}, scene.now))
        scene.jump(1)
    under(scene, 5, {CPU: 0.5})
    result = ask(scene, WEB, hpa(50))
    assert sizes(result.actual) != sizes(result.proposed)
    assert result.estimated
    assert "even with nothing changed, Deployment/web" in result.proposed.notes[0]
    assert ask(scene, hpa(20)).estimated


def test_what_could_never_have_been_applied_is_refused(past):
    with pytest.raises(CannotSimulate) as caught:
        ask(past, hpa(50), d.policy("grow", 1), since=START + 170.0)
    assert [(each.document, each.field) for each in caught.value.errors] == [(1, "spec.target")]
    with pytest.raises(NothingRecorded, match="History runs from"):
        ask(past, hpa(50), since=START + 1e6)


def test_a_rollout_that_was_promoted_by_hand_is_promoted_again(scene):
    canary = Canary((Step(set_weight=25), Step(pause=Wait())))
    scene.apply(d.rollout(canary), d.service())
    scene.apply(d.rollout(canary, version="v2"), wait=5)
    scene.do(Promote, scene.get("ro/web").ref, wait=5)
    for since in (None, START + 3.0):
        result = ask(scene, d.service(), since=since)
        assert result.actual.summary.peak_pods == result.proposed.summary.peak_pods > 4
        real, again = (side.targets[0].ready for side in (result.actual, result.proposed))
        assert [pods for _, pods in again] == [pods for _, pods in real]
