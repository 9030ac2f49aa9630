"""Each import slows the start, and adds to idle memory."""

import subprocess
import sys


def test_the_services_that_share_memory_import_nothing_that_is_seldom_needed():
    script = """
import sys
from tidelog.local.supervision.run_home import GATEWAY, load
from tidelog.shared.config import SERVICES
for name in {*SERVICES} - {GATEWAY}:
    load(name)
sys.exit(sorted({'cbor2', 'cryptography', 'grpclib', 'redis', 'yaml'} & {*sys.modules}) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
