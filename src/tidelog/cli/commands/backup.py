import sys

import click

from tidelog.cli import options
from tidelog.cli.hosting.backups import describe_counts, nats_url_from_env, run_against_nats
from tidelog.cli.output.files import destination
from tidelog.cli.terminal import print_data, say


@click.command(cls=options.Verb)
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@options.output("json")
def backup(path: str, output: str | None) -> None:
    """Back up Tidelog to a file.

    The backup holds the event log, metric history, Secrets' values and credentials, so only its
    owner can read it. Tidelog may be running or stopped. Use - for standard output.

    \b
    Example:
      tidelog backup tidelog.backup
    """
    from tidelog.local.backup.save_and_restore import back_up

    if path == "-" and sys.stdout.isatty():
        raise click.UsageError("a backup is not text. Name a file, or redirect it.")
    with destination(path, compress=False) as file:
        counts = run_against_nats(back_up(file, nats_url_from_env()))
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {describe_counts(counts)}. It is not encrypted, so keep it safe.")
