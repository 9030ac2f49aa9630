from pathlib import Path

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.output.diffs import diff_lines
from tidelog.cli.overloading import Form, Overloaded, has_filename_option
from tidelog.cli.subcommands.file_diff import file_diff
from tidelog.cli.terminal import print_data, say


class _Diff(Overloaded, options.Verb):
    def other_form(self, args: list[str]) -> Form | None:
        return Form(file_diff, args) if has_filename_option(args) else None


@click.command(cls=_Diff)
@click.argument("since", metavar="WHEN", callback=options.check_when)
@click.argument("until", metavar="[WHEN]", required=False, callback=options.check_when)
@options.resources("[KIND[/NAME]...]")
@options.selector
@options.export
@options.namespace_or("all, or `default` if resources are named")
@options.output("json")
def diff(
    *,
    since: str,
    until: str | None,
    words: tuple[str, ...],
    selector: str | None,
    export: Path | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Show what has changed, or what an apply would change.

    WHEN is a log position (1234), an RFC 3339 time, an age (10m), or `now`. The second WHEN
    defaults to now, but is required before a resource.

    `diff -f FILE` shows what applying the file would change, and exits with 1 if anything.

    \b
    Examples:
      tidelog diff 10m
      tidelog diff 1h now deploy/web
    """
    query = {
        "since": since,
        "until": until,
        "resource": arguments.terms(words) if words else None,
        "selector": selector,
        "namespace": namespace,
        "allNamespaces": not words and not namespace,
    }
    answer = history_client(export).get("diff", query)
    if output:
        print_data(answer, output)
        return
    old, new = (f"#{answer[end]['position']} ({answer[end]['time']})" for end in ("from", "to"))
    say(f"From {old} to {new}{':' if answer['items'] else ', nothing changed.'}")
    for line in diff_lines(answer["items"]):
        click.echo(line)
