import click

from tidelog.cli import options
from tidelog.cli.api.changes import print_results, upload_paths, whole_or_nothing
from tidelog.cli.client import Client


@click.command(cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@options.dry_run
@options.namespace
@options.results
def apply(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    dry_run: bool,
    namespace: str | None,
    output: str | None,
) -> None:
    """Create or update resources from manifests, or from CloudFormation or Heat templates.

    Everything is applied together. If anything is wrong, nothing is. A template becomes a
    stack, as manifests do with --stack: what is no longer in it is then deleted.
    """
    body = upload_paths(paths, parameters)
    query = {"namespace": namespace, "dryRun": dry_run, "stack": stack}
    with whole_or_nothing("Nothing was applied."):
        answer = Client().command("apply", query, body)
    print_results(answer, output, " (dry run)" if dry_run else "")
