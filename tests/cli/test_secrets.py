import json
from base64 import b64decode, b64encode

import pytest

from tests.support.manifests import resource
from tests.support.waiting import wait_for
from tidelog.cli.env_file import read_env_file
from tidelog.cli.terminal import Failure
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend

VALUE = "planted-7f3a9c1e-value"


async def test_a_secrets_value_reaches_its_pod_and_nothing_else(cli, tmp_path):
    env_file, broken = tmp_path / "app.env", tmp_path / "broken.env"
    env_file.write_text(f"PASSWORD={VALUE}\n")
    broken.write_text(f"PASSWORD {VALUE}\n")
    secret = resource("Secret", "applied", stringData={"PASSWORD": VALUE})
    container = {
        "name": "app",
        "command": ["sh", "-c", "echo ${#PASSWORD}; exec sleep 600"],
        "envFrom": [{"secretRef": {"name": "db"}}],
    }
    commands = [
        (["create", "secret", "db", "--from-env-file", env_file], None, 0),
        (["create", "secret", "generic", "db", f"--from-literal=k={VALUE}"], None, 1),
        (["create", "secret", "x", f"--from-literal=k={VALUE}", "-o", "yaml"], None, 0),
        (["create", "secret", "y", "--from-env-file", broken], None, 1),
        (["create", "secret", "y", "--from-literal", VALUE], None, 2),
        (["create", "secret", "y", "--from-literal", "k=a", VALUE], None, 2),
        (["apply", "-f", "-"], secret, 0),
        (["apply", "-f", "-"], secret | {"data": {"k": VALUE}}, 1),
        (["apply", "-f", "-"], resource("Pod", "p", spec={"containers": [container]}), 0),
        (["get", "secrets,pods", "-o", "yaml"], None, 0),
        (["describe", "secrets,pods"], None, 0),
        (["log", "-o", "json"], None, 0),
        (["why", "secret/db", "-o", "json"], None, 0),
    ]
    seen = []
    for args, manifest, status in commands:
        done = cli.run(*args, input=json.dumps(manifest), check=False)
        assert done.returncode == status, done.stderr
        seen += (done.stdout, done.stderr)
    wait_for(lambda: cli.out("logs", "p") == f"{len(VALUE)}\n")
    async with connect(cli.tidelog.env["TIDELOG_NATS_URL"], name="test") as connection:
        log = (await nats_backend(connection)).log
        raw = [(await log.read(position + 1)).decode() for position in range(await log.end())]
    services = (cli.tidelog.home / "tidelog.log").read_text()
    for text in ("".join(seen), "".join(raw), services):
        assert "Secret" in text
        assert VALUE not in text
        assert b64encode(VALUE.encode()).decode() not in text


def test_a_dry_run_prints_a_manifest_that_updates_a_secret(cli):
    cli.run("create", "secret", "db", "--from-literal", "k=old")
    for value, result in (("old", "unchanged"), ("new", "configured")):
        args = (
            "create",
            "secret",
            "db",
            f"--from-literal=k={value}",
            "--dry-run=client",
            "-o",
            "yaml",
        )
        assert cli.out("apply", "-f", "-", input=cli.out(*args)) == f"secret/db {result}\n"


def test_a_registrys_login_is_written_as_docker_keeps_it(cli):
    login = ("--docker-server=reg.test", "--docker-username=ana", "--docker-password=p:w")
    manifest = cli.json("create", "secret", "docker-registry", "pull", *login, "--dry-run")
    config = json.loads(b64decode(manifest["data"][".dockerconfigjson"]))
    assert manifest["type"] == "kubernetes.io/dockerconfigjson"
    assert b64decode(config["auths"]["reg.test"]["auth"]) == b"ana:p:w"


def test_a_config_map_takes_a_folders_text_and_binary_files(cli, tmp_path):
    (tmp_path / "a.txt").write_bytes("é 😀\r\n".encode())
    (tmp_path / "b.bin").write_bytes(b"\xff\0")
    made = cli.json("create", "cm", "c", "--from-file", tmp_path, f"--from-file=c={tmp_path}/a.txt")
    assert made["data"] == {"a.txt": "é 😀\r\n", "c": "é 😀\r\n"}
    assert made["binaryData"] == {"b.bin": "/wA="}


@pytest.mark.parametrize(
    "data",
    [
        "# note\n\n  A=x=#é\nexport B=".encode(),
        "A=x=#é\r\nB=\r\n".encode("utf-8-sig"),
        "A=x=#é\rB=\r".encode("utf-16"),
    ],
)
def test_an_env_file_is_read_however_it_was_saved(data):
    assert read_env_file("f", data) == ({"A": "x=#é", "B": ""}, [])


@pytest.mark.parametrize("value", ['"x"', "x # note", "x "])
def test_a_value_that_other_tools_would_trim_is_kept_with_a_warning(value):
    values, [warning] = read_env_file("f", f"A={value}".encode())
    assert (values, warning.startswith("f:1: the value of A keeps")) == ({"A": value}, True)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("\u201chush\u201d", "its curly quotes"),
        ("\u201ehush\u201c", "its curly quotes"),
        ("\u2018hush\u2019", "its curly quotes"),
        ("hush\u200b", "U+200B"),
        ("hush\u00a0now", "U+00A0"),
        ("\ufeffhush", "U+FEFF"),
        ("hush\u00adnow", "U+00AD"),
    ],
)
def test_what_a_word_processor_put_in_a_value_is_kept_with_a_warning(value, named):
    values, [warning] = read_env_file("f", f"A={value}".encode())
    assert (values, named in warning, "hush" in warning) == ({"A": value}, True, False)


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\n\n", b"# A=1\n"])
def test_a_file_with_no_values_gets_a_warning(data):
    values, [warning] = read_env_file("f", data)
    assert (values, warning.startswith("f: it has no KEY=VALUE line")) == ({}, True)


@pytest.mark.parametrize("line", [b"B = hush", b"hush", b'B="hush', b"A=hush", b"B=hush\xe9"])
def test_a_bad_line_is_named_and_not_shown(line):
    with pytest.raises(Failure, match=r"^f:2: ") as failure:
        read_env_file("f", b"A=1\n" + line)
    assert "hush" not in failure.value.message


def test_a_bare_key_takes_its_value_from_the_environment(monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "x")
    assert read_env_file("f", b"FROM_OUTSIDE\n")[0] == {"FROM_OUTSIDE": "x"}
