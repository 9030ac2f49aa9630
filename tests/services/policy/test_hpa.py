"""The HorizontalPodAutoscaler, from samples to pods."""

import random

import pytest
from msgspec.structs import replace

from tests.support.demand import cpu, drive, requests, shared_cpu
from tests.support.documents import deployment, hpa, service, template, version_of
from tidelog.services.gateway.autoscaler_queries import with_live_readings
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import METRICS, POLICY
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.events.sizes import Held, Scaled, ScaleRequested
from tidelog.shared.model.log.inputs import Wake
from tidelog.shared.model.scaling.autoscaler import DRY_RUN, Bounds
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules
from tidelog.shared.runtime.client import send_signal

QUICK = Behavior(ScalingRules(), ScalingRules(10))
RPS = MetricTarget("Pods", "requests_per_second", "AverageValue", 10)
QUEUE = MetricTarget(
    "External", "depth", "AverageValue", 10, selector=Selector({"queue": "orders"})
)
SERVICE = service()


def web(replicas=1, version="v1", **spec):
    return deployment(replicas, runs=template(version, requests={"cpu": "1"}), **spec)


def shown(scene, view):
    [live] = scene.run(with_live_readings(scene.backend.bus, [scene.get("hpa/web")]))
    return view(scene.world, live, scene.now)


def working(scene):
    return shown(scene, lambda _, live, __: ", ".join(map(str, live.live.steps)))


def depth(scene, seconds, value, **dimensions):
    sample = Sample("depth", value, "shop", {"queue": "orders", **dimensions})
    drive(scene, seconds, lambda: [sample])


def test_a_step_in_load_is_met_within_three_samples_and_shows_its_working(scene):
    scene.apply(web(), hpa())
    shared_cpu(scene, 20, cores=0.1)
    shared_cpu(scene, 1, cores=0.3)
    shared_cpu(scene, 2, cores=1.4)
    assert scene.events(ScaleRequested)[-1].words() == (
        "HorizontalPodAutoscaler/web asks for 3 pods: "
        "cpu is 140% against a target of 50% on 1 pod, which asks for 3."
    )
    shared_cpu(scene, 60, cores=1.4)
    assert scene.sizes == [3]
    assert scene.why(scene.pods[-1])[-4:] == ["Scaled", "ScaleRequested", "Created", "user"]


@pytest.mark.parametrize(("seed", "noise"), [(1, 0), (2, 0.2), (3, 0.6)])
def test_steady_load_makes_no_event_in_ten_minutes(scene, seed, noise):
    chance = random.Random(seed)
    scene.apply(web(4), hpa())
    cpu(scene, 600, lambda _: max(0, chance.gauss(0.5, 0.5 * noise)))
    assert (scene.events(Scaled), scene.events(ScaleRequested)) == ([], [])
    assert len(scene.events(Held)) <= (1 if noise else 0)


def test_a_spike_of_one_second_is_not_a_step(scene):
    scene.apply(web(2), hpa())
    for _ in range(5):
        shared_cpu(scene, 7, cores=0.6)
        shared_cpu(scene, 1, cores=3)
    assert scene.sizes == []


def test_an_idle_deployment_does_not_grow_during_a_rolling_update(scene):
    """Each pod burns a core as it starts, and then idles just below the target."""

    def cores(pod):
        return 1 if scene.now - pod.started < 6 else 0.45

    scene.apply(web(4), hpa())
    cpu(scene, 20, cores)
    scene.apply(web(4, "v2", surge="100%", min_ready_seconds=30))
    cpu(scene, 25, cores)
    assert len(scene.pods) > 4
    assert "overloads no version" in working(scene)
    cpu(scene, 60, cores)
    assert (scene.sizes, scene.sets) == ([], {"v1": 0, "v2": 4})


def test_during_an_update_the_size_follows_the_total_load(scene):
    scene.apply(web(4), hpa())
    scene.apply(web(4, "v2", surge=2, unavailable=0, min_ready_seconds=600))
    shared_cpu(scene, 15, cores=2)
    assert ({version_of(pod) for pod in scene.pods}, scene.sizes) == ({"v1", "v2"}, [])
    shared_cpu(scene, 60, cores=3.9)
    assert scene.sizes == [8]


def test_it_grows_no_faster_for_looking_every_second(scene):
    scene.apply(web(), hpa(QUEUE, maximum=30))
    depth(scene, 50, 1000)
    assert scene.sizes == [4, 8, 16, 30]
    first, second, third, _ = scene.times(Scaled)
    assert min(second - first, third - second) >= 15


