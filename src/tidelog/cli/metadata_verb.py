"""Builds `label` and `annotate`, which differ only in the field that they edit."""

from collections.abc import Sequence

import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Body, Client, Json
from tidelog.cli.terminal import note


def metadata_verb(verb: str, field: str, summary: str) -> click.Command:
    @click.command(
        verb,
        cls=options.Verb,
        help=f"{summary}\n\nKEY=VALUE sets one, and KEY- removes it.\n\n\b\nExamples:\n"
        f"  tidelog {verb} deploy web team=shop\n  tidelog {verb} deploy web team-",
    )
    @options.resources("KIND NAME KEY=VALUE|KEY-...")
    @options.selector
    @click.option("--all", "everything", is_flag=True, help="Select all resources of the kind.")
    @click.option("--overwrite", is_flag=True, help="Allow replacing an existing value.")
    @options.target
    @options.namespace
    @options.results
    def edit(
        *,
        words: tuple[str, ...],
        selector: str | None,
        everything: bool,
        overwrite: bool,
        target: str | None,
        namespace: str | None,
        output: str | None,
    ) -> None:
        names, changes = _split(words)
        query = {"namespace": namespace, "target": target}
        if selector or everything:
            picked = query | {"resource": options.terms(names), "selector": selector, "view": "row"}
            rows = Client().get("resources", picked)["items"]
            resources = [f"{row['kind']}/{row['name']}" for row in rows]
        else:
            resources = options.named(names)
        if not resources:
            note("No resources found.")
        body = Body.of({field: changes})
        command_each("label", resources, query | {"overwrite": overwrite}, output, body)

    return edit


def _split(words: Sequence[str]) -> tuple[list[str], Json]:
    """Separate resource names from changes. A name never contains `=` or ends in `-`."""
    names = [word for word in words if "=" not in word and not word.endswith("-")]
    changes = options.pairs([word for word in words if "=" in word], "The command")
    for key in (word[:-1] for word in words if "=" not in word and word.endswith("-")):
        if changes.setdefault(key, None) is not None:
            raise click.UsageError(f"{key!r} cannot be both set and removed.")
    if not changes:
        raise click.UsageError("Give KEY=VALUE to set one, or KEY- to remove one.")
    return names, changes
