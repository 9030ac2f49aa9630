"""The options of `up`, `join` and `run` that describe a host."""

import ipaddress
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from tidelog.local.home.profile import HOST_NAME

F = TypeVar("F", bound=Callable[..., None])

PORT = click.IntRange(1, 65535)
env_option = partial(click.option, show_envvar=True)

_VALUE = r"[A-Za-z0-9_.-]*"


def check_name(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given and not re.match(HOST_NAME, given):
        raise click.BadParameter(f"{given!r} is not a DNS name in lower case, such as web-1.")
    return given


def read_address(given: str) -> str:
    try:
        address = ipaddress.ip_address(given)
    except ValueError:
        if re.match(HOST_NAME, given.lower()) and not given.rpartition(".")[2].isdecimal():
            return given.lower()
        raise click.BadParameter(f"{given!r} is not an IP address or a DNS name.") from None
    if address.is_unspecified or address.is_multicast or "%" in given:
        raise click.BadParameter(
            f"other hosts cannot reach {given}. Use an address they can reach."
        )
    return str(address)


def _address(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    return None if given is None else read_address(given)


def _zone(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given and not re.fullmatch(_VALUE, given):
        raise click.BadParameter(f"{given!r} is not a zone's name, such as rack-1.")
    return given


def _labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [pair for text in given for pair in text.split(",") if pair]
    for pair in pairs:
        if not re.fullmatch(rf"[\w./-]+={_VALUE}", pair, re.ASCII):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, such as disk=ssd.")
    return dict(pair.split("=") for pair in pairs) if given else None


address = partial(click.option, "--address", callback=_address)
cluster = partial(
    click.option,
    "--cluster",
    "cluster_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Run as a node of the cluster in this file, from `tidelog cluster`. Needs --address.",
)
zone = partial(
    click.option, "--zone", callback=_zone, help="This host's availability zone, such as rack-1."
)
labels = partial(
    click.option,
    "--label",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="A host label, for nodeSelector. May be repeated.",
)
