import pytest

from tests.support.manifests import document, error, pod, process_pod, read, warning
from tidelog.shared.model.compute.probes import Grpc, Probe, TcpSocket
from tidelog.shared.model.compute.volumes import EmptyDir

DATA = [{"name": "data", "emptyDir": {}}]
TCP = {"tcpSocket": {"port": 80}}


def container_of(source):
    return document(source).spec.template.spec.containers[0]


def mounts(*paths, **more):
    return {"volumeMounts": [{"name": "data", "mountPath": path, **more} for path in paths]}


def volume(**source):
    return pod(volumes=[{"name": "data", **source}])


def env(**variable):
    return pod({"env": [{"name": "A", **variable}]})


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (pod(containers=[]), "spec.containers: is empty"),
        (pod({"image": None}), "has nothing to run"),
        (pod({"name": "My_App"}), "name: 'My_App' is not allowed"),
        (pod({"image": "nginx latest"}), "image: 'nginx latest' is not allowed"),
        (pod({"command": "sleep 5"}), "command: is a single value, and must be a list"),
        (pod({"args": ["a\0"]}), "args[0]: has a NUL"),
        (pod(initContainers=[{"name": "app", "image": "x"}]), "'app' is used twice"),
        (pod(initContainers=[{"name": "b", "command": ["x"]}]), "every container an image"),
        (pod(initContainers=[{"name": "b", "image": "x", "livenessProbe": TCP}]), "init container"),
        (env(value="a\0"), "value: has a NUL"),
        (env(name="A=B"), "no '='"),
        (env(value="a", valueFrom={"secretKeyRef": {"name": "s", "key": "k"}}), "Keep one"),
        (env(valueFrom={}), "exactly one source"),
        (env(valueFrom={"fieldRef": {"fieldPath": "status.podIp"}}), "mean status.podIP?"),
        (pod({"ports": [{"containerPort": 65536}]}), "from 1 to 65535"),
        (pod({"livenessProbe": {}}), "has no handler"),
        (pod({"livenessProbe": TCP | {"exec": {"command": ["x"]}}}), "has exec and tcpSocket"),
        (pod({"livenessProbe": TCP | {"successThreshold": 2}}), "must be 1"),
        (pod({"readinessProbe": {"httpGet": {"port": "http"}}}), "no port named http"),
        (process_pod({"readinessProbe": TCP}), "80 is not one of the container's ports"),
        (pod({"resources": {"limits": {"memory": "1GB"}}}), "'1GB' is not a quantity"),
        (pod({"resources": {"limits": {"cpu": -1}}}), "is negative"),
        (pod({"resources": {"limits": {"memroy": "1G"}}}), "Did you mean memory?"),
        (
            pod({"resources": {"requests": {"cpu": 1}, "limits": {"cpu": "999m"}}}),
            "above the limit",
        ),
        (pod(mounts("/data")), "there is no volume 'data'"),
        (pod(mounts("/"), volumes=DATA), "Write an absolute path"),
        (pod(mounts("/a/../b"), volumes=DATA), "has '..'"),
        (pod(mounts("/a", "/a/"), volumes=DATA), "is used twice"),
        (pod(mounts("/a", subPath="../b"), volumes=DATA), "has '..'"),
        (pod(mounts("/a", subPath="/b"), volumes=DATA), "is absolute"),
        (process_pod(mounts("/data"), volumes=DATA), "Write a relative path"),
        (process_pod(mounts("."), volumes=DATA), "Write a relative path"),
        (process_pod(mounts("a", "a-b", "a/b"), volumes=DATA), "overlaps the mount"),
        (volume(configMap={"name": "c", "items": [{"key": "k", "path": "../x"}]}), "has '..'"),
        (volume(configMap={"name": "c", "defaultMode": 644}), "with the leading 0"),
        (volume(emptyDir={}, hostPath={"path": "/x"}), "Keep one"),
        (volume(hostPath={"path": "x"}), "is relative"),
    ],
)
def test_a_pod_that_could_not_run_as_written_is_refused(source, fault):
    assert fault in error(source)


@pytest.mark.parametrize(
    "source",
    [
        volume(nfs={"server": "files", "path": "/"}),
        volume(ephemeral={"volumeClaimTemplate": {"spec": {"dataSource": {"name": "a"}}}}),
        pod(mounts("/a", subPathExpr="$(POD)"), volumes=DATA),
        pod(runtimeClassName="gvisor"),
        pod(hostUsers=False),
        pod(securityContext={"seLinuxOptions": {"level": "s0"}}),
        pod({"securityContext": {"appArmorProfile": {"type": "Localhost"}}}),
        pod({"securityContext": {"seccompProfile": {"type": "Localhost"}}}),
        pod(initContainers=[{"name": "proxy", "image": "x", "restartPolicy": "Never"}]),
        pod({"restartPolicy": "Always"}),
        pod()
        | {
            "metadata": {
                "name": "web",
                "annotations": {
                    "container.apparmor.security.beta.kubernetes.io/app": "localhost/x"
                },
            }
        },
    ],
)
def test_a_field_that_guards_data_or_isolation_is_never_dropped(source):
    assert "is not supported" in error(source)


