"""Pebble, a test authority for ACME, with a DNS server that resolves every name to loopback."""

import json
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.waiting import wait_for
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.shared.ports import listens


@dataclass
class Pebble:
    directory: str
    own_certificate: Path
    """What a client must trust in order to talk to it."""
    management: str
    log: Path

    def trusting_its_certificates(self):
        context = ssl.create_default_context(cafile=self.own_certificate)
        with urlopen(f"{self.management}/roots/0", context=context) as response:
            return ssl.create_default_context(cadata=response.read().decode())

    @property
    def orders(self):
        return self.log.read_text().count("Added order")


@contextmanager
def running_pebble(folder, http_port, *, lifetime=3600):
    """It validates at `http_port`, and rejects a quarter of good nonces."""
    if not (shutil.which("pebble") and shutil.which("pebble-challtestsrv")):
        pytest.skip("this needs Pebble: apt-get install pebble")
    api, management, dns_management = (f"{LOOPBACK}:{pick_port()}" for _ in range(3))
    # DNS needs the port for UDP too, which `pick_port` holds as its reservation.
    with socket.create_server((LOOPBACK, 0)) as probe:
        dns = f"{LOOPBACK}:{probe.getsockname()[1]}"
    pem, config, log = folder / "pebble.pem", folder / "pebble.json", folder / "pebble.log"
    self_sign = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Pebble "
        f"-addext subjectAltName=IP:{LOOPBACK} -keyout pebble.key -out {pem.name}"
    )
    subprocess.run(self_sign.split(), cwd=folder, check=True, capture_output=True)
    settings = {
        "listenAddress": api,
        "managementListenAddress": management,
        "certificate": str(pem),
        "privateKey": str(folder / "pebble.key"),
        "httpPort": http_port,
        "tlsPort": pick_port(),
        # Newer versions read the second.
        "certificateValidityPeriod": lifetime,
        "profiles": {"default": {"validityPeriod": lifetime}},
        "retryAfter": {"authz": 1, "order": 1},
    }
    config.write_text(json.dumps({"pebble": settings}))
    environment = os.environ | {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "25"}
    unused = ("-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6=")
    if "-doh" in subprocess.getoutput("pebble-challtestsrv -h"):
        unused += ("-doh=",)
    commands = (
        ["pebble-challtestsrv", f"-dns01={dns}", f"-management={dns_management}", *unused],
        ["pebble", f"-config={config}", f"-dnsserver={dns}"],
    )
    with ExitStack() as stack:
        output = stack.enter_context(log.open("a"))
        for command in commands:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            stack.enter_context(process)
            stack.callback(process.kill)
        ports = [int(each.rpartition(":")[2]) for each in (api, management, dns_management)]
        wait_for(lambda: all(listens(LOOPBACK, port) for port in ports), 60)
        yield Pebble(f"https://{api}/dir", pem, f"https://{management}", log)
