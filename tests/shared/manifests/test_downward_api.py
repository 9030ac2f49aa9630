from fractions import Fraction

import pytest

from tests.shared.manifests.test_pods import TCP, env, volume
from tests.support.manifests import document, error, pod, read, warning

NAME = {"fieldRef": {"fieldPath": "metadata.name"}}


def amount(**ref):
    return {"resourceFieldRef": {"resource": "limits.cpu", **ref}}


def files(*sources):
    return {"downwardAPI": {"items": [{"path": "a", **source} for source in sources]}}


def projected(*sources):
    return volume(projected={"sources": list(sources)})


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (env(valueFrom={"fieldRef": {"fieldPath": "metadata.labels"}}), "Name one key"),
        (env(valueFrom=amount(resource="limit.cpu")), "mean limits.cpu?"),
        (env(valueFrom=amount(divisor="1Mi")), "Write one of 1, 1m"),
        (env(valueFrom=amount(containerName="apps")), "Did you mean app?"),
        (volume(**files({"fieldRef": {"fieldPath": "status.podIP"}})), "Put it in env"),
        (volume(**files({})), "exactly one source"),
        (volume(**files(NAME, NAME)), "is used twice"),
        (volume(**files(NAME | {"path": "../a"})), "has '..'"),
        (volume(**files(amount())), "containerName: is required"),
        (projected(files(amount(containerName="db"))), "there is no container 'db'"),
        (projected(files(NAME), files(NAME)), "in an earlier source too"),
        (projected(files(NAME) | {"secret": {"name": "s"}}), "a source of its own"),
        (volume(emptyDir={}, **files(NAME)), "Keep one"),
    ],
)
def test_what_kubernetes_refuses_is_refused(source, fault):
    assert fault in error(source)


def test_a_projected_token_is_left_out_with_a_warning():
    source = projected({"serviceAccountToken": {"path": "token"}}, files(NAME))
    assert "its file will be missing" in warning(source)
    assert read(source).documents == [document(projected(files(NAME)))]


@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_an_accounts_name_is_in_the_template_only_if_a_variable_reads_it(field):
    asks = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "spec.serviceAccountName"}}}]
    spec = document(pod({"env": asks}, **{field: "web"})).spec.template.spec
    assert spec.service_account_name == "web"
    assert read(pod(**{field: "web"})).documents == [document(pod())]


@pytest.mark.parametrize(("early", "late", "total"), [(1, 1, 5), (9, 1, 9), (1, 9, 11)])
def test_a_sidecars_request_adds_to_those_of_the_containers_after_it(early, late, total):
    def asking(name, cpu, **more):
        return {"name": name, "image": "x", "resources": {"requests": {"cpu": cpu}}, **more}

    proxy = asking("proxy", 2, restartPolicy="Always", readinessProbe=TCP)
    source = pod(asking("app", 3), initContainers=[asking("a", early), proxy, asking("b", late)])
    assert document(source).spec.template.spec.request("cpu") == Fraction(total)
