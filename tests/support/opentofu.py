"""The real OpenTofu and its AWS provider, as conda-forge installs them, pointed at a Tidelog."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.aws import isolated


@contextmanager
def opentofu(folder, exports):
    """Yields a function that runs `tofu` in the folder, and returns what it printed."""
    program = shutil.which("tofu")
    mirror = Path(program or "").resolve().parent.parent / "plugins"
    provider = next(mirror.glob("*/hashicorp/aws/*/*/terraform-provider-aws*"), None)
    if not (program and provider):
        pytest.skip("OpenTofu and its AWS provider are not installed")
    # With only a mirror to install from, it fetches nothing.
    config = folder / "tofurc"
    config.write_text(f'provider_installation {{\nfilesystem_mirror {{ path = "{mirror}" }}\n}}\n')
    environ = {k: v for k, v in isolated(os.environ).items() if not k.startswith("TF_")}
    environ |= exports | {"TF_CLI_CONFIG_FILE": str(config), "GOGC": "400"}

    def tofu(verb, *args):
        command = [program, verb, "-no-color", "-input=false", *args]
        done = subprocess.run(
            command, cwd=folder, env=environ, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # The provider takes seconds to start, and each command would start it several times.
    with subprocess.Popen(
        [provider, "-debug"],
        env=environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as running:
        try:
            line = next(line for line in running.stdout if "TF_REATTACH_PROVIDERS='" in line)
            environ["TF_REATTACH_PROVIDERS"] = line.split("'")[1]
            yield tofu
        finally:
            running.terminate()
