import json
from copy import deepcopy
from random import Random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ingress, jobs
from tests.support import manifests as make
from tests.support.manifests import read
from tests.support.mutations import ROUNDS, Mutator, slots
from tidelog.shared.manifests.kinds.table import BODIES, to_manifest
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import codec

CONTAINER = {
    "command": ["serve", "$(PORT)"],
    "args": ["", "no"],
    "workingDir": "/srv",
    "ports": [{"name": "http", "containerPort": 80}],
    "env": [
        {"name": "A", "value": "1.10"},
        {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
        {"name": "C", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
    ],
    "envFrom": [{"prefix": "X_", "configMapRef": {"name": "web", "optional": True}}],
    "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": 1}},
    "volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "a"}],
    "readinessProbe": {"httpGet": {"port": "http", "httpHeaders": [{"name": "A", "value": ""}]}},
    "livenessProbe": {"grpc": {"port": 80}},
    "lifecycle": {"preStop": {"sleep": {"seconds": 0}}},
    "securityContext": {"runAsUser": 0, "runAsNonRoot": False, "allowPrivilegeEscalation": False},
}
VOLUMES = [
    {"name": "data", "emptyDir": {}},
    {
        "name": "keys",
        "secret": {"secretName": "db", "items": [{"key": "k", "path": "p", "mode": 0}]},
    },
]
SELECTOR = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
WEB = {"url": "http://a", "method": "PUT", "jsonBody": {"a": [1]}, "jsonPath": "{$.a}"}
ANALYSIS = {
    "args": [{"name": "n", "valueFrom": {"podTemplateHashValue": "Latest"}}],
    "metrics": [
        {"name": "a", "count": 1, "successCondition": "result", "provider": {"web": WEB}},
        {"name": "b", "interval": "{{args.n}}", "provider": {"tidelog": {"timeout": "1m"}}},
    ],
    "dryRun": [{"metricName": "a"}],
}
AIMS = [
    {
        "type": "Resource",
        "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}},
    },
    {
        "type": "External",
        "external": {
            "metric": {"name": "q", "selector": SELECTOR},
            "target": {"type": "Value", "value": "1500m"},
        },
    },
]
SAMPLES = [
    jobs.job_manifest(parallelism=2, ttlSecondsAfterFinished=0),
    jobs.job_manifest(completions=3, completionMode="Indexed", suspend=True),
    jobs.cron_job_manifest("@daily", timeZone="Europe/Paris", failedJobsHistoryLimit=0),
    make.hpa(metrics=AIMS, minReplicas=0, behavior={"scaleUp": {"tolerance": 0}}),
    make.step_policy((0, 10, 1), (10, None, 3), estimatedInstanceWarmup=0),
    make.tracking_policy({"customizedMetricSpecification": {"metricName": "m", "period": 10}}),
    make.pod(CONTAINER, volumes=VOLUMES, terminationGracePeriodSeconds=0),
    make.process_pod(
        {"volumeMounts": [{"name": "data", "mountPath": "data"}], "securityContext": {}},
        volumes=VOLUMES,
    ),
    make.workload("ReplicaSet", replicas=0, selector=SELECTOR),
    make.workload("Deployment", paused=True, strategy={"rollingUpdate": {"maxSurge": 0}}),
    make.workload("Deployment", revisionHistoryLimit=0, strategy={"type": "Recreate"}),
    make.launch_configuration(restartPolicy="Always"),
    make.launch_configuration() | {"kind": "MachineImage"},
    make.resource("LaunchConfiguration", spec={"imageId": "ami-1", "userData": "aGk="}),
    make.resource(
        "LaunchTemplate", spec={"launchTemplateData": {"imageId": "ami-1"}, "defaultVersion": 1}
    ),
    make.group(
        launchConfigurationName=None,
        launchTemplate={"launchTemplateName": "web", "version": 2},
        updatePolicy={"maxBatchSize": 2, "pauseTime": "1m"},
    ),
    make.workload(
        "Rollout",
        restartAt="2030-01-31T09:00:00Z",
        strategy={
            "canary": {
                "stableService": "a",
                "canaryService": "b",
                "trafficRouting": {"managedRoutes": [{"name": "r"}]},
                "steps": [
                    {"setWeight": 0},
                    {"pause": {}},
                    {"setCanaryScale": {"replicas": 0}},
                    {
                        "setHeaderRoute": {
                            "name": "r",
                            "match": [{"headerName": "x", "headerValue": {"exact": "1"}}],
                        }
                    },
                    {"analysis": {}},
                ],
            }
        },
    ),
    make.resource(
        "Rollout",
        spec={
            "workloadRef": {"name": "web"},
            "strategy": {"blueGreen": {"activeService": "a", "autoPromotionEnabled": False}},
        },
    ),
    make.launch_configuration(),
    make.group(
        desiredCapacity=2, defaultCooldown=0, healthCheckType="ELB", availabilityZones=["a"]
    ),
    make.alarm(dimensions={"a": "b"}, actionsEnabled=False, okActions=[{"policy": "shrink"}]),
    make.policy(cooldown=0, enabled=False, minReplicas=0),
    make.resource(
        "CompositeAlarm",
        spec={
            "alarmRule": "NOT OK(a)",
            "okActions": [
                {
                    "webhook": {
                        "url": "$(secret.url)/$(alarm)",
                        "secretName": "pager",
                        "headers": {"X-Why": "$(reason)"},
                        "body": '["$(state)"]',
                    }
                }
            ],
        },
    ),
    make.resource(
        "ScheduledAction",
        spec={
            "target": {"kind": "AutoScalingGroup", "name": "web"},
            "startTime": "2030-01-01T00:00:00Z",
            "endTime": "2031-01-01T00:00:00+01:00",
            "recurrence": "0 9 * * MON",
            "timeZone": "Europe/Paris",
            "minSize": 0,
        },
    ),
    make.resource("Service", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}),
    make.resource("AnalysisTemplate", spec=ANALYSIS),
    make.resource("ClusterAnalysisTemplate", spec={"templates": [{"templateName": "a"}]}),
    make.resource(
        "Notification",
        spec={
            "webhook": {"url": "http://chat/$(reason)"},
            "reasons": ["CrashLoop"],
            "namespaces": ["a"],
        },
    ),
    make.resource("MetricSource", spec={"jetStream": {"stream": "A", "consumer": "b"}}),
    make.resource("PersistentVolumeClaim", spec=make.CLAIM | {"volumeName": "shop_data"}),
    make.stateful_set(ordinals={"start": 1}, updateStrategy={"rollingUpdate": {"partition": 1}}),
    ingress.manifest(
        ingress.rule("*.shop.example", "/cart", port="http"),
        tls=[{"hosts": ["shop.example"], "secretName": "shop"}],
        defaultBackend=ingress.backend(),
    ),
    make.resource("ConfigMap", data={"a": ""}, binaryData={"b": "AP8="}),
    make.resource("Secret", data={"a": "AP8="}, stringData={"b": "c"}),
    make.resource("Namespace") | {"metadata": {"name": "shop", "labels": {"a": ""}}},
    make.resource("Settings", "tidelog", spec={"hostTimeout": 2.5}),
]

