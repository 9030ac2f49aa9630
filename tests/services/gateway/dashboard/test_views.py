"""What the pages are given to draw, in virtual time."""

from itertools import pairwise

import pytest

from tests.support import documents as d
from tests.support import ingress, rollouts
from tests.support import stack_releases as shop
from tests.support.demand import drive
from tests.support.manifests import read
from tests.support.problems import OnCall
from tests.support.scene import START
from tests.support.storage import stateful_set
from tidelog.services.gateway.views.dashboard import decisions
from tidelog.services.gateway.views.dashboard.gauges import gauges
from tidelog.services.gateway.views.dashboard.network import traffic
from tidelog.services.gateway.views.dashboard.overview import overview
from tidelog.services.gateway.views.dashboard.policies import policies_as_yaml
from tidelog.services.gateway.views.dashboard.problems import problem_row
from tidelog.services.gateway.views.dashboard.releases import releases_page
from tidelog.services.gateway.views.dashboard.timeline import TimelineCache
from tidelog.services.gateway.views.dashboard.workload import workload_page
from tidelog.services.gateway.views.rollout_progress import as_progress
from tidelog.services.replay.history import History
from tidelog.services.replay.past import Moment, Past
from tidelog.services.replay.records import Reader
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.backend import subjects
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events.agent import ContainerExited
from tidelog.shared.model.events.releases import ReleaseAborted
from tidelog.shared.model.log.inputs import Abort
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.strategies import Step, Wait
from tidelog.shared.rules.rollout_state import RolloutState

WEB = "default/Deployment/web"


def stretch(scene, timelines=None):
    return scene.run((timelines or TimelineCache(scene.backend)).covering(0, scene.world.position))


def sizes(scene, timelines=None, name=WEB, parts=10_000):
    points = stretch(scene, timelines).sizes(name, START, scene.now, parts)
    return [(desired, ready) for _, desired, ready in points]


def present(scene):
    return scene.run(Past(scene.backend).at(scene.world.position))


def row(scene, name="deploy/web"):
    rows = overview(Moment(scene.world, History(scene.world), scene.now), []).workloads
    return next(row for row in rows if row.ref == scene.get(name).ref)


def lines(scene, name="deploy/web"):
    return scene.run(gauges(scene.backend.bus, scene.world, scene.get(name)))


def test_a_timeline_carries_on_to_what_a_fresh_one_finds(scene):
    kept = TimelineCache(scene.backend)
    scene.apply(d.deployment(2))
    assert sizes(scene, kept)[-1] == (2, 2)
    scene.scale("deploy/web", 4)
    scene.apply(d.deployment(4, "v2"), wait=10)
    assert sizes(scene, kept) == sizes(scene)
    assert {(4, 2), (4, 4)} <= set(sizes(scene))
    scene.delete("deploy/web")
    assert sizes(scene, kept)[-1] == (0, 0)


def test_the_pods_of_a_lost_host_are_not_ready(scene):
    scene.apply(d.deployment(2))
    scene.add_host("b")
    scene.kill(subjects.agent("a"))
    scene.run_for(120)
    assert scene.spread() == {"b": 2}
    assert (2, 0) in sizes(scene)[sizes(scene).index((2, 2)) :]
    assert sizes(scene)[-1] == (2, 2)


def test_a_coarse_timeline_is_short_and_still_ends_where_the_workload_stands(scene):
    scene.apply(d.deployment(1))
    for size in range(2, 20):
        scene.scale("deploy/web", size)
    points = stretch(scene).sizes(WEB, START + 5, scene.now, 3)
    assert len(points) <= 7
    assert (points[0][0], points[-1][1:]) == (START + 5, (19, 19))
    assert all(a[0] <= b[0] for a, b in pairwise(points))


def test_decisions_are_what_was_chosen_and_not_each_step_of_doing_it(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(2), d.replica_set(0))
    scene.scale("asg/asg", 3)
    scene.kill_pod(scene.pods[0])
    scene.run_for(60)
    scene.scale("rs/web", 2)
    scene.scale("asg/asg", 1)
    found = stretch(scene).decisions("default/AutoScalingGroup/asg", START, scene.now)
    assert [told.sort for _, told in found] == ["out", "heal", "in"]


def test_a_large_scale_out_is_still_a_recent_decision_after_its_pods_events(scene):
    scene.apply(d.replica_set(1))
    scene.scale("rs/web", 60, wait=30)
    [latest] = scene.run(decisions.latest(Reader(scene.backend.log), present(scene), 1))
    assert (latest.message, latest.by) == ("Scaled from 1 to 60 pods.", "user")


def test_a_slow_start_is_progress_and_a_crash_is_trouble(scene):
    scene.set_fate(lambda _: PodBehavior(starts_after=30))
    scene.apply(d.replica_set(1))
    assert row(scene, "rs/web").health == "Progressing"
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.run_for(30)
    assert row(scene, "rs/web").health == "Degraded"
    assert "exited with status 1" in row(scene, "rs/web").message


