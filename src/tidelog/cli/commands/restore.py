from typing import IO

import click

from tidelog.cli import options
from tidelog.cli.hosting.backups import describe_counts, nats_url_from_env, run_against_nats
from tidelog.cli.hosting.host_options import PORT
from tidelog.cli.terminal import Failure, print_data, say


@click.command(cls=options.Verb)
@click.argument("file", type=click.File("rb"))
@click.option(
    "--nats-port", type=PORT, envvar="TIDELOG_NATS_PORT", help="Port for NATS to listen on."
)
@click.option(
    "--api-port", type=PORT, envvar="TIDELOG_API_PORT", help="Port for the API to listen on."
)
@options.output("json")
def restore(
    file: IO[bytes], nats_port: int | None, api_port: int | None, output: str | None
) -> None:
    """Restore a backup into an empty home.

    The home directory (TIDELOG_HOME) must not have an event log yet. The whole file is verified
    first. Use - for standard input. Afterwards, `tidelog up` starts the pods.

    \b
    Example:
      tidelog restore tidelog.backup
    """
    from tidelog.local.backup import save_and_restore
    from tidelog.local.backup.file_format import BadBackup

    try:
        counts, adopted = run_against_nats(
            save_and_restore.restore(file, nats_url_from_env(), nats_port, api_port)
        )
    except BadBackup as error:
        raise Failure(f"{file.name} cannot be restored: {error}. Nothing was changed.") from None
    except OSError as error:
        raise Failure(f"the restore failed: {error}. Fix that, and try again.") from None
    if output:
        print_data({**counts, "credentials": adopted}, output)
    else:
        say(f"Restored {describe_counts(counts)}.")
        whose = "The credentials are the backup's" if adopted else "This home keeps its credentials"
        say(f"{whose}. Run `tidelog up` to start the pods.")
