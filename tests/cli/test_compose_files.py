from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.compose_projects import DOTENV, SHOP
from tidelog.cli.commands.check import check
from tidelog.cli.commands.deploy import deploy
from tidelog.cli.compose_files import read_project
from tidelog.cli.input_files import read_files
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("compose.yaml").write_text(f"name: shop\n{SHOP}")
    Path(".env").write_text(DOTENV)


def printed(*words):
    result = CliRunner().invoke(check, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def as_apply_reads(text):
    files = [ManifestFile("<stdin>", text.encode())]
    return read_manifests(files, namespace=None, settings=SettingsSpec())


def test_apply_reads_from_the_pipe_what_check_read_from_the_file():
    piped = as_apply_reads(printed("-f", "compose.yaml", "-o", "yaml", "--show-secrets"))
    direct = read_project(read_files(["compose.yaml"]), name=None, namespace=None).manifests
    assert piped.errors == []
    assert (piped.documents, piped.secrets) == (direct.documents, direct.secrets)


def test_secrets_are_hidden_unless_asked_for_and_then_cannot_be_applied():
    text = printed("-f", "compose.yaml", "-o", "yaml")
    assert "KEY: <hidden>" in text
    assert "hush" not in text
    assert "in place of the value" in as_apply_reads(text).errors[0]


def test_apply_refuses_a_compose_file_and_says_what_works():
    (error,) = as_apply_reads(SHOP).errors
    assert "tidelog deploy" in error


def test_a_folder_brings_its_override_file_and_a_named_file_does_not():
    Path("compose.override.yaml").write_text("services: {cache: {image: redis}}")
    assert "deployment/cache" in printed("-f", ".")
    assert "deployment/cache" not in printed("-f", "compose.yaml")


@pytest.mark.parametrize(
    ("text", "error"),
    [("service: {}", "Did you mean services?"), ("just text", "is not a Compose file")],
)
def test_a_folders_compose_file_is_never_taken_for_a_manifest(text, error):
    Path("compose.yaml").write_text(text)
    assert error in CliRunner().invoke(check, ["-f", "."]).output


@pytest.mark.parametrize("words", [[], ["-f", "compose.yaml"]])
@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("services: {web: {image: '${UNSET_TAG:?set it in .env}'}}", "set it in .env"),
        ("services: {web: {imgae: shop}}", "Did you mean image?"),
    ],
)
def test_deploy_reports_a_files_errors_before_it_needs_a_tidelog(words, text, error):
    Path("compose.yaml").write_text(text)
    result = CliRunner().invoke(deploy, words, env={"TIDELOG_HOME": "none"}, catch_exceptions=False)
    assert result.exit_code == 1
    assert error in result.output


def test_a_virtual_environment_named_dotenv_is_passed_over():
    Path("other/.env").mkdir(parents=True)
    Path("other/compose.yml").write_text("services: {cache: {image: redis}}")
    assert "namespace/other" in printed("-f", "other")
