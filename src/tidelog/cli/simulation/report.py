"""Shows a simulation's result: as text or JSON, and with --report as HTML too."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tidelog.cli.client import Json
from tidelog.cli.simulation.comparison import entries_of, print_comparison
from tidelog.cli.simulation.html_report import html_comparison, html_report
from tidelog.cli.simulation.results import Outcomes
from tidelog.cli.simulation.text_report import print_report
from tidelog.cli.terminal import Failure, note, print_data


def present(
    result: Json, outcomes: Outcomes, title: str, page: Path | None, output: str | None
) -> None:
    _present(
        result, partial(print_report, outcomes), partial(html_report, title, outcomes), page, output
    )


def present_comparison(result: Json, title: str, page: Path | None, output: str | None) -> None:
    entries = entries_of(result)
    _present(
        result,
        partial(print_comparison, entries),
        partial(html_comparison, title, entries),
        page,
        output,
    )


def _present(
    result: Json,
    print_text: Callable[[], None],
    html: Callable[[], str],
    page: Path | None,
    output: str | None,
) -> None:
    if output:
        print_data(result, output)
    else:
        print_text()
    if page:
        try:
            page.write_text(html(), "utf-8", errors="replace")
        except OSError as error:
            raise Failure(f"{page} cannot be written: {error.strerror}.") from None
        note(f"Wrote {page}.")


def listed(*paths: str) -> str:
    return ", ".join("standard input" if path == "-" else path for path in paths)
