import click

from tidelog.cli import options
from tidelog.cli.compose_files import as_manifests, read_paths
from tidelog.cli.terminal import note, print_data
from tidelog.shared.dialects.reader import Manifests, read_manifests
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.scaling_warnings import find_scaling_warnings


@click.command(cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@options.namespace_unless_named
@options.output("json", "yaml")
@click.option(
    "--show-secrets",
    is_flag=True,
    help="With -o, print the values of Secrets, in base64, instead of <hidden>.",
)
def check(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    namespace: str | None,
    output: str | None,
    show_secrets: bool,
) -> None:
    """Validate manifests, templates or a Compose file, offline.

    To also check against live resources, such as whether a policy's target exists, use `apply
    --dry-run`.

    \b
    Examples:
      tidelog check -f manifests/
      tidelog check -f compose.yaml -o yaml
    """
    if show_secrets and not output:
        raise click.UsageError("--show-secrets needs -o yaml or -o json.")
    given, default = options.split_namespace(namespace)
    files, app = read_paths(paths, parameters, stack, given or default)
    if app:
        manifests = app.manifests
    else:
        manifests = read_manifests(
            files,
            namespace=given,
            default_namespace=default,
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
        _print_manifests(manifests, output, show_secrets=show_secrets)
    else:
        for document in manifests.documents:
            click.echo(f"{document.kind.lower()}/{document.name} is valid")


def _print_manifests(manifests: Manifests, output: str, *, show_secrets: bool) -> None:
    items = as_manifests(manifests, with_secrets=show_secrets)
    if not show_secrets and any(manifests.secrets.values()):
        note("The values of Secrets are hidden, so `apply` will refuse this. See --show-secrets.")
    print_data(items[0] if len(items) == 1 else {"items": items}, output)
