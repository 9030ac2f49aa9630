"""Small manifests, and one-line ways to read them."""

import json
from textwrap import dedent

from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.kinds import KINDS


def read(source, namespace=None, **settings):
    """Read bytes, indented text, or data as JSON."""
    if not isinstance(source, str | bytes):
        source = json.dumps(source, indent=1)
    data = dedent(source).lstrip("\n").encode() if isinstance(source, str) else source
    return read_manifests(
        [ManifestFile("f.yaml", data)], namespace=namespace, settings=SettingsSpec(**settings)
    )


def document(source, **options):
    manifests = read(source, **options)
    assert (manifests.errors, manifests.warnings) == ([], [])
    (only,) = manifests.documents
    return only


def error(source, **options):
    (only,) = read(source, **options).errors
    return only


def warning(source):
    manifests = read(source)
    assert manifests.errors == []
    (only,) = manifests.warnings
    return only


def resource(kind, name="web", **body):
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": name}, **body}


def pod(container=None, **spec):
    containers = [{"name": "app", "image": "nginx", **(container or {})}]
    return resource("Pod", spec={"containers": containers, **spec})


def process_pod(container=None, **spec):
    return pod({"image": None, "command": ["serve"], **(container or {})}, **spec)


def workload(kind, pod_spec=None, **spec):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod(**pod_spec or {})["spec"]}
    selector = {"matchLabels": {"app": "web"}}
    return resource(kind, spec={"selector": selector, "template": template, **spec})


def launch_configuration(**pod_spec):
    return resource("LaunchConfiguration", spec={"template": {"spec": pod(**pod_spec)["spec"]}})


def group(**spec):
    usual = {"launchConfigurationName": "web", "minSize": 1, "maxSize": 5}
    return resource("AutoScalingGroup", spec=usual | spec)


def alarm(**spec):
    usual = {
        "metricName": "load",
        "statistic": "Average",
        "period": 60,
        "evaluationPeriods": 2,
        "comparisonOperator": "GreaterThanThreshold",
        "threshold": 80,
    }
    return resource("Alarm", spec=usual | spec)


def policy(**spec):
    usual = {
        "target": {"kind": "AutoScalingGroup", "name": "web"},
        "adjustmentType": "ChangeInCapacity",
        "scalingAdjustment": -2,
    }
    return resource("ScalingPolicy", spec=usual | spec)


def step_policy(*steps, **spec):
    """Each step is its lower bound, its upper bound and its adjustment."""
    names = ("metricIntervalLowerBound", "metricIntervalUpperBound", "scalingAdjustment")
    listed = [dict(zip(names, step, strict=True)) for step in steps]
    return policy(scalingAdjustment=None, stepAdjustments=listed, **spec)


def tracking_policy(tracking, **spec):
    unused = {"adjustmentType": None, "scalingAdjustment": None}
    return policy(targetTrackingConfiguration={"targetValue": 50, **tracking}, **unused | spec)


def hpa(**spec):
    usual = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 5}
    return resource("HorizontalPodAutoscaler", spec=usual | spec)


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def stateful_set(**spec):
    mounts = {"container": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}}
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    usual = {"serviceName": "db", "volumeClaimTemplates": claims}
    return workload("StatefulSet", mounts, **usual | spec)
