import pytest

from tests.support.manifests import pod, read

PODS = {"template": {"spec": pod()["spec"]}}


@pytest.mark.parametrize(
    ("version", "kind", "spec", "words"),
    [
        ("apps/v1", "DaemonSet", PODS, "its pods will not run on any host"),
        ("v1", "ReplicationController", PODS, "its pods will not run. Make it a Deployment"),
        ("serving.knative.dev/v1", "Service", PODS, "its pods will not run"),
        ("gateway.networking.k8s.io/v1", "HTTPRoute", {}, "no request will be routed"),
        ("bitnami.com/v1alpha1", "SealedSecret", {}, "pods that use it wait"),
        ("networking.k8s.io/v1", "NetworkPolicy", {}, "will be allowed"),
        ("postgresql.cnpg.io/v1", "Cluster", "odd", "its operator would run"),
        ("v1", "PersistentVolume", {}, "a claim starts empty"),
        ("v1", "ServiceAccount", {}, "Remove it to silence this"),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", {}, "Remove it to silence this"),
    ],
)
def test_a_skipped_resource_says_what_will_not_work(version, kind, spec, words):
    skipped = {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}
    [warning] = read([skipped, pod()]).warnings
    assert words in warning
    assert ("silence" in warning) == ("silence" in words)
