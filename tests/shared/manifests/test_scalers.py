import pytest

from tests.support.manifests import (
    document,
    error,
    hpa,
    read,
    step_policy,
    tracking_policy,
    warning,
)
from tidelog.shared.model.scaling.autoscaler import DEFAULT_BEHAVIOR
from tidelog.shared.model.scaling.metric_targets import MetricTarget, Rate

CPU = {"predefinedMetricSpecification": {"predefinedMetricType": "ASGAverageCPUUtilization"}}
WEB = {"kind": "Deployment", "name": "web"}


def old(**spec):
    return hpa(**spec) | {"apiVersion": "autoscaling/v1"}


def metric(kind, **source):
    return hpa(metrics=[{"type": kind, kind.lower(): source}])


def test_either_version_of_an_hpa_defaults_to_cpu():
    assert document(old()) == document(hpa())
    assert document(hpa()).spec.metrics == (MetricTarget("Resource", "cpu", "Utilization", 80),)
    assert document(old(targetCPUUtilizationPercentage=50)).spec.metrics[0].target == 50


@pytest.mark.parametrize("name", ["metrics", "behavior"])
def test_an_old_hpa_whose_real_settings_are_in_an_annotation_is_refused(name):
    served = old()
    served["metadata"]["annotations"] = {f"autoscaling.alpha.kubernetes.io/{name}": "[{}]"}
    assert "hpa.v2.autoscaling" in error(served)


@pytest.mark.parametrize(
    ("version", "kind"), [("v1", "ReplicationController"), ("a.io/v1", "Fleet")]
)
def test_an_hpa_is_skipped_with_the_kind_that_it_scales(version, kind):
    other = hpa(scaleTargetRef={"apiVersion": version, "kind": kind, "name": "db"})
    manifests = read([other, hpa()])
    assert (manifests.errors, manifests.documents) == ([], [document(hpa())])
    assert f"is skipped: Tidelog has no '{kind}'" in manifests.warnings[0]


def test_a_behavior_takes_the_usual_for_what_it_leaves_out():
    assert (
        document(hpa(behavior={})).spec.scaling_behavior
        == DEFAULT_BEHAVIOR
        != document(hpa()).spec.scaling_behavior
    )
    rates = [{"type": "Pods", "value": 1, "periodSeconds": 60}]
    down = document(
        hpa(behavior={"scaleDown": {"policies": rates}})
    ).spec.scaling_behavior.scale_down
    assert (down.stabilization_window_seconds, down.policies) == (300, (Rate("Pods", 1, 60),))


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (old(behavior={}), "belongs to autoscaling/v2"),
        (hpa(minReplicas=9), "above maxReplicas"),
        (hpa(metrics=[{"type": "Pods"}]), "pods: is required"),
        (metric("Resource", name="cpu", target={"type": "Value", "value": 1}), "does not suit"),
        (metric("Resource", name="cpu", target={"type": "Utilization"}), "averageUtilization"),
        (metric("Pods", metric={"name": "a"}, target={"type": "Value", "value": 0}), "above 0"),
        (hpa(behavior={"scaleUp": {"stabilizationWindowSeconds": 3601}}), "0 to 3600"),
        (step_policy((0, 10, 1), (5, None, 2)), "stepAdjustments[1]: overlaps"),
        (step_policy((0, 10, 1), (20, None, 2)), "leaves a gap"),
        (step_policy((0, 10, 1)), "leaves higher values without a step"),
        (step_policy((None, None, 1)), "has no bound"),
        (step_policy((0, None, -1), adjustmentType="ExactCapacity"), "Write 0 or more"),
        (tracking_policy({}), "needs one metric"),
        (tracking_policy(CPU | {"targetValue": 0}), "must be above 0"),
        (tracking_policy(CPU, scalingAdjustment=1), "is not allowed in a TargetTrackingScaling"),
        (tracking_policy(CPU, target=WEB), "maxReplicas: is required"),
    ],
)
def test_what_could_not_scale_is_refused(source, fault):
    assert fault in error(source)


def test_a_field_of_another_type_of_policy_gets_a_warning():
    assert "does not use it" in warning(step_policy((0, None, 1), cooldown=60))