def test_a_workloads_bounds_are_its_autoscalers(scene):
    scene.apply(d.deployment(3), d.hpa(minimum=2, maximum=7))
    assert (row(scene).health, row(scene).minimum, row(scene).maximum) == ("Healthy", 2, 7)


def test_a_groups_pods_are_told_apart_by_the_template_that_made_them(scene):
    scene.apply(d.launch_configuration("v1"), d.auto_scaling_group(2))
    scene.apply(d.launch_configuration("v2"))
    scene.scale("asg/asg", 3)
    moment = present(scene)
    versions = workload_page(moment, scene.get("asg/asg"), [], []).versions
    assert [(v.role, v.runs[0][-2:], v.ready) for v in versions] == [
        ("current", "v2", 1),
        ("old", "v1", 2),
    ]


def test_alarms_on_one_figure_share_a_line_even_through_a_composite(scene):
    scene.apply(
        d.launch_configuration(),
        d.auto_scaling_group(),
        d.policy("grow", 1),
        d.alarm("high", fires=["grow"]),
        d.alarm("low", "<", 20),
        d.alarm("unrelated", ">", 5),
        d.composite("quiet", "ALARM(low)", fires=["grow"]),
    )
    [line] = lines(scene, "asg/asg")
    assert [(t.sign, t.value) for t in line.thresholds] == [(">=", 80), ("<", 20)]


def test_an_autoscalers_metric_is_drawn_in_the_terms_of_its_target(scene):
    runs = d.template(requests={"cpu": "250m"})
    queue = MetricTarget("External", "queue", "AverageValue", 30)
    scene.apply(d.deployment(2, runs=runs), d.hpa(d.HALF_THE_CPU, queue))
    drive(scene, 2, lambda: [Sample("queue", 60, "shop", {"kind": "orders"})])
    cpu, waiting = lines(scene)
    assert (0.125 * cpu.scale, cpu.unit) == (cpu.thresholds[0].value, "Percent")
    assert (list(map(str, waiting.series)), waiting.per_pod) == (["shop/queue{kind=orders}"], True)


def test_the_policies_offered_for_editing_read_back_as_they_are(scene):
    scaling = (d.policy("grow", 1), d.alarm(fires=["grow"]))
    scene.apply(d.launch_configuration(), d.auto_scaling_group(), *scaling)
    text = policies_as_yaml(scene.world, scene.get("asg/asg"))
    assert tuple(read(text).documents) == scaling


def test_a_stateful_set_shows_its_revisions_and_its_claims(scene):
    scene.apply(stateful_set(2), wait=2)
    scene.apply(stateful_set(2, "v2", update_strategy="OnDelete"))
    scene.delete("pod/db-1")
    assert row(scene, "sts/db").health == "Paused"
    versions = workload_page(present(scene), scene.get("sts/db"), [], []).versions
    shown = [(each.revision, each.role, [pod.name for pod in each.pods]) for each in versions]
    assert shown == [(2, "new", ["db-1"]), (1, "stable", ["db-0"])]
    claims = overview(present(scene), []).claims
    assert [(each.state, each.host, each.used_by) for each in claims] == [
        ("Bound", "a", ["db-0"]),
        ("Bound", "a", ["db-1"]),
    ]


def with_problems(scene):
    return overview(present(scene), [], [problem_row(scene.world, p) for p in scene.problems])


def test_a_workload_with_a_problem_is_not_healthy_though_its_pods_are_ready():
    with OnCall() as scene:
        queue = MetricTarget("External", "queue", "AverageValue", 30)
        scene.apply(d.deployment(2), d.hpa(queue, minimum=2), shop.workload("other"), wait=120)
        page = with_problems(scene)
        assert [(p.reason, p.workloads) for p in page.problems] == [
            ("MetricMissing", [scene.get("deploy/web").ref])
        ]
        health = {each.ref.name: (each.health, each.ready) for each in page.workloads}
        assert health == {"web": ("Degraded", 2), "other": ("Healthy", 1)}


def test_a_services_problem_is_told_of_its_workload_from_start_to_end():
    with OnCall() as scene:
        scene.apply(d.deployment(1), d.service(), shop.workload("other"), wait=5)
        [pod] = [each for each in scene.pods if each.labels["app"] == "web"]
        scene.set_ready(pod, ready=False)
        scene.run_for(60)
        [problem] = with_problems(scene).problems
        assert (problem.reason, problem.workloads) == ("NoReadyPods", [scene.get("deploy/web").ref])
        scene.set_ready(pod)
        scene.run_for(60)
        found = stretch(scene).decisions(WEB, START, scene.now)
        assert [told.sort for _, told in found][-2:] == ["trouble", "resolved"]


def test_an_alarm_that_only_scales_is_told_apart_from_one_that_calls_for_a_person(scene):
    scaling = (d.launch_configuration(), d.auto_scaling_group(), d.policy("grow", 1))
    scene.apply(*scaling, d.alarm("busy", fires=["grow"]), d.alarm("page"))
    scene.load(95, 5)
    alarms = {a.ref.name: (a.state, a.only_scales) for a in overview(present(scene), []).alarms}
    assert alarms == {"busy": ("ALARM", True), "page": ("ALARM", False)}