def test_a_rate_limit_outlives_a_restart(scene):
    slow = Behavior(ScalingRules(policies=(Rate("Pods", 2, 60),)), ScalingRules(300))
    scene.apply(web(), hpa(QUEUE, behavior=slow))
    depth(scene, 10, 100)
    scene.kill(POLICY)
    scene.start(POLICY)
    depth(scene, 45, 100)
    assert scene.sizes == [3]
    assert "the limit on scaling up makes it 3 until" in working(scene)
    depth(scene, 10, 100)
    assert scene.sizes == [3, 5]


@pytest.mark.parametrize("name", [POLICY, METRICS])
def test_after_an_outage_a_whole_window_passes_before_it_scales_in(scene, name):
    scene.apply(web(4), hpa(behavior=Behavior(ScalingRules(), ScalingRules(60))))
    shared_cpu(scene, 50, cores=0.1)
    scene.kill(name)
    shared_cpu(scene, 30, cores=0.1)
    scene.start(name)
    shared_cpu(scene, 55, cores=0.1)
    assert scene.sizes == []
    [held] = scene.events(Held)
    assert "the highest recommendation of the last 1m keeps it at 4 until" in held.words()
    shared_cpu(scene, 10, cores=0.1)
    assert scene.sizes == [1]


def test_a_value_is_given_time_to_show_a_change(scene):
    scene.apply(web(2), hpa(replace(QUEUE, basis="Value")))
    depth(scene, 12, 15)
    depth(scene, 30, 10)
    assert scene.sizes == [3]


@pytest.mark.parametrize(("value", "sizes"), [(20, [8]), (5, [2])])
def test_a_value_that_comes_seldom_is_acted_on_once(scene, value, sizes):
    scene.apply(web(4), hpa(replace(QUEUE, basis="Value"), behavior=QUICK))
    depth(scene, 1, value)
    scene.run_for(100)
    assert scene.sizes == sizes
    assert "was sampled before the last change" in working(scene)
    depth(scene, 1, value)
    scene.run_for(20)
    assert len(scene.sizes) == 2


def test_what_pods_reported_before_a_scale_in_does_not_scale_in_again(scene):
    scene.apply(
        web(4), hpa(MetricTarget("Pods", "jobs", "AverageValue", 10), behavior=QUICK), wait=3
    )
    drive(scene, 1, lambda: [Sample("jobs", 5, dimensions={"pod": p.name}) for p in scene.pods])
    scene.run_for(100)
    assert scene.sizes == [2]


def test_a_series_that_has_fallen_silent_is_not_its_own_near_miss(scene):
    scene.apply(web(), hpa(QUEUE))
    depth(scene, 5, 10)
    scene.run_for(130)
    assert "(depth{queue=orders} has no sample in the last 2m)" in working(scene)


def test_external_series_that_match_are_summed(scene):
    scene.apply(web(), hpa(QUEUE))
    parts = [Sample("depth", 14, dimensions={"queue": "orders", "shard": n}) for n in "ab"]
    drive(scene, 5, lambda: [*parts, Sample("depth", 900, dimensions={"queue": "other"})])
    assert scene.sizes == [3]


def test_a_pods_own_metric_may_come_seldom(scene):
    scene.apply(web(2), hpa(MetricTarget("Pods", "jobs", "AverageValue", 4)))
    scene.publish(*(Sample("jobs", 8, "app", {"pod": pod.name}) for pod in scene.pods))
    scene.run_for(60)
    assert scene.sizes == [4]


def test_one_container_can_be_watched(scene):
    runs = template(requests={"cpu": "1"})
    [app] = runs.spec.containers
    pair = replace(runs, spec=replace(runs.spec, containers=(app, replace(app, name="proxy"))))
    metric_target = MetricTarget("ContainerResource", "cpu", "Utilization", 50, container="app")
    scene.apply(deployment(1, runs=pair), wait=20)
    scene.apply(hpa(metric_target))
    own = {"pod": scene.pods[0].name}
    parts = [(1.5, own), (1, own | {"container": "app"}), (0.5, own | {"container": "proxy"})]
    drive(scene, 5, lambda: [Sample("cpu", cores, OWN_NAMESPACE, where) for cores, where in parts])
    assert scene.sizes == [2]


@pytest.mark.parametrize(
    ("metric_targets", "problem"),
    [
        ((), "the container app has no cpu request"),
        ((RPS,), "no Service sends requests to its pods"),
        ((QUEUE,), "depth{queue=orders} has no sample in the last 2m; there is default/Depth"),
    ],
)
def test_one_that_cannot_measure_says_why_once(scene, metric_targets, problem):
    scene.apply(deployment(2), hpa(*metric_targets))
    drive(scene, 150, lambda: [Sample("Depth", 1)])
    [held] = scene.events(Held)
    assert problem in held.words()
    active = shown(scene, as_object)["status"]["conditions"][1]
    assert (active["status"], problem in active["message"]) == ("False", True)
    assert "<unknown>" in shown(scene, as_row)["cells"]["TARGETS"]


