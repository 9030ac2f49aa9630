"""What Kubernetes accepts is read as the plainer form that means the same, or nearly so."""

import pytest

from tests.support.jobs import cron_job_manifest, job_manifest
from tests.support.manifests import document, error, hpa, pod, read, resource, warning

DATA = [{"name": "data", "emptyDir": {}}]
RATE = {"metric": {"name": "rate"}, "target": {"type": "Value", "value": "2k"}}
INGRESS = {"describedObject": {"kind": "Ingress", "name": "shop"}}


def service(port=None, **spec):
    ports = [{"port": 80, **(port or {})}]
    return resource("Service", spec={"selector": {"app": "web"}, "ports": ports, **spec})


def annotated(manifest, key, value):
    return manifest | {"metadata": {"name": "web", "annotations": {key: value}}}


def mounted(path):
    return pod({"volumeMounts": [{"name": "data", "mountPath": path}]}, volumes=DATA)


def memory(basis):
    target = {"type": basis, "averageValue": "500Mi"}
    return hpa(metrics=[{"type": "Resource", "resource": {"name": "memory", "target": target}}])


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (pod({"imagePullPolicy": ""}, restartPolicy="", runtimeClassName=""), pod()),
        (pod(imagePullSecrets=[{"name": ""}, {"name": None}, {}]), pod()),
        (pod({"resources": {"limits": {"cpu": None}}}), pod()),
        (
            pod(securityContext={"appArmorProfile": {"type": "RuntimeDefault"}}),
            pod(securityContext={}),
        ),
        (service({"protocol": "", "targetPort": ""}, type=""), service()),
        (service(loadBalancerSourceRanges=["0.0.0.0/0"]), service()),
        (resource("Secret", type=""), resource("Secret")),
    ],
)
def test_a_form_that_means_the_same_gets_no_warning(written, plain):
    assert document(written) == document(plain)


@pytest.mark.parametrize(
    ("written", "plain", "words"),
    [
        (mounted("data/"), mounted("/data"), "is mounted at '/data'"),
        (pod(volumes=[{"name": "data", "ephemeral": {}}]), pod(volumes=DATA), "is an emptyDir"),
        (pod({"ports": [{"containerPort": 9, "protocol": "SCTP"}]}), pod(), "is left out"),
        (pod(runtimeClassName="nvidia"), pod(), "Docker's default runtime"),
        (
            pod(securityContext={"appArmorProfile": {"type": "Unconfined"}}),
            pod(securityContext={}),
            "Docker's default profile",
        ),
        (job_manifest(podFailurePolicy={"rules": []}), job_manifest(), "toward backoffLimit"),
        (job_manifest(successPolicy={"rules": []}), job_manifest(), "all its completions"),
        (job_manifest(backoffLimitPerIndex=0), job_manifest(), "all indexes together"),
        (job_manifest(manualSelector=True), job_manifest(), "owns the pods"),
        (cron_job_manifest("@every 5m"), cron_job_manifest("*/5 * * * *"), "follows the clock"),
        (cron_job_manifest("@every 6h"), cron_job_manifest("0 */6 * * *"), "follows the clock"),
        (cron_job_manifest("@every 24h"), cron_job_manifest("0 0 * * *"), "follows the clock"),
        (memory("Utilization"), memory("AverageValue"), "is read as AverageValue"),
        (
            hpa(metrics=[{"type": "Object", "object": RATE | INGRESS}]),
            hpa(metrics=[{"type": "External", "external": RATE}]),
            "'rate' is read as an External metric",
        ),
    ],
)
def test_a_form_that_differs_gets_a_warning(written, plain, words):
    assert words in warning(written)
    assert read(written).documents == [document(plain)]


def test_an_external_name_is_skipped_and_the_rest_is_read():
    both = [service(type="ExternalName", externalName="db.example"), pod()]
    assert "its name will not resolve" in warning(both)
    assert read(both).documents == [document(pod())]


def test_an_annotation_may_ask_for_the_runtimes_own_profile():
    key = "seccomp.security.alpha.kubernetes.io/pod"
    assert document(annotated(pod(), key, "runtime/default")).annotations[key]
    assert "is not supported" in error(annotated(pod(), key, "localhost/strict"))


def test_an_ingress_may_allow_every_address_but_not_deny_them():
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    ingress = resource("Ingress", spec={"defaultBackend": backend})
    key = "nginx.ingress.kubernetes.io/{}list-source-range".format
    assert "is ignored" in warning(annotated(ingress, key("white"), "0.0.0.0/0, ::/0"))
    assert "could expose" in error(annotated(ingress, key("white"), "10.0.0.0/8"))
    assert "could expose" in error(annotated(ingress, key("deny"), "0.0.0.0/0"))


def test_a_key_may_be_repeated_only_with_the_same_value():
    text = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, labels: {{{}}}}}}}".format
    assert document(text("app: a, app: a")).labels == {"app": "a"}
    for labels in ("app: a, app: b", "app: a, app: b, app: b"):
        assert "is also given" in error(text(labels))


def test_a_resource_may_be_repeated_only_as_it_was():
    one, other = (resource("Secret", stringData={"key": value}) for value in "ab")
    assert "is applied once" in warning([one, one])
    assert read([one, one]).secrets == {0: {"key": b"a"}}
    assert "Remove or rename one" in error([one, other])


def test_a_generated_name_is_its_prefix():
    hook = job_manifest() | {"metadata": {"generateName": "migrate-"}}
    assert "the name is 'migrate'" in warning(hook)
    assert read(hook).documents == [document(job_manifest("migrate"))]
    assert "lower-case" in error(hook | {"metadata": {"generateName": "Migrate-"}})
