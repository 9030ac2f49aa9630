import click

from tidelog.cli import options
from tidelog.cli.api.changes import all_or_nothing, print_results, upload_paths
from tidelog.cli.client import Client


@click.command(cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@options.dry_run
@options.ignored("--record", "--validate", "--server-side", "--force-conflicts")
@options.namespace_unless_named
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
    """Create or update resources from manifests or templates.

    Takes Kubernetes-style manifests, and CloudFormation or Heat templates. If anything is invalid,
    nothing is applied.

    A template becomes a stack, and so do manifests applied with --stack. Applying a stack again
    deletes the resources that were removed from it.

    \b
    Examples:
      tidelog apply -f web.yaml
      tidelog apply -f manifests/ --stack shop
      tidelog apply -f template.json -p MaxSize=5
    """
    body = upload_paths(paths, parameters)
    query = {"namespace": namespace, "dryRun": dry_run, "stack": stack}
    with all_or_nothing("Nothing was applied."):
        answer = Client().command("apply", query, body)
    print_results(answer, output, " (dry run)" if dry_run else "")