WORDS = ["", "0", "web", "data", "http", "/", ".", "1m", "5%", "Always", "null", "<<", "\u0663"]
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS) | st.text()
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
NOISE = st.binary(max_size=4) | st.sampled_from(
    [
        *(bytes([mark]) for mark in b"[]{}:,-?|>'\"#%\t\n\\"),
        *(b"&a ", b"*a ", b"<<: ", b"!!set ", b"!%ff ", b"\n---\n", b"%YAML 1.3\n", b'"\\ud800"'),
    ]
)


def assert_sound(source):
    """It is refused in words that are safe to print, or it survives the log and the way back."""
    manifests = read(source)
    assert manifests.errors or manifests.documents
    for message in manifests.errors + manifests.warnings:
        assert message.startswith("f.yaml:")
        assert message.isprintable()
    for document in [] if manifests.errors else manifests.documents:
        assert codec.decoder(Document)(codec.encode(document)) == document
        if document.kind != "Secret":
            again = read(to_manifest(document))
            assert (again.errors, again.documents) == ([], [document])


def test_every_kind_comes_back_the_same():
    assert {sample["kind"] for sample in SAMPLES} == set(BODIES)
    for sample in SAMPLES:
        assert read(sample).errors == []
        assert_sound(sample)


@pytest.mark.long
def test_no_field_can_be_given_a_shape_that_crashes_the_reader():
    for sample in deepcopy(SAMPLES):
        for parent, key in slots(sample):
            kept = parent[key]
            for parent[key] in (None, "", 0, [], {}, [None], {"": None}):
                assert_sound(sample)
            parent[key] = kept


@settings(max_examples=500)
@given(st.sampled_from(SAMPLES), st.data())
@pytest.mark.long
def test_any_values_are_refused_or_come_back_the_same(sample, data):
    changed = deepcopy(sample)
    for _ in range(data.draw(st.integers(1, 2))):
        parent, key = data.draw(st.sampled_from(list(slots(changed))))
        parent[key] = data.draw(VALUES)
    assert_sound(changed)


@settings(max_examples=500)
@given(st.sampled_from(SAMPLES), st.sampled_from([yaml.safe_dump, json.dumps]), st.data())
@pytest.mark.long
def test_no_damage_to_a_file_crashes_the_reader(sample, dump, data):
    damaged = bytearray(dump(sample).encode())
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(damaged)))
        damaged[start : start + data.draw(st.integers(0, 8))] = data.draw(NOISE)
    assert_sound(bytes(damaged))


@given(st.binary() | st.lists(NOISE).map(b"".join))
def test_no_bytes_crash_the_reader(data):
    assert_sound(data)


@pytest.mark.timeout(120 + ROUNDS)
def test_no_grafting_of_one_manifest_onto_another_crashes_the_reader():
    random = Random(0)
    mutator = Mutator(random, SAMPLES)
    for _ in range(3 * ROUNDS):
        listed = {"apiVersion": "v1", "kind": "List", "items": random.sample(SAMPLES, 1)}
        assert_sound(mutator.damaged(listed))
