"""Finding the programs that Tidelog runs."""

import shutil
from pathlib import Path


def find_nats_server() -> Path:
    found = shutil.which("nats-server")
    if found is None:
        raise FileNotFoundError("nats-server")
    return Path(found)
