import json

import pytest

from tests.support.jobs import job_manifest
from tests.support.manifests import alarm, document, error, pod, policy, read, resource, workload
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.log.answers import Remark

ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}}


def test_every_fault_is_reported_at_once_with_its_line_and_field():
    assert read("""
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, lables: {}}
        spec:
          replica: 3
          selector:
            matchLabels: {app: wbe}
          template:
            metadata:
              labels: {app: web}
            spec:
              containers:
                - name: app
                  imgae: nginx
        ---
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          restartPolicy: never
          containers: [{image: nginx}]
    """).errors == [
        "f.yaml:3: metadata.lables: unknown field. Did you mean labels?",
        "f.yaml:5: spec.replica: unknown field. Did you mean replicas?",
        "f.yaml:14: spec.template.spec.containers[0].imgae: unknown field. Did you mean image?",
        (
            "f.yaml:6: spec.selector: app=wbe does not match the template's labels (app=web). "
            "Make them agree"
        ),
        "f.yaml:20: spec.restartPolicy: 'never' is not a known value. Did you mean Never?",
        "f.yaml:21: spec.containers[0].name: is required. Add it",
    ]


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ({"kind": "Deploymnet"}, "Did you mean Deployment?"),
        ({"kind": "pod"}, "Did you mean Pod?"),
        ({"kind": "\uff30\uff4f\uff44"}, "Did you mean Pod?"),
        ({"kind": "ROLLOUT", "apiVersion": "argoproj.io/v1alpha1"}, "Did you mean Rollout?"),
        ({"kind": "asg"}, "Did you mean AutoScalingGroup?"),
        ({"kind": "Deployment", "apiVersion": "extensions/v1beta1"}, "Write apps/v1"),
        ({"kind": "Alarm", "apiVersion": "tidelog.io/v1"}, "Write tidelog/v1"),
        ({"kind": None, "Kind": "Pod"}, "Did you mean kind?"),
        ({"apiVersion": None}, "apiVersion: is required"),
    ],
)
def test_a_near_miss_is_an_error_and_never_skipped(header, advice):
    assert advice in error([pod() | header, alarm()])


@pytest.mark.parametrize(
    "header",
    [
        {},
        {"kind": "DaemonSet"},
        {"kind": "Node"},
        {"kind": "ClusterWorkflowTemplate", "apiVersion": "argoproj.io/v1alpha1"},
        {"kind": "AnalysisRun", "apiVersion": "argoproj.io/v1alpha1"},
        {"kind": "Alarm", "apiVersion": "example.com/v1"},
    ],
)
def test_a_kind_that_tidelog_lacks_is_skipped_with_a_warning(header):
    manifests = read([ACCOUNT | header, pod()])
    assert (manifests.errors, [d.kind for d in manifests.documents]) == ([], ["Pod"])
    assert "is skipped" in manifests.warnings[0]


@pytest.mark.parametrize("source", ["", "# nothing\n---\n", ACCOUNT, {"items": []}])
def test_a_file_that_leaves_nothing_to_apply_is_an_error(source):
    assert "nothing to apply" in error(source)


def test_a_file_of_skipped_kinds_does_not_hold_up_the_rest_of_its_folder():
    files = [ManifestFile("f", json.dumps(source).encode()) for source in (ACCOUNT, pod())]
    manifests = read_manifests(files, namespace=None, settings=SettingsSpec())
    assert (len(manifests.documents), len(manifests.warnings), manifests.errors) == (1, 1, [])


def test_another_tools_file_is_named_for_what_it_is():
    assert "a Compose file" in error("services: {web: {image: nginx}}")


def in_namespace(namespace):
    return pod() | {"metadata": {"name": "web", "namespace": namespace}}


@pytest.mark.parametrize(
    ("written", "given", "used"),
    [(None, None, "default"), ("a", None, "a"), (None, "b", "b"), ("a", "a", "a"), ("", "b", "b")],
)
def test_the_namespace_is_the_files_or_the_one_given(written, given, used):
    assert document(in_namespace(written), namespace=given).namespace == used


def test_the_two_namespaces_must_agree_and_be_valid():
    assert "metadata.namespace: is a, but -n says b" in error(in_namespace("a"), namespace="b")
    assert error(pod(), namespace="../x").startswith("--namespace: '../x' is not allowed")


