import sys

import click

from tidelog.cli import options
from tidelog.cli.hosting.backups import in_words, named_nats, on_nats
from tidelog.cli.output.files import destination
from tidelog.cli.terminal import print_data, say


@click.command(cls=options.Verb)
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@options.output("json")
def backup(path: str, output: str | None) -> None:
    """Write all that a restore needs to a file.

    That is the log, the metric history, Secrets' values and the credentials, so only its owner can
    read the file. Tidelog may be running or stopped. - is standard output.
    """
    from tidelog.local.backup.save_and_restore import back_up

    if path == "-" and sys.stdout.isatty():
        raise click.UsageError("a backup is not text. Name a file, or redirect it.")
    with destination(path, packs=False) as file:
        counts = on_nats(back_up(file, named_nats()))
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {in_words(counts)}. It is not encrypted, so keep it safe.")
