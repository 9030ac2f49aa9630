"""A workload's chart draws the same series that its autoscaler acts on."""

from msgspec.structs import replace

from tests.support import documents as d
from tests.support.demand import drive
from tidelog.services.gateway.views.dashboard.gauges import gauges
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.scaling.metric_targets import MetricTarget


def drawn(scene, metric, samples=list, runs=None):
    scene.apply(d.deployment(2, runs=runs or d.template()), d.hpa(metric))
    drive(scene, 2, samples)
    [gauge] = scene.run(gauges(scene.backend.bus, scene.world, scene.get("deploy/web")))
    return gauge


def dimensions(gauge):
    return [series.dimensions for series in gauge.series]


def test_a_total_is_not_added_to_its_own_parts(scene):
    total = {"kind": "orders"}
    metric = MetricTarget("External", "queue", "AverageValue", 30, selector=Selector(total))
    sent = [total, total | {"part": "a"}, total | {"part": "b"}]
    gauge = drawn(scene, metric, lambda: [Sample("queue", 30, "shop", each) for each in sent])
    assert dimensions(gauge) == [total]


def test_another_namespaces_service_is_left_out(scene):
    name, web = "requests_per_second", {"service": "web"}
    metric = MetricTarget("External", name, "AverageValue", 50, selector=Selector(web))
    sent = [web, web | {"namespace": "other"}]
    gauge = drawn(scene, metric, lambda: [Sample(name, 60, "tidelog", each) for each in sent])
    assert dimensions(gauge) == [web]


def test_part_of_a_sum_says_so_and_is_not_compared_with_the_target(scene):
    metric = MetricTarget("External", "queue", "AverageValue", 60)
    parts = [{"part": str(number)} for number in range(12)]
    gauge = drawn(scene, metric, lambda: [Sample("queue", 10, "shop", each) for each in parts])
    assert (gauge.name, len(gauge.series), gauge.thresholds) == ("queue (8 of 12 series)", 8, [])


def test_the_pods_of_a_workload_with_a_longer_name_are_left_out(scene):
    def samples():
        names = [*(pod.name for pod in scene.pods), "web-api-abc-x"]
        return [Sample("busy", 30, "shop", {"pod": name}) for name in names]

    gauge = drawn(scene, MetricTarget("Pods", "busy", "AverageValue", 30), samples)
    assert {each["pod"] for each in dimensions(gauge)} == {pod.name for pod in scene.pods}


def test_a_containers_target_is_drawn_for_that_container_alone(scene):
    template = d.template(requests={"cpu": "250m"})
    [app] = template.spec.containers
    runs = replace(
        template, spec=replace(template.spec, containers=(app, replace(app, name="log")))
    )
    metric = MetricTarget("ContainerResource", "cpu", "Utilization", 50, container=app.name)
    gauge = drawn(scene, metric, runs=runs)
    assert dimensions(gauge) == [{"pod": pod.name, "container": app.name} for pod in scene.pods]
    assert (gauge.combine, 0.25 * gauge.scale) == ("Average", 100)
