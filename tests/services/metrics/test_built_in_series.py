from msgspec.structs import replace

from tests.support.documents import (
    alarm,
    auto_scaling_group,
    deployment,
    launch_configuration,
    template,
)
from tidelog.services.agent.driver import Usage
from tidelog.services.agent.usage_metrics import pod_samples
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.compute.pod_template import TemplateSpec

WEB = {"workload": "Deployment/web"}


def built_in(name, dimensions, **fields):
    return alarm(namespace="tidelog", metric_name=name, dimensions=dimensions, **fields)


def values(scene):
    return [point.value for point in scene.get("alarm/high").evaluation.datapoints]


def test_an_alarm_sees_a_workload_lose_a_ready_pod(scene):
    scene.apply(deployment(3), wait=2)
    scene.apply(built_in("ready_pods", WEB, sign="<", threshold=3), wait=3)
    assert scene.get("alarm/high").state == "OK"
    scene.set_ready(scene.pods[0], ready=False)
    scene.run_for(3)
    assert (scene.get("alarm/high").state, values(scene)) == ("ALARM", [2, 2])


def test_the_sum_of_restarts_is_their_number_in_the_period(scene):
    fields = {"statistic": "Sum", "period": 10, "evaluation_periods": 1, "threshold": 1}
    scene.apply(deployment(3), built_in("restarts", WEB, **fields), wait=11)
    for pod in scene.pods[:2]:
        scene.kill_pod(pod)
    scene.run_for(10)
    assert (scene.get("alarm/high").state, values(scene)) == ("ALARM", [2])
    scene.run_for(10)
    assert (scene.get("alarm/high").state, values(scene)) == ("OK", [0])


def test_hosts_are_counted_for_an_alarm_in_any_namespace(scene):
    scene.add_host("b")
    scene.apply(replace(built_in("hosts_ready", {}, threshold=2), namespace="shop"), wait=3)
    assert values(scene) == [2, 2]


def test_a_workloads_average_cpu_is_that_of_the_pods_that_have_been_ready(scene):
    scene.apply(deployment(2), built_in("cpu", WEB, evaluation_periods=1), wait=2)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.scale("deploy/web", 3)
    scene.set_ready(next(pod for pod in scene.pods if pod.ready), ready=False)
    pods = sorted(scene.pods, key=lambda pod: pod.created)
    for pod, cores in zip(pods, (0.25, 0.75, 9), strict=True):
        scene.publish(*pod_samples(scene.world, pod, Usage(cores, 1), scene.now))
    scene.run_for(2)
    assert values(scene) == [0.5]


def test_a_groups_memory_is_a_percentage_of_what_its_pods_ask_for(scene):
    watching = built_in("memory_utilization", {"workload": "AutoScalingGroup/asg"})
    runs = TemplateSpec(template(requests={"memory": "1000"}))
    scene.apply(replace(launch_configuration(), spec=runs), auto_scaling_group(), wait=2)
    scene.apply(replace(watching, spec=replace(watching.spec, evaluation_periods=1)), wait=1)
    scene.publish(*pod_samples(scene.world, scene.pods[0], Usage(0, 250), scene.now))
    scene.run_for(2)
    assert values(scene) == [25]
