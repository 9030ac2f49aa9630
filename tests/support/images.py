"""The base of Tidelog's image: Debian's own or, where that cannot be pulled, one made here."""

import os
import shutil
import ssl
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.docker import docker
from tidelog.local.home.locks import exclusively
from tidelog.local.programs import apt

OFFICIAL_BASE = "debian:13-slim"
BOOTSTRAPPED_BASE = "tidelog-test-base:13"


def base_image():
    """One that is made here is kept for next time. Other workers wait, and do not make theirs."""
    with exclusively(Path(__file__).parent):
        return _find_or_make_base()


def _find_or_make_base():
    for image in (OFFICIAL_BASE, BOOTSTRAPPED_BASE):
        if docker("images", "--quiet", image):
            return image
    with suppress(AssertionError):
        docker("pull", OFFICIAL_BASE)
        return OFFICIAL_BASE
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        pytest.skip(f"{OFFICIAL_BASE} cannot be pulled, and making it takes root and debootstrap")
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "root")
        _, mirrors = apt.find_mirrors()
        bootstrap = ["debootstrap", "--variant=minbase", "--include=ca-certificates"]
        subprocess.run([*bootstrap, apt.DEBIAN.suite, root, mirrors[0]], check=True)
        _reach_packages_as_this_machine_does(root)
        for bulk in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(root / bulk)
        archive = Path(directory, "root.tar")
        subprocess.run(["tar", "-cf", archive, "-C", root, "."], check=True)
        docker("import", archive, BOOTSTRAPPED_BASE)
    return BOOTSTRAPPED_BASE


def _reach_packages_as_this_machine_does(root):
    """A machine that can pull no image often has a package proxy, with its own certificates."""
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    trusted = ssl.get_default_verify_paths().cafile or bundle
    shutil.copy(trusted, root / "usr/local/share/ca-certificates/host.crt")
    subprocess.run(["chroot", root, "update-ca-certificates"], check=True)

    settings = subprocess.check_output(["apt-config", "dump"], text=True).splitlines()
    wanted = ("Acquire::http", "Acquire::Check-")
    (root / "etc/apt/apt.conf.d/99host").write_text(
        "".join(f"{line}\n" for line in settings if line.startswith(wanted))
    )

    index = os.environ.get("PIP_INDEX_URL")
    (root / "etc/pip.conf").write_text(
        f"[global]\ncert = {bundle}\n" + (f"index-url = {index}\n" if index else "")
    )
    # As in Debian's own image, installing a package starts no daemon.
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
