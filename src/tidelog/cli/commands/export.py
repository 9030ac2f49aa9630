import json
from collections import Counter

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.output.files import destination
from tidelog.cli.terminal import Failure, print_data, say


@click.command(cls=options.Verb)
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--no-metrics", is_flag=True, help="Leave out the metric history.")
@options.output("json")
def export(path: str, *, no_metrics: bool, output: str | None) -> None:
    """Export the event log and metric history to a file.

    The format is JSON Lines, gzipped if the name ends in .gz. Use - for standard output. Secrets'
    values are not included. Other commands read the file with --from.

    \b
    Examples:
      tidelog export incident.jsonl.gz
      tidelog why deploy/web --from incident.jsonl.gz
    """
    from tidelog.services.replay.exports import is_trailer

    last = b""
    with destination(path, compress=path.endswith(".gz")) as file:
        for last in history_client(None).lines("export", {"metrics": not no_metrics}):
            file.write(last + b"\n")
        if not is_trailer(last):
            raise Failure("the export from the gateway was cut short. Try again.")
    lines = Counter(json.loads(last)["lines"])
    counts = {f"{kind}s": lines[kind] for kind in ("commit", "sample", "rollup")}
    if path == "-":
        return
    if output:
        print_data({"file": path, **counts}, output)
    else:
        say(f"Wrote {path}: {', '.join(f'{what} {number:,}' for what, number in counts.items())}.")
