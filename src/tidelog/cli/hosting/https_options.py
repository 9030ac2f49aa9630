"""What `up` and `run` are told about HTTPS."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from tidelog.shared.config import Https

F = TypeVar("F", bound=Callable[..., None])

_option = partial(click.option, show_envvar=True)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def options(verb: F) -> F:
    about = "Serve the API and the dashboard over HTTPS too, here. `off` stops that."
    where = _option("--https", envvar="TIDELOG_HTTPS", metavar="ADDRESS:PORT", help=about)
    certificate = _option(
        "--tls-certificate", envvar="TIDELOG_TLS_CERTIFICATE", type=_FILE, help="Its chain, in PEM."
    )
    key = _option("--tls-key", envvar="TIDELOG_TLS_KEY", type=_FILE, help="Its key, in PEM.")
    return where(certificate(key(verb)))


def read(
    where: str | None, certificate: Path | None, key: Path | None, *, kept: Https | None
) -> Https | None:
    if where == "off" or not (where or certificate or key):
        return None if where else kept
    from tidelog.services.gateway.http.tls import server_context

    place = re.fullmatch(r"\[?([^\[\]\s]+?)\]?:([0-9]{1,5})", where or "")
    if not (place and certificate and 0 < int(place[2]) < 2**16):
        raise click.UsageError(
            "HTTPS takes --https ADDRESS:PORT, such as 0.0.0.0:7443, with --tls-certificate, and "
            "--tls-key unless the key is in the same file."
        )
    # Not resolved: a renewal may point a link at a new file.
    files = (str(file.absolute()) for file in (certificate, key or certificate))
    https = Https(place[1], int(place[2]), *files)
    try:
        server_context(https)
    except OSError as error:
        raise click.ClickException(f"{error}.") from None
    return https
