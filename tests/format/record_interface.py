"""`python -m tests.format.record_interface VERSION`: record a release's interface, once.

The release is taken from git and describes itself, so the test needs no history.
"""

import json
import lzma
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.format.interface import FOLDER, declared, printed
from tests.support.releases import RELEASES, check_out
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.version import VERSION

RECORDING = f"tests/format/recorded/{VERSION}"
FROM = f"--from $ROOT/{RECORDING}/export.jsonl.gz"
TRACE = "--trace $ROOT/tests/format/minutes.csv --demand deploy/web --pod-capacity 50"
WRONG = (
    *("nonsense", "get", "get pods --nonsense", "scale deploy/web", "diff", "diff never"),
    *(f"get pod nobody {FROM}", f"get nonsense {FROM}", f"why deploy/nobody {FROM}"),
    *("check -f /nowhere", "get pods", "logs", "delete pods", "rollout undo", "publish Depth x"),
)


def commands():
    """Those that need no running Tidelog. They read the release's recorded export."""
    kinds = ",".join(kind.lower() for kind in KINDS)
    expected = json.loads(lzma.decompress(Path(RECORDING, "expected.json.xz").read_bytes()))
    end = len(expected["log"]["commits"])
    yield from (f"{verb} {FROM} -o json" for verb in ("verify", "log", f"diff 60 {end}"))
    yield from (f"{verb} {FROM} -o json" for verb in ("why ro/web", "get events -A"))
    yield f"get activities --at 40 {FROM} -o json"
    yield f"get {kinds} -A {FROM} -o json"
    yield f"get pod nobody --ignore-not-found {FROM}"
    yield from (f"get pods -o {form} {FROM}" for form in ("wide", "yaml", "name"))
    for name in ("blue-green", "canary", "queue-workers", "sleepy-web"):
        yield f"check -f $ROOT/examples/{name}.yaml -o json"
    yield f"simulate -f $ROOT/examples/busy-web.yaml {TRACE} -o json"
    yield "version -o json"
    yield "create secret generic words --from-literal a=b --dry-run -o json"
    yield "create configmap words --from-literal a=b --dry-run -o json"
    yield from WRONG
    for position in range(end, 0, -1):
        yield f"describe {kinds} -A --at {position} {FROM} -o json"


def describe_this_version():
    """A command is kept only if it shows something that those before it did not."""
    shown, known = {}, set()
    for command in commands():
        lines = printed(command) - known
        if len(lines) > 1 or not command.startswith("describe"):
            shown[command] = sorted(lines)
            known |= lines
    data = json.dumps({"declared": sorted(declared()), "printed": shown}, indent=0)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{VERSION}.json.xz").write_bytes(lzma.compress(data.encode()))


def main(release):
    if release == VERSION:
        describe_this_version()
        return
    with TemporaryDirectory() as folder:
        environ = os.environ | {
            "PYTHONPATH": str(check_out(RELEASES[release], Path(folder)).parent)
        }
        subprocess.run([sys.executable, "-m", __spec__.name, release], env=environ, check=True)


if __name__ == "__main__":
    main(sys.argv[1])
