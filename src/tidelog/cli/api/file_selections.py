"""`get -f` and `describe -f`: the resources that files name."""

from collections.abc import Sequence
from itertools import groupby

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import Failure


def selections(
    client: Client, words: Sequence[str], paths: Sequence[str], query: Json
) -> list[Json]:
    """The queries for what the words or the files name. Files may span namespaces."""
    if not paths:
        return [query | {"resource": arguments.terms(words)}]
    if words or query["selector"] or query["allNamespaces"]:
        raise click.UsageError("-f names the resources, so it goes with no kind, -l or -A.")
    from tidelog.cli.compose_files import read_paths
    from tidelog.shared.dialects.reader import read_manifests
    from tidelog.shared.model.config.resources import SettingsSpec

    given, default = options.split_namespace(query["namespace"])
    files, app = read_paths(paths, {}, None, given or default)
    default = given or default or client.own_namespace()
    manifests = (
        app.manifests
        if app
        else read_manifests(
            files, namespace=given, default_namespace=default, settings=SettingsSpec()
        )
    )
    if manifests.errors:
        raise Failure(*manifests.errors)
    runs = groupby(manifests.documents, key=lambda each: (each.namespace, each.spec.name_scope))
    return [
        query
        | {"namespace": namespace, "target": str(target or "")}
        | {"resource": [f"{each.kind}/{each.name}" for each in run]}
        for (namespace, target), run in runs
    ]
