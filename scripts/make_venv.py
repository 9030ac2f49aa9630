#!/usr/bin/env python3
"""Make a virtual environment that has pip, with no root.

Debian and Ubuntu leave ensurepip out of their python3. There, pip comes from the system's mirror.
"""

import importlib.util
import os
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

from tidelog.local.programs import apt  # It needs only the standard library.


def main(directory: Path) -> None:
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    venv.create(directory, symlinks=True, with_pip=has_ensurepip)
    if has_ensurepip:
        return
    sys.stderr.write("This Python has no ensurepip. Fetching pip from the system's mirror.\n")
    with TemporaryDirectory() as scratch:
        unpacked = Path(scratch, "pip")
        try:
            apt.unpack("python3-pip-whl", *apt.find_mirrors(), unpacked)
        except apt.FetchFailed as failure:
            sys.exit(f"That failed: {failure}\nRun: sudo apt-get install python3-venv")
        wheel = next(unpacked.rglob("pip-*.whl"))
        install = ["-m", "pip", "install", "--quiet", "--no-index", "--ignore-installed", wheel]
        subprocess.run(
            [directory / "bin/python", *install],
            env=os.environ | {"PYTHONPATH": str(wheel)},
            check=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
