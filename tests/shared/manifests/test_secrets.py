import pytest

from tests.support.manifests import error, pod, read, resource
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.config.resources import SecretSpec

HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n"


def test_values_travel_beside_the_document_and_string_data_wins():
    secret = resource("Secret", data={"b": "AP8=", "a": "b2xk"}, stringData={"a": "new"})
    manifests = read([pod(), secret])
    assert manifests.secrets == {1: {"a": b"new", "b": b"\x00\xff"}}
    assert manifests.documents[1].spec == SecretSpec(keys=("a", "b"), reference="")


@pytest.mark.parametrize(
    "rest",
    [
        "data: {password: hunter2}",
        "data: hunter2",
        "data: [hunter2]",
        "data:\n  password:hunter2",
        "stringData: {password:hunter2}",
        "stringData: {password: abc,hunter2}",
        "stringData: {password: {hunter2: x}}",
        "stringData:\n  password: *hunter2",
        "stringData:\n  password: &hunter2",
        "stringData:\n  password: !hunter2",
        "stringData:\n  password: !hunter2!x",
        "stringData:\n  password: @hunter2",
        "stringData:\n  password: |hunter2",
        'stringData:\n  password: "hunter2',
        'stringData:\n  password: "\\hunter2"',
        "stringData:\n  password: a: hunter2",
        "stringData:\n  password: hunter2\n  password: hunter2x",
        "stringData:\n  password: |\n    a\nhunter2: x",
        "stringData:\n  password: \u201chunter2\u201d",
        "strngData: {password: hunter2}",
        "---\nhunter2",
    ],
)
def test_a_mistake_in_a_secret_is_an_error_that_shows_no_value(rest):
    manifests = read(HEAD + rest)
    assert manifests.errors
    assert "hunter2" not in repr(manifests)


def test_the_copy_that_kubectl_keeps_in_an_annotation_is_dropped():
    copy = "  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}\n"
    manifests = read(HEAD + copy + "stringData: {password: hunter2}")
    assert manifests.secrets == {0: {"password": b"hunter2"}}
    assert "hunter2" not in repr(manifests)


def test_what_get_shows_of_a_secret_cannot_be_applied_over_it():
    (secret,) = read(HEAD + "stringData: {password: hunter2}").documents
    shown = to_manifest(secret)
    assert "data.password: is what `get` shows in place of the value" in error(shown)
    shown["stringData"] = shown.pop("data")
    assert "in place of the value" in error(shown)
