"""HTTPS for the gateway. A renewed certificate is reloaded without a restart."""

import ssl
from contextlib import suppress
from pathlib import Path

from tidelog.shared.config import Https


def server_context(https: Https) -> ssl.SSLContext:
    """Raises OSError, with a message for users, if the certificate or key cannot be loaded."""
    version, current = _version(https), _load(https)

    def choose(connection: ssl.SSLObject, *_: object) -> None:
        nonlocal version, current
        # During a renewal the two files may not match. Keep the old pair until they do.
        with suppress(OSError):
            if (found := _version(https)) != version:
                version, current = found, _load(https)
        connection.context = current

    first = current
    first.sni_callback = choose
    return first


def _version(https: Https) -> list[tuple[int, int]]:
    try:
        files = [Path(name).stat() for name in (https.certificate, https.key)]
    except OSError as error:
        raise OSError(f"{error.filename} cannot be read for HTTPS: {error.strerror}") from None
    return [(file.st_ino, file.st_ctime_ns) for file in files]


def _load(https: Https) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would wait for one at the terminal.
        context.load_cert_chain(https.certificate, https.key, password="")
    except OSError as error:
        raise OSError(
            f"{https.certificate} and {https.key} cannot serve HTTPS ({error.strerror}). "
            "Give a certificate and its key, in PEM, with no password"
        ) from None
    return context
