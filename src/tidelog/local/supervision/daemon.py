"""The process behind `tidelog up`. Most of its start is imports, so it prepares for those first."""

import gc
import ssl
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def authorities_in_background() -> Iterator[None]:
    """Importing aiohttp reads the system's certificates twice, which another core can do.

    On leaving, they have been read and the thread is gone, so it is safe to fork.
    """
    read = ssl.SSLContext.set_default_verify_paths
    with ThreadPoolExecutor(1) as pool:
        ssl.SSLContext.set_default_verify_paths = lambda self: pool.submit(read, self)  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            ssl.SSLContext.set_default_verify_paths = read  # type: ignore[method-assign]


if __name__ == "__main__":
    # Imports leave next to no garbage. Collection is turned on again once they are done.
    gc.disable()
    # structlog imports rich wherever that is installed, for tracebacks that we never print.
    sys.modules["rich"] = None  # type: ignore[assignment]
    with authorities_in_background():
        import aiohttp  # noqa: F401 - first, so that the other imports overlap the reading

        from tidelog.local.home.folder import Home
        from tidelog.local.supervision.run_home import supervise

    path, *program = (Path(word) for word in sys.argv[1:] if word != "--one-process")
    supervise(Home.open(path), next(iter(program), None), one_process="--one-process" in sys.argv)
