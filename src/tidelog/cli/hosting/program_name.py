"""The name of this program, for the commands that a hint suggests."""

import shlex
import shutil
import sys
from pathlib import Path


def own_name() -> str:
    """What to type to run this command again."""
    on_path = shutil.which("tidelog")
    program = Path(sys.argv[0])
    if program.name != "tidelog" or (on_path and program.exists() and program.samefile(on_path)):
        return "tidelog"
    return shlex.quote(sys.argv[0])
