import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pytest

from tidelog.local.programs import apt, lookup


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
