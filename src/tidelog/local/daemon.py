"""The process behind `tidelog up`. Most of its start is imports, so it prepares for those first."""

import gc
import sys
from pathlib import Path

if __name__ == "__main__":
    # Imports leave next to no garbage. Collection is turned on again once they are done.
    gc.disable()
    # structlog imports rich wherever that is installed, for tracebacks that we never print.
    sys.modules["rich"] = None  # type: ignore[assignment]

    from tidelog.local.home import Home
    from tidelog.local.supervising import supervise

    path, *program = (Path(word) for word in sys.argv[1:] if word != "--one-process")
    supervise(Home.open(path), next(iter(program), None), one_process="--one-process" in sys.argv)