def test_its_live_figures_are_asked_for_and_not_written(scene):
    scene.apply(web(2), hpa())
    position = scene.world.position
    shared_cpu(scene, 30, cores=0.96)
    assert shown(scene, as_row)["cells"]["TARGETS"] == "cpu: 48%/50%"
    [metric] = shown(scene, as_object)["status"]["currentMetrics"]
    assert metric["resource"]["current"] == {"averageValue": "480m", "averageUtilization": 48}
    assert scene.world.position == position
    scene.kill(POLICY)
    assert shown(scene, as_row)["cells"]["TARGETS"] == "cpu: <unknown>/50%"


def test_an_applied_file_leaves_the_count_alone_unless_the_autoscaler_is_a_shadow(scene):
    scene.apply(web(), hpa(minimum=3), wait=3)
    assert "keeps its live count of 3" in scene.apply(web()).results[0].note
    scene.apply(web(), hpa(minimum=3, annotations={DRY_RUN: "true"}), wait=3)
    assert scene.sizes == [3, 1]


def test_moved_bounds_stand_until_an_apply_changes_them(scene):
    scene.apply(web(), hpa())
    scene.scale("hpa/web", minimum=5, wait=3)
    assert scene.why(scene.pods[-1])[-3:] == ["ScaleRequested", "BoundsMoved", "user"]
    scene.apply(hpa(RPS))
    assert scene.get("hpa/web").bounds == Bounds(5, 20)
    scene.apply(hpa(RPS, maximum=4), wait=3)
    assert (scene.get("hpa/web").bounds, scene.sizes) == (Bounds(1, 4), [5, 4])


def test_a_target_that_was_set_to_no_pods_stays_off(scene):
    scene.apply(web(0), hpa(QUEUE))
    depth(scene, 5, 100)
    assert scene.sizes == []
    assert "turns autoscaling off" in scene.events(Held)[0].words()


@pytest.mark.parametrize("busy", range(4))
def test_scale_in_spares_the_busy_pod(scene, busy):
    scene.apply(web(4), hpa(behavior=QUICK))
    spared = scene.pods[busy].uid
    cpu(scene, 20, lambda pod: 0.3 if pod.uid == spared else 0.01)
    assert [pod.uid for pod in scene.pods] == [spared]


def wake(scene):
    autoscaler = scene.get("hpa/web")
    signal = Wake(scene.get("svc/web").ref, uid=autoscaler.uid, generation=1, time=scene.now)
    scene.run(send_signal(scene.backend.bus, POLICY, signal))
    scene.run_for(0.001)


def test_an_idle_service_sleeps_and_a_held_request_wakes_it_at_once(scene):
    scene.apply(
        web(), SERVICE, hpa(RPS, minimum=0, behavior=Behavior(ScalingRules(), ScalingRules(0)))
    )
    requests(scene, 5, rate=1)
    assert scene.sizes == []
    requests(scene, 10, rate=0)
    assert scene.sizes == [0]
    position = scene.world.position
    requests(scene, 100, rate=0)
    assert scene.world.position == position
    scene.set_fate(lambda _: PodBehavior(starts_after=20))
    wake(scene)
    wake(scene)
    assert scene.sizes == [0, 1]
    assert scene.events(ScaleRequested)[-1].words().endswith("Service/web holds a request for it.")
    requests(scene, 21, rate=0)
    assert scene.sizes == [0, 1]


@pytest.mark.parametrize(
    ("services", "why"), [((SERVICE,), "no data from the router"), ((), "to wake it")]
)
def test_it_does_not_sleep_if_it_could_miss_a_request(scene, services, why):
    scene.apply(web(2), *services, hpa(minimum=0, behavior=QUICK))
    shared_cpu(scene, 30, cores=0)
    assert scene.sizes == [1]
    assert why in working(scene)


def test_a_held_request_does_not_cut_short_the_window_after_a_restart(scene):
    scene.apply(web(4), SERVICE, hpa(minimum=0))
    shared_cpu(scene, 5, cores=0.1)
    scene.kill(POLICY)
    scene.start(POLICY)
    wake(scene)
    shared_cpu(scene, 10, cores=0.1)
    assert scene.sizes == []


def test_a_queue_worker_sleeps_and_wakes_on_its_queue(scene):
    scene.apply(web(), hpa(QUEUE, minimum=0, behavior=QUICK))
    depth(scene, 5, 1)
    depth(scene, 20, 0)
    assert scene.sizes == [0]
    depth(scene, 2, 3)
    assert scene.sizes == [0, 1]


def test_raising_the_minimum_wakes_a_sleeper(scene):
    scene.apply(web(), hpa(QUEUE, minimum=0, behavior=QUICK))
    depth(scene, 15, 0)
    scene.apply(hpa(QUEUE, minimum=2), wait=3)
    assert scene.sizes == [0, 2]
