"""The background process that `tidelog up` starts: `daemon HOME [NATS_SERVER] [--one-process]`."""

import argparse
import gc
from pathlib import Path

if __name__ == "__main__":
    # Imports make almost no garbage, and collecting during them slows the start by about a tenth.
    # `supervise` enables collection again, here and in each child.
    gc.disable()
    from tidelog.local.home.folder import Home
    from tidelog.local.supervision.run_home import supervise

    parser = argparse.ArgumentParser()
    parser.add_argument("home", type=Path)
    parser.add_argument("nats_server", type=Path, nargs="?")
    parser.add_argument("--one-process", action="store_true")
    arguments = parser.parse_args()
    supervise(Home.open(arguments.home), arguments.nats_server, one_process=arguments.one_process)
