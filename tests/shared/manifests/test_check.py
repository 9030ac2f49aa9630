import json
import re

import pytest
from click.testing import CliRunner

from tests.support.manifests import alarm, pod, read
from tests.support.paths import ROOT
from tidelog.cli import main
from tidelog.shared.manifests.kinds.settings import LARGEST_FILE_BYTES


def check(*arguments, given=None):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], json.dumps(given))


def test_one_resource_is_printed_as_an_object_and_warnings_go_to_standard_error():
    result = check("-f", "-", "-n", "shop", "-o", "json", given=pod(serviceAccountName="web"))
    assert result.exit_code == 0
    assert json.loads(result.stdout)["metadata"] == {"name": "web", "namespace": "shop"}
    assert result.stderr.startswith("Warning: <stdin>:1: spec.serviceAccountName")


def test_a_folders_manifests_are_read_in_name_order(tmp_path):
    for name in ("c.json", "a.yml", "b.yaml", "notes.txt", ".hidden.yaml"):
        (tmp_path / name).write_text(json.dumps(pod() | {"metadata": {"name": name}}))
    result = check("-f", tmp_path, "-f", "-", "-o", "json", given=alarm())
    names = [item["metadata"]["name"] for item in json.loads(result.stdout)["items"]]
    assert names == ["a.yml", "b.yaml", "c.json", "web"]


def test_with_any_error_no_result_is_printed():
    result = check("-f", "-", given=[pod(), alarm(period=90)])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "spec.period" in result.stderr


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("missing.yaml", "cannot read 'missing.yaml': No such file"),
        (".", "has no .yaml, .yml, .json or .template file"),
        ("", "is not a path"),
        ("/dev/zero", f"over {LARGEST_FILE_BYTES:,} bytes"),
    ],
)
def test_a_path_that_gives_no_manifest_is_explained(path, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = check("-f", path)
    assert result.exit_code == 1
    assert words in result.stderr


def test_the_manuals_examples_are_valid():
    manual = (ROOT / "docs/manifests.md").read_text()
    manifests = read("---\n".join(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)))
    assert (manifests.errors, manifests.warnings) == ([], [])
