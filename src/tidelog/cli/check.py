import json

import click

from tidelog.cli.files import read_files
from tidelog.shared.manifests import read_manifests, to_manifest
from tidelog.shared.model.configuration import SettingsSpec
from tidelog.shared.model.text import count


@click.command()
@click.option(
    "-f",
    "--filename",
    "paths",
    multiple=True,
    required=True,
    metavar="FILE|DIR|-",
    help="A file, a folder of them, or - for standard input. May be repeated.",
)
@click.option("-n", "--namespace", help="The namespace of resources that name none.")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print the translated resources.")
def check(paths: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """Check manifests, with no running Tidelog.

    What depends on a live system, such as whether a policy's target exists, is left to
    `apply --dry-run`.
    """
    manifests = read_manifests(read_files(paths), namespace=namespace, settings=SettingsSpec())
    for warning in manifests.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if manifests.errors:
        for error in manifests.errors:
            click.echo(error, err=True)
        raise click.ClickException(f"found {count(len(manifests.errors), 'error')}.")
    if output:
        items = [to_manifest(document) for document in manifests.documents]
        click.echo(json.dumps(items[0] if len(items) == 1 else {"items": items}, indent=2))
    else:
        for document in manifests.documents:
            click.echo(f"{document.kind.lower()}/{document.name} is valid")
