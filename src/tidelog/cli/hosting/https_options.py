"""The HTTPS options of `up` and `run`."""

import re
from pathlib import Path

import click

from tidelog.cli.hosting.host_options import F, env_option
from tidelog.shared.config import Https

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def options(verb: F) -> F:
    summary = "Also serve the API and the dashboard over HTTPS on this address. `off` disables it."
    where = env_option("--https", envvar="TIDELOG_HTTPS", metavar="ADDRESS:PORT", help=summary)
    certificate = env_option(
        "--tls-certificate",
        envvar="TIDELOG_TLS_CERTIFICATE",
        type=_FILE,
        help="Certificate chain for HTTPS, in PEM.",
    )
    key = env_option("--tls-key", envvar="TIDELOG_TLS_KEY", type=_FILE, help="Private key, in PEM.")
    return where(certificate(key(verb)))


def read(
    where: str | None, certificate: Path | None, key: Path | None, *, kept: Https | None
) -> Https | None:
    """Validate the options. With none given, the saved settings in `kept` apply."""
    if where == "off":
        return None
    if not (where or certificate or key):
        return kept
    from tidelog.services.gateway.http.tls import server_context

    host_and_port = re.fullmatch(r"\[?([^\[\]\s]+?)\]?:([0-9]{1,5})", where or "")
    if not (host_and_port and certificate and 0 < int(host_and_port[2]) < 2**16):
        raise click.UsageError(
            "HTTPS takes --https ADDRESS:PORT, such as 0.0.0.0:7443, with --tls-certificate, and "
            "--tls-key unless the key is in the same file."
        )
    # Symlinks are not resolved, since renewing a certificate may point one at a new file.
    files = (str(file.absolute()) for file in (certificate, key or certificate))
    https = Https(host_and_port[1], int(host_and_port[2]), *files)
    try:
        server_context(https)
    except OSError as error:
        raise click.ClickException(f"{error}.") from None
    return https
