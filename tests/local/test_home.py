import json
import re
import socket
import subprocess
import sys

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.local.home import profile
from tidelog.local.home.access import api_access
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import pick_port
from tidelog.local.home.profile import HOST_NAME, host_name


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDELOG_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TIDELOG_API_URL", raising=False)
    monkeypatch.delenv("TIDELOG_TOKEN", raising=False)
    monkeypatch.setattr(profile, "DEFAULT_NATS_PORT", None)
    monkeypatch.setattr(profile, "DEFAULT_API_PORT", None)
    return tmp_path / "home"


def test_what_is_settled_at_first_start_stays(path, monkeypatch):
    first = Home.prepare()
    monkeypatch.setattr(socket, "gethostname", lambda: "renamed")
    assert Home.prepare() == Home.open() == first
    assert path.stat().st_mode & 0o777 == 0o700
    assert (path / "home.json").stat().st_mode & 0o777 == 0o600


def test_a_default_port_that_is_taken_gives_way(path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        monkeypatch.setattr(profile, "DEFAULT_API_PORT", taken)
        assert Home.prepare().profile.api_port != taken


def test_two_first_starts_never_pick_the_same_port():
    port = pick_port()
    assert pick_port(preferred=port) != port


def test_a_port_that_is_given_is_kept_with_the_same_credentials(path):
    token = Home.prepare().profile.token
    Home.prepare(api_port=12345)
    assert (Home.open().profile.api_port, Home.open().profile.token) == (12345, token)


def test_a_folder_that_holds_other_things_keeps_its_mode(path):
    path.mkdir()
    path.chmod(0o755)
    (path / "notes").touch()
    Home.prepare()
    assert path.stat().st_mode & 0o777 == 0o755


@given(st.text())
def test_any_machine_name_gives_a_dns_name(machine):
    assert re.match(HOST_NAME, host_name(machine))


def test_a_host_is_named_after_its_machine():
    assert host_name("Anns_MacBook.local") == "anns-macbook"


@pytest.mark.parametrize(
    ("text", "advice"), [(json.dumps({"format": 2}), "Upgrade"), ("{", "the log stays")]
)
def test_a_profile_that_cannot_be_read_is_refused_and_left_alone(path, text, advice):
    path.mkdir()
    (path / "home.json").write_text(text)
    with pytest.raises(click.ClickException, match=advice):
        Home.prepare()
    assert (path / "home.json").read_text() == text


def test_the_cli_drives_the_home_unless_told_of_another_tidelog(path, monkeypatch):
    with pytest.raises(click.ClickException, match="tidelog up"):
        api_access()
    home = Home.prepare()
    assert (api_access().url, api_access().token) == (home.api_url, home.profile.token)

    monkeypatch.setenv("TIDELOG_API_URL", "http://127.0.0.1:1/")
    with pytest.raises(click.ClickException, match="TIDELOG_TOKEN"):
        api_access()
    monkeypatch.setenv("TIDELOG_TOKEN", "other")
    assert (api_access().url, api_access().token) == ("http://127.0.0.1:1", "other")


def test_a_pid_is_known_only_while_its_process_lives(path):
    home = Home.prepare()
    holding = "import sys; from tidelog.local.home.locks import claim; claim(sys.argv[1]); input()"
    command = [sys.executable, "-c", holding, home.lock("agent")]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as holder:
        wait_for(lambda: home.pid("agent") == holder.pid)
        holder.kill()
        wait_for(lambda: not is_alive(holder.pid))
        assert home.pid("agent") is None
