"""The options of `up`, `join` and `run` that say where Ingresses are served."""

from ipaddress import IPv4Address

import click

from tidelog.cli.hosting.host_options import PORT, F, env_option
from tidelog.shared.config import IngressConfig


def _address(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    try:
        return None if given is None else str(IPv4Address(given))
    except ValueError:
        raise click.BadParameter(f"{given!r} is not an IPv4 address, such as 0.0.0.0.") from None


def options(verb: F) -> F:
    address = env_option(
        "--ingress-address",
        envvar="TIDELOG_INGRESS_ADDRESS",
        callback=_address,
        metavar="ADDRESS",
        help="Address that Ingresses listen on; 0.0.0.0 for all.  [default: 127.0.0.1]",
    )
    http, https = (
        env_option(
            f"--{scheme.lower()}-port",
            envvar=f"TIDELOG_{scheme}_PORT",
            type=PORT,
            help=f"Port that Ingresses serve {scheme} on.  [default: {port}]",
        )
        for scheme, port in (("HTTP", 80), ("HTTPS", 443))
    )
    return address(http(https(verb)))


def read(
    address: str | None, http_port: int | None, https_port: int | None, *, kept: IngressConfig
) -> IngressConfig:
    """An option that is not given keeps its saved value."""
    config = IngressConfig(
        address or kept.address, http_port or kept.http_port, https_port or kept.https_port
    )
    if config.ports["http"] == config.ports["https"]:
        raise click.UsageError("--http-port and --https-port must differ.")
    return config
