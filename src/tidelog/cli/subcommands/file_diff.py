"""`diff -f`: what an apply would change."""

import click

from tidelog.cli import options
from tidelog.cli.api.changes import upload_paths
from tidelog.cli.client import Client
from tidelog.cli.output.diffs import diff_lines
from tidelog.cli.terminal import print_data, warn

_TROUBLE = 2
"""As with diff(1) and kubectl, 1 only ever means that something differs."""


@click.command(cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@options.namespace_unless_named
@options.output("json")
def file_diff(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    namespace: str | None,
    output: str | None,
) -> None:
    """Show what applying the files would change, but never a Secret's values.

    Exits with 0 if nothing would change, 1 if something would, and 2 on an error.
    """
    try:
        body = upload_paths(paths, parameters)
        answer = Client().command("diff", {"namespace": namespace, "stack": stack}, body)
    except click.ClickException as error:
        error.show()
        raise click.exceptions.Exit(_TROUBLE) from None
    warn(answer["warnings"])
    if output:
        print_data({"items": answer["items"]}, output)
    else:
        for line in diff_lines(answer["items"], whole=True):
            click.echo(line)
    if answer["items"]:
        raise click.exceptions.Exit(1)
