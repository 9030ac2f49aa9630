"""The progress bar of a simulation."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from tidelog.shared.model.common.formatting import age

_QUIET_SECONDS = 1
_BAR_WIDTH = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """Yield a function that draws the bar. It appears only on a terminal, and after a second."""
    started, shown = time.monotonic(), ""

    def show(done: float) -> None:
        nonlocal shown
        if (elapsed := time.monotonic() - started) >= _QUIET_SECONDS and sys.stderr.isatty():
            left = f", about {age(elapsed / done - elapsed)} left" if 0.02 <= done < 1 else ""
            line = f"Simulating [{'#' * int(done * _BAR_WIDTH):-<{_BAR_WIDTH}}] {done:.0%}{left}"
            if line != shown:
                click.echo(f"\r{line:{len(shown)}}", err=True, nl=False)
                shown = line

    try:
        yield show
    finally:
        if shown:
            click.echo(f"\r{'':{len(shown)}}\r", err=True, nl=False)