def test_a_kind_that_is_not_namespaced_has_the_empty_namespace():
    assert document(resource("Namespace"), namespace="shop").namespace == ""


@pytest.mark.parametrize("name", ["", "a/b", "a b", "..", "a%2f", "a\n", "\x1b[2J", "é", "a" * 254])
def test_a_name_is_safe_in_a_url_and_a_terminal(name):
    for source in (pod(), alarm()):
        message = error(source | {"metadata": {"name": name}})
        assert "metadata.name" in message
        assert message.isprintable()


def test_only_tidelogs_own_kinds_may_have_capitals_and_underscores():
    named = {"metadata": {"name": "Add_Capacity"}}
    assert document(alarm() | named).name == "Add_Capacity"
    assert "lower-case" in error(pod() | named)


def test_a_resource_may_be_given_only_once():
    assert "Pod/web is also at f.yaml:6" in error([pod(), pod(hostname="other")])
    assert read([pod(), in_namespace("other")]).errors == []


def test_policies_of_different_targets_may_share_a_name():
    assert read([policy(), policy(target={"kind": "Deployment", "name": "web"})]).errors == []
    assert "is also at" in error([policy(), policy(scalingAdjustment=1)])


def test_a_remark_is_given_the_line_of_its_field_or_of_the_nearest_above():
    manifests = read("""
        {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
        ---
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: a}
            - {name: b, image: b}
    """)
    field = "spec.containers[1].image"
    assert manifests.locate(Remark("no", 1, field)) == f"f.yaml:9: {field}: no"
    assert manifests.locate(Remark("no", 1, "spec.nodeName")) == "f.yaml:6: spec.nodeName: no"
    assert manifests.locate(Remark("no", 0)) == "f.yaml:1: no"
    assert manifests.locate(Remark("no")) == "no"


def test_what_a_server_has_filled_in_is_passed_over_in_silence():
    token = "kube-api-access-x7k2p"
    served = pod(
        {
            "resources": {},
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
            "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets"}],
        },
        dnsPolicy="ClusterFirst",
        schedulerName="default-scheduler",
        serviceAccountName="default",
        enableServiceLinks=True,
        hostNetwork=False,
        priority=0,
        affinity={},
        tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
        volumes=[{"name": token, "projected": {"sources": [{"serviceAccountToken": {}}]}}],
    )
    served["status"] = {"phase": "Running"}
    served["metadata"] |= {
        "uid": "1",
        "creationTimestamp": None,
        "ownerReferences": [{"kind": "ReplicaSet"}],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
    }
    assert document(served) == document(pod())


def owned(child, name, kind, owner):
    return child | {"metadata": {"name": name, "ownerReferences": [{"kind": kind, "name": owner}]}}


@pytest.mark.parametrize("sets", [0, 1])
def test_what_another_item_of_a_list_makes_is_skipped(sets):
    listed = [
        owned(pod(), "web-5d-x", "ReplicaSet", "web-5d"),
        owned(pod(), "db-0", "StatefulSet", "db"),
        workload("Deployment"),
        *[owned(workload("ReplicaSet"), "web-5d", "Deployment", "web")] * sets,
    ]
    manifests = read({"apiVersion": "v1", "kind": "List", "items": listed})
    assert [each.name for each in manifests.documents] == ["db-0", "web"]
    assert len(manifests.warnings) == 1 + sets
    assert "'Pod/web-5d-x' is skipped" in manifests.warnings[0]


def test_a_pod_is_not_run_in_place_of_its_job():
    job = job_manifest("migrate")
    listed = [owned(pod(), "migrate-x", "Job", "migrate"), job, workload("Deployment")]
    manifests = read({"apiVersion": "v1", "kind": "List", "items": listed})
    assert [each.name for each in manifests.documents] == ["migrate", "web"]
    assert "'Pod/migrate-x' is skipped" in manifests.warnings[0]


def test_the_items_of_a_servers_list_take_their_kind_from_it():
    bare = {key: value for key, value in pod().items() if key not in {"apiVersion", "kind"}}
    assert document({"apiVersion": "v1", "kind": "PodList", "items": [bare]}) == document(pod())


@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_objects_may_follow_one_another(indent):
    stream = "\n".join(json.dumps(each, indent=indent) for each in (pod(), alarm()))
    assert read(stream.encode()).documents == read([pod(), alarm()]).documents != []
