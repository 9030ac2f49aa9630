"""The ACME options of `up` and `run`."""

import re

import click

from tidelog.cli.hosting.host_options import F, env_option
from tidelog.shared.config import Acme

LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory"


def options(verb: F) -> F:
    directory = env_option(
        "--acme",
        envvar="TIDELOG_ACME",
        metavar="DIRECTORY_URL|letsencrypt",
        help="Order Ingresses' certificates from this authority, and agree to its terms of "
        "service. `off` stops that.",
    )
    email = env_option(
        "--acme-email", envvar="TIDELOG_ACME_EMAIL", help="Contact address for the authority."
    )
    return directory(email(verb))


def read(directory: str | None, email: str | None, *, kept: Acme | None) -> Acme | None:
    """Validate the options. For one that is not given, the saved value in `kept` applies."""
    if directory == "off":
        return None
    if kept:
        directory = directory or kept.directory
        email = kept.email if email is None else email
    if not directory:
        if email:
            raise click.UsageError("--acme-email needs --acme.")
        return None
    if directory == "letsencrypt":
        directory = LETS_ENCRYPT
    # It is shown in events, so it must hold no password.
    if not re.fullmatch(r"https://[-\w.:\[\]]+(/[!-~]*)?", directory, re.ASCII):
        raise click.UsageError(
            "--acme takes `letsencrypt`, `off`, or the https:// URL of an ACME directory."
        )
    if email and not re.fullmatch(r"[^\s@,?]+@[^\s@,?]+", email):
        raise click.UsageError("--acme-email takes one address, such as ops@example.com.")
    return Acme(directory, email or "")
