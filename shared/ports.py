"""Writing `host:port`, and checking that a port is free."""

import errno
import os
import socket
from contextlib import suppress

_PROBE_SECONDS = 2.0


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def listens(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), _PROBE_SECONDS):
        return True
    return False


def check_free(address: str, port: int) -> None:
    """Raise OSError unless a TCP server can have this port to itself. Port 0 tests the address."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family) as trial:
        # Ignore connections in TIME_WAIT.
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((address, port))
        resolved = trial.getsockname()[0]
    # On macOS, a wildcard listener and a listener on one address do not block each other's bind.
    if port and listens(resolved, port):
        raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
