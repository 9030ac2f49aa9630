import click

from tidelog.cli import options
from tidelog.cli.input_files import read_files
from tidelog.cli.terminal import print_data
from tidelog.shared.dialects.reader import read_manifests
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.scaling_warnings import find_scaling_warnings


@click.command(cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@options.namespace
@options.output("json", "yaml")
def check(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    namespace: str | None,
    output: str | None,
) -> None:
    """Validate manifests or templates, without a running Tidelog.

    To also check against live resources, such as whether a policy's target exists, use `apply
    --dry-run`.

    \b
    Example:
      tidelog check -f manifests/
    """
    manifests = read_manifests(
        read_files(paths),
        namespace=namespace,
        settings=SettingsSpec(),
        stack=stack,
        parameters=parameters,
    )
    advice = () if manifests.errors else find_scaling_warnings(manifests.documents, World())
    for warning in (*manifests.warnings, *map(manifests.locate, advice)):
        click.echo(f"Warning: {warning}", err=True)
    if manifests.errors:
        for error in manifests.errors:
            click.echo(error, err=True)
        raise click.ClickException(f"found {count(len(manifests.errors), 'error')}.")
    if output:
        items = [to_manifest(document) for document in manifests.documents]
        print_data(items[0] if len(items) == 1 else {"items": items}, output)
    else:
        for document in manifests.documents:
            click.echo(f"{document.kind.lower()}/{document.name} is valid")
