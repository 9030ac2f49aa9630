import pytest

from tests.support.manifests import (
    CLAIM,
    document,
    error,
    process_pod,
    read,
    resource,
    stateful_set,
    warning,
    workload,
)
from tidelog.shared.manifests.kinds.table import to_manifest

VOLUME = {"name": "data", "persistentVolumeClaim": {"claimName": "db"}}
MOUNT = {"name": "data", "mountPath": "/data"}


def claim(**spec):
    return resource("PersistentVolumeClaim", spec=CLAIM | spec)


def templates(*names, **spec):
    listed = [{"metadata": {"name": name}, "spec": CLAIM | spec} for name in names]
    return stateful_set(volumeClaimTemplates=listed)


def database(**spec):
    pod = {"container": {"volumeMounts": [MOUNT]}, "volumes": [VOLUME]}
    return workload("Deployment", pod, **spec)


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (claim(accessModes=["ReadWriteOnly"]), "Did you mean ReadWriteOnce?"),
        (claim(accessModes=[]), "accessModes: is empty"),
        (claim(accessModes=["ReadWriteOncePod", "ReadWriteOnce"]), "Keep one"),
        (claim(resources={"requests": {"storage": "0"}}), "is not a size"),
        (claim(volumeMode="Block"), "Use Filesystem"),
        (claim(volumeName="../etc"), "the name of a Docker volume"),
        (claim(dataSource={"name": "snapshot"}), "start empty"),
        (templates("date"), "there is no volume 'data'. Did you mean date?"),
        (templates("data", "data"), "is used twice"),
        (templates("data", "Logs"), "volumeClaimTemplates[1].metadata.name"),
        (templates("data", volumeName="shared"), "the same volume"),
        (stateful_set(updateStrategy={"type": "Recreate"}), "RollingUpdate, OnDelete"),
        (
            stateful_set(updateStrategy={"type": "OnDelete", "rollingUpdate": {"partition": 1}}),
            "Remove one of them",
        ),
        (stateful_set() | {"metadata": {"name": "d" * 53}}, "at most 52"),
        (
            database()
            | {"metadata": {"name": "db", "annotations": {"tidelog.io/drain-timeout": 5}}},
            "such as 90s or 5m",
        ),
        (
            process_pod(
                {"volumeMounts": [{"name": "data", "mountPath": "data", "readOnly": True}]},
                volumes=[VOLUME],
            ),
            "is a read-only claim",
        ),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(source, fault):
    message = error(source)
    assert fault in message
    assert int(message.split(":")[1]) > 1


def test_what_works_otherwise_here_gets_a_warning():
    assert "works as ReadWriteOnce" in warning(claim(accessModes=["ReadWriteMany"]))
    policy = {"whenDeleted": "Delete", "whenScaled": "Retain"}
    assert "only `delete pvc`" in warning(stateful_set(persistentVolumeClaimRetentionPolicy=policy))


def test_a_claim_template_takes_the_place_of_a_volume_with_its_name():
    source = stateful_set()
    source["spec"]["template"]["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
    assert document(source) == document(stateful_set())


@pytest.mark.parametrize(
    ("strategy", "overlaps"),
    [
        (None, False),
        ({}, False),
        ({"type": "Recreate"}, False),
        ({"type": "RollingUpdate"}, True),
        ({"rollingUpdate": {"maxSurge": 1}}, True),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}, False),
    ],
)
def test_a_lone_writer_overlaps_only_if_it_says_so_even_after_get_and_apply(strategy, overlaps):
    first = document(database(strategy=strategy))
    assert first.spec.asks_for_overlap == overlaps
    assert read(to_manifest(first)).documents == [first]
