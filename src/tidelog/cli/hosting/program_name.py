"""The name of this program, for the commands that a hint suggests."""

import shlex
import shutil
import sys
from pathlib import Path


def program_name() -> str:
    """`tidelog` if that is on the PATH, or else the path that this program was run by."""
    on_path = shutil.which("tidelog")
    program = Path(sys.argv[0])
    if program.name != "tidelog" or (on_path and program.exists() and program.samefile(on_path)):
        return "tidelog"
    return shlex.quote(sys.argv[0])
