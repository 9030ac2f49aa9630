from typing import IO

import click

from tidelog.cli import options
from tidelog.cli.hosting.backups import in_words, named_nats, on_nats
from tidelog.cli.hosting.host_options import PORT
from tidelog.cli.terminal import Failure, print_data, say


@click.command(cls=options.Verb)
@click.argument("file", type=click.File("rb"))
@click.option("--nats-port", type=PORT, envvar="TIDELOG_NATS_PORT", help="Move NATS to this port.")
@click.option("--api-port", type=PORT, envvar="TIDELOG_API_PORT", help="Move the API to this port.")
@options.output("json")
def restore(
    file: IO[bytes], nats_port: int | None, api_port: int | None, output: str | None
) -> None:
    """Make a home that has no log into the one that was backed up.

    The whole file is checked first. - is standard input. The next `up` starts the pods.
    """
    from tidelog.local.backup import save_and_restore
    from tidelog.local.backup.file_format import BadBackup

    try:
        counts, adopted = on_nats(save_and_restore.restore(file, named_nats(), nats_port, api_port))
    except BadBackup as error:
        raise Failure(f"{file.name} cannot be restored: {error}. Nothing was changed.") from None
    except OSError as error:
        raise Failure(f"the restore failed: {error}. Put that right, and run it again.") from None
    if output:
        print_data({**counts, "credentials": adopted}, output)
    else:
        say(f"Restored {in_words(counts)}.")
        whose = "The credentials are the backup's" if adopted else "This home keeps its credentials"
        say(f"{whose}. Start Tidelog, and it starts the pods.")
