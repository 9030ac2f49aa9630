import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from tidelog.cli.commands.demo import demo
from tidelog.cli.commands.up import up
from tidelog.local.home.folder import Home
from tidelog.local.home.profile import first_profile
from tidelog.local.programs import apt, lookup
from tidelog.local.programs.nats_server import exposure_warnings


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One with no nats-server and an empty cache. It returns the one folder on its PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("TIDELOG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(lookup, "_EXTRA_DIRECTORIES", ())
    return folder


def install(folder, version):
    program = folder / "nats-server"
    program.write_text(f"#!/bin/sh\necho nats-server: v{version}\n")
    program.chmod(0o755)
    return program


@pytest.mark.parametrize("version", ["2.10.27", "2.11.0", "3.0.0-beta"])
def test_the_machines_own_server_is_used_if_new_enough(machine, version):
    program = install(machine, version)
    assert lookup.find_nats_server() == program


@pytest.mark.parametrize(("system", "command"), [("darwin", "brew install"), ("linux", "go inst")])
def test_without_apt_it_says_what_is_wrong_and_what_to_run(machine, monkeypatch, system, command):
    install(machine, "2.9.10")
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(click.ClickException, match=rf"(?s)2\.9\.10, which is too old.*{command}"):
        lookup.find_nats_server()


@pytest.mark.parametrize(
    ("version", "current"),
    [
        ((2, 10, 29), False),
        ((2, 11, 14), False),
        ((2, 11, 15), True),
        ((2, 12, 5), False),
        ((2, 12, 6), True),
        ((2, 15, 1), True),
    ],
)
def test_each_series_is_current_from_its_own_fix(version, current):
    assert lookup.NATS_SERVER.is_current(version) == current


@pytest.fixture
def mirror(machine, monkeypatch):
    """The nats-server of each suite. `asked` lists the suites that were tried."""

    def unpack(_, release, __, destination):
        mirror.asked.append(release.suite)
        if release.suite not in mirror.versions:
            raise apt.FetchFailed("no such suite")
        (destination / "usr/sbin").mkdir(parents=True)
        install(destination / "usr/sbin", mirror.versions[release.suite])

    mirror = SimpleNamespace(versions={"trixie": "2.10.27"}, asked=[])
    monkeypatch.setattr(apt, "find_mirrors", lambda: (apt.DEBIAN, ["file:/mirror"]))
    monkeypatch.setattr(apt, "unpack", unpack)
    return mirror


def test_an_old_server_in_the_cache_serves_until_a_daily_try_finds_a_newer(mirror):
    cached = lookup.find_nats_server()
    mirror.versions["forky"] = "2.15.1"
    assert lookup.find_nats_server() == cached
    assert mirror.asked == ["forky", "trixie"]

    os.utime(next(lookup.cache_path().glob("*.tried")), (0, 0))
    with cached.open() as running:
        assert lookup.find_nats_server() == cached
        assert "2.10.27" in running.read()
    assert "2.15.1" in cached.read_text()


def test_an_interrupted_fetch_is_tried_again_at_once(machine, mirror, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    install(machine, "2.10.27")
    mirror.versions["forky"] = "2.15.1"
    with monkeypatch.context() as patch:
        patch.setattr(apt, "unpack", interrupt)
        with pytest.raises(KeyboardInterrupt):
            lookup.find_nats_server()
    assert "2.15.1" in lookup.find_nats_server().read_text()


def test_a_current_build_is_preferred_to_an_old_one_that_is_installed(machine, mirror):
    install(machine, "2.10.27")
    mirror.versions["forky"] = "2.15.1"
    assert "2.15.1" in lookup.find_nats_server().read_text()


def test_an_exact_version_is_fetched_if_apt_has_it_whatever_else_is_installed(machine, mirror):
    mirror.versions["forky"] = "2.15.1"
    installed = install(machine, "2.12.6")
    assert lookup.find_nats_version((2, 12, 6)) == installed
    assert "2.10.27" in lookup.find_nats_version((2, 10, 27)).read_text()
    assert "2.15.1" in lookup.find_nats_version((2, 15, 1)).read_text()
    assert lookup.find_nats_version((2, 14, 0)) is None


def test_ubuntus_old_haproxy_is_fetched_once_and_not_advised(machine, monkeypatch):
    def unpack(name, destination):
        fetches.append(name)
        (destination / "usr/sbin").mkdir(parents=True)
        install(destination / "usr/sbin", "2.4.24").rename(destination / "usr/sbin/haproxy")

    fetches = []
    monkeypatch.setattr(apt, "require", lambda: None)
    monkeypatch.setattr(apt, "unpack_with_libraries", unpack)
    monkeypatch.setattr(apt, "system", lambda: {"UBUNTU_CODENAME": "jammy"})
    for _ in range(2):
        with pytest.raises(click.ClickException, match=r"(?s)apt has is 2\.4\.24.*ppa:vbernat"):
            lookup.find(lookup.HAPROXY)
    assert fetches == ["haproxy"]


@pytest.mark.parametrize("verb", [up, demo])
def test_both_missing_programs_are_named_at_once(machine, monkeypatch, tmp_path, verb):
    monkeypatch.setenv("TIDELOG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    done = CliRunner().invoke(verb)
    assert done.exit_code == 1
    assert "nats-server is not installed" in done.stderr
    assert "haproxy is not installed" in done.stderr


@pytest.mark.parametrize(
    ("version", "address", "warned"),
    [("2.10.27", "127.0.0.2", True), ("2.15.1", "127.0.0.2", False), ("2.10.27", None, False)],
)
def test_an_open_join_port_on_an_old_server_is_warned_of(tmp_path, version, address, warned):
    def greet():
        with suppress(OSError), server.accept()[0] as link:
            link.sendall(b'INFO {"version": "%b"}\r\n' % version.encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=greet, daemon=True).start()
        profile = first_profile(server.getsockname()[1], 1).with_location(address, None, None)
        warnings = exposure_warnings(Home(tmp_path, profile.with_join_listener(17421)))
    assert [f"{address}:17421" in warning for warning in warnings] == [True] * warned


SOURCES = """
http://vendor.test/ bookworm stable
http://security.test/ bookworm-security main
http://debian.test/ bookworm main
http://debian.test/ bookworm main
http://ubuntu.test/ noble main
"""


def test_the_mirror_is_the_one_that_the_system_itself_comes_from():
    debian, mint = {"VERSION_CODENAME": "bookworm"}, {"UBUNTU_CODENAME": "noble"}
    assert apt.choose_mirrors(debian, SOURCES) == (apt.DEBIAN, ["http://debian.test/"])
    assert apt.choose_mirrors(mint, SOURCES) == (apt.UBUNTU, ["http://ubuntu.test/"])
    with pytest.raises(apt.FetchFailed, match=apt.MIRROR_SETTING):
        apt.choose_mirrors({"VERSION_CODENAME": "other"}, SOURCES)


needs_debian = pytest.mark.skipif(
    not (shutil.which("apt-get") and apt.DEBIAN.keyring.exists()), reason="this is not Debian"
)


@needs_debian
def test_a_mirror_without_debians_signature_is_refused(tmp_path):
    suite = tmp_path / "mirror/dists" / apt.DEBIAN.suite
    suite.mkdir(parents=True)
    (suite / "Release").write_text(f"Suite: {apt.DEBIAN.suite}\nComponents: main\n")
    with pytest.raises(apt.FetchFailed, match="not signed"):
        apt.unpack("nats-server", apt.DEBIAN, [f"file:{tmp_path}/mirror"], tmp_path / "unpacked")
    assert [path.name for path in tmp_path.iterdir()] == ["mirror"]


# It gives up root only after the imports, as this Python may be in root's own folder.
FETCH = """
import encodings.utf_8, os, sys
from tidelog.local.programs import lookup as programs
programs._EXTRA_DIRECTORIES = ()
if os.getuid() == 0:
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
print(programs.find(getattr(programs, sys.argv[1])))
"""


@needs_debian
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("which", "banner"), [("NATS_SERVER", "nats-server: v2."), ("HAPROXY", "HAProxy version")]
)
@pytest.mark.long
def test_two_commands_at_once_fetch_a_program_once_and_without_root(which, banner):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o777)
        env = os.environ | {"TIDELOG_CACHE": f"{scratch}/cache", "PATH": "/usr/bin:/bin"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", FETCH, which]
        runs = [subprocess.Popen(command, env=env, cwd=scratch, **pipes) for _ in range(2)]
        (first, said), (second, also_said) = (run.communicate() for run in runs)

        assert [run.returncode for run in runs] == [0, 0], said + also_said
        assert (said + also_said).count("Fetching") == 1
        program = Path(first.strip())
        assert first == second
        assert program.is_relative_to(scratch)
        assert program.stat().st_uid != 0
        assert banner in subprocess.check_output([program, "-v"], text=True)