def test_an_ingress_names_the_services_whose_requests_it_shows(scene):
    rules = (ingress.rule("a.test"), ingress.rule("b.test"))
    scene.apply(d.deployment(2), d.service(), ingress.ingress(*rules), wait=5)
    rows = overview(present(scene), []).network
    assert [(each.ref.kind, each.services, each.ready) for each in rows] == [
        ("Ingress", ["web"], None),
        ("Service", ["web"], 2),
    ]


def served(rate, failed, latency, **dimensions):
    own = {"namespace": "tidelog", "dimensions": {"service": "web"} | dimensions}
    return [
        Sample("requests_per_second", rate, **own),
        Sample("error_rate", values=[0, 1], counts=[rate - failed, failed], **own),
        Sample("latency", latency, unit="Seconds", **own),
    ]


@pytest.mark.parametrize(("later", "period"), [(0, 30), (4 * 3600, 60)])
def test_traffic_is_each_whole_services_just_before_the_moment(scene, later, period):
    def figures(at):
        found = scene.run(traffic(scene.backend.bus, at, scene.now + later))
        assert found.seconds == period
        return {
            each.namespace: (each.requests_per_second, each.error_rate, round(each.latency, 2))
            for each in found.services
        }

    # A sample from the future must not end the reading early.
    scene.publish(Sample("ahead", 1, time=scene.now + 3600))
    others = served(99, 99, 9, version="abc") + served(4, 0, 0.2, namespace="shop")
    drive(scene, 125, lambda: served(10, 1, 0.05) + others)
    calm = scene.now
    drive(scene, 125, lambda: served(20, 20, 0.1))
    outage = scene.now
    scene.run_for(60)
    assert figures(calm) == {"default": (10, pytest.approx(0.1), 0.05), "shop": (4, 0, 0.2)}
    assert figures(outage) == {"default": (20, 1, 0.1)}


def test_a_crash_is_marked_for_its_workload_alone_and_is_no_decision(scene):
    shop.fates(scene, worker_v1=PodBehavior(crashes=True))
    scene.apply(d.deployment(1), shop.workload("worker", replicas=2), wait=5)
    window, worker = stretch(scene), "default/Deployment/worker"
    crashes = window.crashes(worker, START, scene.now)
    assert len(crashes) == len(scene.events(ContainerExited)) == 2
    assert crashes[0].message == "Container app exited with status 1."
    assert window.crashes(WEB, START, scene.now) == []
    assert "ContainerExited" not in {told.type for _, told in window.decisions("", 0, scene.now)}


def test_an_exit_on_being_stopped_is_no_crash(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=20))
    scene.apply(d.deployment(1), wait=5)
    [pod] = scene.pods
    scene.scale("deploy/web", 0)
    scene.kill_pod(pod)
    scene.run_for(30)
    assert [event for event in scene.events(ContainerExited) if event.is_warning]
    assert stretch(scene).crashes(WEB, START, scene.now) == []


def test_a_release_is_marked_on_the_workloads_that_it_changes_and_told_to_its_end(scene):
    shop.fates(scene, migrate_v2=PodBehavior(crashes=True))
    shop.deploy(scene, shop.shop(), wait=20)
    shop.deploy(scene, shop.shop("v2"), wait=10)

    def marked(name):
        found = stretch(scene).decisions(f"default/{name}", START, scene.now)
        return {t.resource.name: t.sort for _, t in found if t.resource.kind == "Release"}

    both = {"shop.v1": "release", "shop.v2": "trouble"}
    assert marked("Deployment/worker") == marked("Stack/shop") == both
    assert marked("Deployment/db") == {"shop.v1": "release"}
    [latest] = overview(present(scene), []).releases
    assert (latest.number, latest.phase, latest.who) == (2, "Failed", "user")
    failed, good = releases_page(present(scene), scene.get("stack/shop"), []).releases
    assert failed.failed_at == timestamp(START + scene.times(ReleaseAborted)[0], "milliseconds")
    assert (good.release["current"], good.failed_at) == (True, None)
    assert workload_page(present(scene), scene.get("deploy/worker"), [], []).stack.name == "shop"


def test_an_aborted_rollout_shows_the_step_that_it_had_reached(scene):
    steps = (Step(set_weight=25), Step(pause=Wait(600)), Step(set_weight=50))
    rollouts.release(scene, d.routed(*steps), "v1", "v2")
    rollouts.tell(scene, Abort)
    [aborted] = overview(present(scene), []).rollouts
    assert (aborted.aborted, bool(aborted.abort_reason)) == (True, True)
    assert [step.state for step in aborted.steps] == ["done", "failed", "unreached"]
    progress = as_progress(RolloutState(scene.world, scene.get("rollout/web"), scene.now))
    assert [(step["state"], step.get("failed")) for step in progress["steps"]] == [
        ("done", None),
        ("waiting", True),
        ("waiting", None),
    ]
    assert scene.run(Reader(scene.backend.log).event(aborted.aborted_by)).type == "Aborted"
