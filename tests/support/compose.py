import os
import subprocess
from functools import cache
from pathlib import Path


@cache
def find_compose(generation):
    """The command for Compose 1, or for a later one."""
    programs = [Path(folder, "docker-compose") for folder in os.get_exec_path()]
    for command in (["docker", "compose"], *([path] for path in programs if path.exists())):
        done = subprocess.run(
            [*command, "version", "--short"], capture_output=True, text=True, check=False
        )
        if done.returncode == 0 and done.stdout.startswith("1.") == (generation == "1.29"):
            return command
    return None
