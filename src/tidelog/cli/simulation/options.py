"""The options that `simulate` and `what-if` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tidelog.cli.simulation.comparison import MOST_PROPOSALS


def _writable(_ctx: click.Context, _param: click.Parameter, path: Path | None) -> Path | None:
    """Check the path now, rather than fail after a long simulation."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    if path and path.is_file() and path.suffix.lower() not in {".html", ".htm"}:
        raise click.BadParameter(f"{str(path)!r} exists and is not a report. Use a .html name")
    return path


report_option = click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    callback=_writable,
    metavar="FILE.html",
    help="Also write a self-contained HTML report with charts.",
)


def _few(_ctx: click.Context, _param: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    if len(paths) > MOST_PROPOSALS:
        raise click.BadParameter(f"at most {MOST_PROPOSALS} can be compared at once")
    return paths


proposal_option = click.option(
    "--proposal",
    "proposals",
    multiple=True,
    type=click.Path(readable=False),
    callback=_few,
    metavar="FILE|DIR",
    help="One of several alternatives to compare, read along with any -f. Repeat it for each.",
)


def pod_capacity_option(summary: str) -> Callable[[Any], Any]:
    def check(_ctx: click.Context, _param: click.Parameter, value: float | None) -> float | None:
        if value is not None and not 1e-9 <= value <= 1e30:
            raise click.BadParameter("it must be a number above 0")
        return value

    return click.option("--pod-capacity", type=float, callback=check, metavar="N", help=summary)
