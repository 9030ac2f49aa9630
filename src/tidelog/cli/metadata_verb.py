"""Builds `label` and `annotate`, which differ only in the field that they edit."""

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Body, Client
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
        names, changes = arguments.names_and_changes(words)
        if not changes:
            raise click.UsageError("Give KEY=VALUE to set one, or KEY- to remove one.")
        query = {"namespace": namespace, "target": target}
        if selector or everything:
            picked = query | {
                "resource": arguments.terms(names),
                "selector": selector,
                "view": "row",
            }
            rows = Client().get("resources", picked)["items"]
            resources = [f"{row['kind']}/{row['name']}" for row in rows]
        else:
            resources = arguments.named(names)
        if not resources:
            note("No resources found.")
        body = Body.of({field: changes})
        command_each("label", resources, query | {"overwrite": overwrite}, output, body)

    return edit
