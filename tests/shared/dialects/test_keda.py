"""KEDA's ScaledObjects, as Tidelog's own resources, and what those then do."""

import os
from random import Random

import pytest

from tests.support.manifests import read, workload
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.scaling.autoscaler import Activation, Bounds, is_dry_run

REDIS = {"address": "redis:6379", "listName": "jobs"}
RABBIT = {"host": "http://mq:15672", "queueName": "jobs"}
STREAM = {"address": "redis:6379", "stream": "jobs"}
NATS = {
    "natsServerMonitoringEndpoint": "nats:8222",
    "account": "$G",
    "stream": "A",
    "consumer": "b",
}
API = {"url": "http://api/stats", "valueLocation": "jobs.waiting", "targetValue": "2.5"}
PROMETHEUS = {"serverAddress": "http://p:9090", "query": "up", "threshold": "3"}
CRON = {"timezone": "Asia/Tokyo", "start": "0 6 * * *", "end": "0 9 * * *", "desiredReplicas": "3"}


def keda(kind, spec, annotations=None):
    metadata = {"name": "web", "annotations": annotations}
    return {"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def trigger(kind="redis", metadata=REDIS, **fields):
    return {"type": kind, "metadata": metadata, **fields}


def scaled(*triggers, annotations=None, **spec):
    usual = {"scaleTargetRef": {"name": "web"}, "triggers": list(triggers) or [trigger()]}
    return keda("ScaledObject", usual | spec, annotations)


def translated(*manifests):
    """The autoscaler's spec, and its sources' specs."""
    result = read(list(manifests))
    assert result.errors == []
    *others, autoscaler = result.documents
    return autoscaler.spec, *(each.spec for each in others if each.kind == "MetricSource")


def test_the_defaults_are_kedas():
    autoscaler, source = translated(scaled())
    assert (str(autoscaler.target), autoscaler.bounds) == ("Deployment/web", Bounds(0, 100))
    assert autoscaler.behavior.scale_down.stabilization_window_seconds == 300
    (metric,) = autoscaler.metrics
    assert (metric.name, metric.basis, metric.target) == ("web-s0-redis", "AverageValue", 5)
    assert (source.redis.address, source.redis.list, source.interval) == ("redis:6379", "jobs", 15)


@pytest.mark.parametrize(
    ("kind", "metadata", "fields", "target"),
    [
        ("redis", {"host": "r", "port": "1", "listName": "a"}, {"address": "r:1"}, 5),
        (
            "redis",
            REDIS | {"databaseIndex": "2", "enableTLS": "1"},
            {"database": 2, "tls": True},
            5,
        ),
        ("redis-streams", STREAM | {"streamLength": "7"}, {"group": None}, 7),
        ("redis-streams", STREAM | {"consumerGroup": "g"}, {"count": "unacknowledged"}, 5),
        ("redis-streams", STREAM | {"consumerGroup": "g", "lagCount": 3}, {"count": "waiting"}, 3),
        ("nats-jetstream", NATS, {"url": "http://nats:8222", "account": "$G", "count": "all"}, 10),
        ("rabbitmq", RABBIT, {"count": "all"}, 20),
        ("rabbitmq", RABBIT | {"excludeUnacknowledged": True}, {"count": "waiting"}, 20),
        ("rabbitmq", RABBIT | {"mode": "MessageRate", "value": 9}, {"count": "publishRate"}, 9),
        ("rabbitmq", RABBIT | {"useRegex": True, "queueLength": 2}, {"combine": "sum"}, 2),
        ("metrics-api", API, {"json_path": "{.jobs.waiting}"}, 2.5),
        (
            "metrics-api",
            API | {"valueLocation": r'q.#(name="a").0.b\.c'},
            {"json_path": "{.q[?(@.name == \"a\")][0]['b.c']}"},
            2.5,
        ),
        ("prometheus", PROMETHEUS, {"address": "http://p:9090", "query": "up"}, 3),
        ("cron", CRON, {"time_zone": "Asia/Tokyo", "value": 3}, 1),
    ],
)
def test_a_trigger_becomes_a_source(kind, metadata, fields, target):
    manifest = scaled(trigger(kind, metadata), minReplicaCount=1)
    autoscaler, source = translated(manifest)
    assert {name: getattr(source.queries[0], name) for name in fields} == fields
    assert [metric.target for metric in autoscaler.metrics] == [target]
    assert read(manifest).warnings == []


def test_a_backlog_wakes_a_workload_that_scales_on_its_rate():
    _, rate, backlog = translated(
        scaled(trigger("rabbitmq", RABBIT | {"mode": "MessageRate", "value": 9}))
    )
    assert (rate.rabbitmq.count, backlog.rabbitmq.count) == ("publishRate", "all")


def test_cpu_and_memory_alone_never_scale_to_zero():
    cpu = trigger("cpu", {"value": "60"}, metricType="Utilization")
    memory = trigger("memory", {"type": "AverageValue", "value": "1Ki", "containerName": "app"})
    (autoscaler,) = translated(scaled(cpu, memory))
    assert autoscaler.bounds.minimum == 1
    assert [(str(m), m.target) for m in autoscaler.metrics] == [
        ("cpu", 60),
        ("memory of app", 1024),
    ]


def test_credentials_are_referred_to_and_never_copied():
    secret = {"secretTargetRef": [{"parameter": "password", "name": "login", "key": "pw"}]}
    redis = trigger(
        metadata={"addressFromEnv": "REDIS", "listName": "a"}, authenticationRef={"name": "web"}
    )
    _, source = translated(scaled(redis), keda("TriggerAuthentication", secret))
    address, password = source.value_from["address"].env_ref, source.value_from["password"]
    assert (str(address.workload), address.name) == ("Deployment/web", "REDIS")
    assert (password.secret_key_ref.name, password.secret_key_ref.key) == ("login", "pw")


@pytest.mark.parametrize(
    ("kind", "metadata"),
    [
        ("redis", REDIS | {"password": "sesame"}),
        ("rabbitmq", RABBIT | {"host": "http://guest:sesame@mq:15672/"}),
        ("prometheus", PROMETHEUS | {"customHeaders": "X-Key=sesame"}),
        ("metrics-api", API | {"url": "http://api/?access_token=sesame"}),
    ],
)
def test_a_credential_that_is_spelt_out_goes_into_a_secret(kind, metadata):
    result = read(scaled(trigger(kind, metadata)))
    assert result.errors == []
    assert "sesame" not in repr(result.documents)
    assert "sesame" in repr(result.secrets)


def test_a_fallback_asks_for_its_replicas():
    _, source = translated(scaled(fallback={"failureThreshold": 3, "replicas": 6}))
    assert (source.fallback.failure_threshold, source.fallback.value) == (3, 30)


def test_idle_replicas_and_activation_thresholds_become_an_activation():
    redis = trigger(metadata=REDIS | {"activationListLength": "4"})
    autoscaler, _ = translated(scaled(redis, minReplicaCount=2, idleReplicaCount=0))
    assert autoscaler.bounds.minimum == 0
    assert autoscaler.activation == Activation({"web-s0-redis": 4}, 2)


def test_each_way_to_pause():
    def paused(suffix, value):
        return read(scaled(annotations={f"autoscaling.keda.sh/paused{suffix}": value})).documents[
            -1
        ]

    assert is_dry_run(paused("", "true").annotations)
    assert not is_dry_run(paused("", "false").annotations)
    assert paused("-replicas", "3").spec.bounds == Bounds(3, 3)
    assert paused("-scale-in", "true").spec.behavior.scale_down.select_policy == "Disabled"


@pytest.mark.parametrize(
    ("manifest", "error"),
    [
        (
            scaled(trigger("kafka")),
            "triggers[0].type: 'kafka' is not supported. Publish its figure",
        ),
        (scaled(trigger("rabbitmq", RABBIT | {"host": "amqp://a:sesame@mq"})), "host: is AMQP"),
        (scaled(trigger(metadata={"listName": "a"})), "metadata.address: is required"),
        (scaled(trigger(metadata=REDIS | {"listLength": "0"})), "listLength: is not allowed"),
        (scaled(trigger(metadata=REDIS | {"address": "r:x"})), "metadata.address: is not a URL"),
        (scaled(trigger(authenticationRef={"name": "a"})), "apply it together with this"),
        (scaled(trigger("cron", CRON | {"end": "0 25 * * *"})), "metadata.end: '0 25 * * *' has"),
        (scaled(trigger("metrics-api", API | {"valueLocation": "a.#"})), "not supported from '#'"),
        (scaled(trigger("prometheus", PROMETHEUS | {"authModes": "bearer"})), "needs bearerToken"),
        (scaled(trigger("cpu", {"value": "60"})), "metricType: is required"),
        (scaled(minReplicaCount=5, maxReplicaCount=2), "spec.minReplicaCount: is above"),
        (scaled(minReplicas=1), "Did you mean minReplicaCount?"),
        (scaled(advanced={"scalingModifiers": {"formula": "a"}}), "is not supported"),
    ],
)
def test_what_cannot_work_is_refused_in_kedas_own_fields(manifest, error):
    (found,) = read(manifest).errors
    assert error in found
    assert "sesame" not in found


def test_the_longer_of_the_cooldown_and_the_window_counts():
    config = {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}}}
    manifest = scaled(cooldownPeriod=30, advanced={"horizontalPodAutoscalerConfig": config})
    assert translated(manifest)[0].behavior.scale_down.stabilization_window_seconds == 60
    (warning,) = read(manifest).warnings
    assert "spec.cooldownPeriod: becomes 60" in warning