@pytest.mark.parametrize(
    "context",
    [
        {"runAsUser": 0},
        {"runAsGroup": 1000},
        {"readOnlyRootFilesystem": True},
        {"allowPrivilegeEscalation": False},
        {"capabilities": {"drop": ["ALL"]}},
        {"seccompProfile": {"type": "RuntimeDefault"}},
    ],
)
def test_only_docker_can_confine_a_container(context):
    assert document(pod({"securityContext": context}))
    message = error(process_pod({"securityContext": context}))
    assert f"{next(iter(context))}: cannot be honoured for a process" in message


def test_a_process_cannot_be_given_groups_or_a_read_only_view_of_its_host():
    assert "fsGroup: cannot be honoured" in error(process_pod(securityContext={"fsGroup": 1}))
    on_host = [{"name": "data", "hostPath": {"path": "/srv"}}]
    assert "readOnly: cannot" in error(process_pod(mounts("a", readOnly=True), volumes=on_host))


def test_a_process_can_be_kept_from_running_as_root():
    context = {"runAsNonRoot": True, "privileged": False, "capabilities": {}}
    assert container_of(process_pod({"securityContext": context})).security_context.run_as_non_root


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (pod(serviceAccountName="web"), "f.yaml:14: spec.serviceAccountName: is ignored"),
        (pod({"ports": [{"containerPort": 80, "hostPort": 80}]}), "hostPort: is ignored"),
        (pod({"resources": {"limits": {"nvidia.com/gpu": 1}}}), "['nvidia.com/gpu']: is ignored"),
        (process_pod({"resources": {"limits": {"cpu": 1}}}), "not enforced on a process"),
        (process_pod(mounts("a") | {"workingDir": "/srv"}, volumes=DATA), "$(POD_DIR)"),
    ],
)
def test_a_field_that_is_not_acted_on_gets_a_warning(source, words):
    assert words in warning(source)


def probe_of(**fields):
    source = pod({"readinessProbe": fields})
    return read(source).documents[0].spec.template.spec.containers[0].readiness_probe


def test_a_grpc_probe_keeps_its_service():
    probe = probe_of(grpc={"port": 7070, "service": "shop"}, periodSeconds=0)
    assert probe == Probe(grpc=Grpc(7070, "shop"), period_seconds=10)


@pytest.mark.parametrize(
    ("host", "stored"),
    [("", ""), ("LocalHost", ""), ("127.0.0.1", ""), ("db.test", "db.test"), ("fd00::1",) * 2],
)
def test_a_probes_host_is_stored_only_if_it_is_not_the_pod(host, stored):
    assert probe_of(tcpSocket={"port": 80, "host": host}).tcp_socket == TcpSocket(80, stored)


@pytest.mark.parametrize("host", ["http://db", "db:80", "a@b", "a/b", "a..b", "a" * 64, "::2%a@b"])
def test_a_probes_host_is_only_a_name_or_an_address(host):
    source = pod({"readinessProbe": {"httpGet": {"port": 80, "host": host}}})
    assert "a host name or an IP address" in error(source)


def test_a_variable_whose_source_is_ignored_is_left_unset():
    source = env(valueFrom={"resourceFieldRef": {"resource": "limits.ephemeral-storage"}})
    assert "will not be set" in warning(source)
    assert read(source).documents == [document(pod())]


def test_a_quantity_written_as_a_number_becomes_text():
    source = pod({"resources": {"requests": {"cpu": 0.5, "memory": 1000000}}})
    assert container_of(source).resources.requests == {"cpu": "0.5", "memory": "1000000"}


@pytest.mark.parametrize("mode", ["0644", "0o644", "420", "'0644'"])
def test_a_mode_with_a_leading_zero_is_octal(mode):
    spec = document(f"""
        apiVersion: v1
        kind: Pod
        metadata: {{name: web}}
        spec:
          containers: [{{name: app, image: nginx}}]
          volumes: [{{name: keys, secret: {{secretName: keys, defaultMode: {mode}}}}}]
    """).spec
    assert spec.template.spec.volumes[0].secret.default_mode == 0o644


def test_a_volume_with_no_source_is_an_empty_directory():
    assert document(volume()).spec.template.spec.volumes[0].empty_dir == EmptyDir()
