"""Real Kubernetes and Argo files. Some name outside hosts, so they are only read."""

import json

import pytest
import yaml

from conformance.conftest import REFERENCE
from tests.support.manifests import read

FILES = sorted((REFERENCE / "files/kubernetes").glob("*.yaml"))
REFUSED = {"argo-rollout-canary-preview.yaml": "steps[0].experiment: is not supported"}
LACKING = {"ServiceAccount"}

each_file = pytest.mark.parametrize("path", FILES, ids=[path.name for path in FILES])


def resources_in(path):
    return [resource for resource in yaml.safe_load_all(path.read_bytes()) if resource]


def leaves(value, path=""):
    """Each single value, as its container, its key and its path."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        below = f"{path}.{key}".lstrip(".") if isinstance(value, dict) else f"{path}[{key}]"
        if isinstance(value[key], dict | list):
            yield from leaves(value[key], below)
        elif value[key] is not None:
            yield value, key, below


def another(value):
    if isinstance(value, bool):
        return not value
    return f"{value}1" if isinstance(value, str) else value + 1


@each_file
def test_a_file_passes_or_is_refused_for_what_tidelog_lacks(path):
    errors = read(path.read_bytes()).errors
    assert len(errors) == (path.name in REFUSED)
    assert all(REFUSED[path.name] in error for error in errors)


@each_file
def test_each_resource_is_read_or_said_to_be_skipped(path):
    manifests, resources = read(path.read_bytes()), resources_in(path)
    skipped = [warning for warning in manifests.warnings if " is skipped: " in warning]
    assert len(skipped) == sum(resource["kind"] in LACKING for resource in resources)
    wanted = [(r["kind"], r["metadata"]["name"]) for r in resources if r["kind"] not in LACKING]
    assert [(d.kind, d.name) for d in manifests.documents] == wanted or path.name in REFUSED


@each_file
def test_each_value_makes_a_difference_or_gets_a_word(path):
    for resource in (each for each in resources_in(path) if each["kind"] not in LACKING):
        whole = read(resource)
        named = tuple(remark.split(": ")[1] for remark in whole.warnings + whole.errors)
        for parent, key, field in () if whole.errors else leaves(resource):
            kept, parent[key] = parent[key], another(parent[key])
            changed = read(resource)
            parent[key] = kept
            matters = changed.errors or changed.documents != whole.documents
            # A target's kind says all that its apiVersion does.
            assert matters or field.startswith((*named, "spec.scaleTargetRef.apiVersion")), field


@each_file
def test_a_file_means_the_same_as_a_list_in_json_or_saved_on_windows(path):
    listed = {"apiVersion": "v1", "kind": "List", "items": resources_in(path)}
    documents = read(path.read_bytes()).documents
    assert read(json.dumps(listed, indent="\t").encode()).documents == documents
    assert read(path.read_text().replace("\n", "\r\n").encode("utf-16")).documents == documents