def test_a_workload_sleeps_at_its_threshold_and_has_its_minimum_above_it(scene):
    redis = trigger(metadata=REDIS | {"listLength": "2", "activationListLength": "3"})
    manifest = scaled(redis, minReplicaCount=3, idleReplicaCount=0, cooldownPeriod=10)
    scene.apply(*read([workload("Deployment", replicas=0), manifest]).documents)

    def size_with(depth):
        for _ in range(18):
            scene.publish(Sample("web-s0-redis", depth, dimensions={"namespace": "default"}))
            scene.run_for(5)
        return scene.get("Deployment/web").requested_size.desired

    assert [size_with(depth) for depth in (3, 4, 16, 3)] == [0, 3, 8, 0]


def damaged(value, rng):
    if rng.random() < 0.02:
        return rng.choice([None, "", "-1", "1e400", "1e-30", "a b\n", "{{x}}", [], ["a"], {"a": 1}])
    if isinstance(value, dict):
        return {key: damaged(item, rng) for key, item in value.items()}
    return [damaged(item, rng) for item in value] if isinstance(value, list) else value


def test_damage_gives_errors_or_an_autoscaler_and_never_a_crash():
    rng, login = Random(1), {"authenticationRef": {"name": "web"}}
    kinds = {"redis": REDIS, "rabbitmq": RABBIT, "redis-streams": STREAM, "nats-jetstream": NATS}
    kinds |= {"metrics-api": API, "prometheus": PROMETHEUS, "cron": CRON}
    secret = {"secretTargetRef": [{"parameter": "password", "name": "login", "key": "pw"}]}
    config = {"name": "a", "behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}}}
    for _ in range(int(os.environ.get("TIDELOG_ROUNDS", "200"))):
        whole = scaled(
            trigger(*rng.choice(list(kinds.items())), **login),
            annotations={"autoscaling.keda.sh/paused": "false"},
            fallback={"failureThreshold": 3, "replicas": 6},
            advanced={"horizontalPodAutoscalerConfig": config},
        )
        whole = {key: damaged(v, rng) if isinstance(v, dict) else v for key, v in whole.items()}
        result = read([whole, damaged(keda("TriggerAuthentication", secret), rng)])
        assert result.errors or result.documents[-1].kind == "HorizontalPodAutoscaler"
