import click

from tidelog.cli import options
from tidelog.cli.client import Client
from tidelog.cli.results import print_results, upload_paths, whole_or_nothing


@click.command(cls=options.Verb)
@options.files(required=True)
@options.dry_run
@options.namespace
@options.results
def apply(paths: tuple[str, ...], dry_run: bool, namespace: str | None, output: str | None) -> None:
    """Create or update resources from manifests.

    Everything is applied together. If anything is wrong, nothing is.
    """
    body, query = upload_paths(paths), {"namespace": namespace, "dryRun": dry_run}
    with whole_or_nothing("Nothing was applied."):
        answer = Client().command("apply", query, body)
    print_results(answer, output, " (dry run)" if dry_run else "")
