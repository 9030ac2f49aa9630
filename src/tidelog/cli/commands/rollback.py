from contextlib import suppress

import click

from tidelog.cli import options
from tidelog.cli.client import Client, Refusal
from tidelog.cli.deploying import options as release_options
from tidelog.cli.deploying.progress import follow


@click.command(cls=options.Verb)
@click.argument("stack", required=False)
@click.option("--to", type=click.IntRange(min=1), metavar="N", help="The release to go back to.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@release_options.timeout
@release_options.namespace
@options.output("json")
def rollback(
    *,
    stack: str | None,
    to: int | None,
    dry_run: bool,
    timeout: float | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Go back to the last good release before this one.

    Restores every workload with its images and configuration, and waits. It runs no hook, and
    touches no data. STACK is by default this folder's Compose project, or else the only app that
    has been deployed.

    \b
    Examples:
      tidelog rollback
      tidelog rollback shop --to 3
    """
    client = Client()
    stack = stack or _project_here() or _only_stack(client, namespace)
    namespace = namespace or _namespace_of(client, stack)
    query = {"stack": stack, "namespace": namespace, "dryRun": dry_run, "timeout": timeout}
    follow(client, stack, client.command("rollback", query | {"to": to}), output, dry_run=dry_run)


def _project_here() -> str | None:
    from tidelog.cli.compose_files import read_project, with_compose_files
    from tidelog.cli.input_files import read_files

    if (paths := with_compose_files(["."])) == ["."]:
        return None
    if not (name := read_project(read_files(paths), name=None, namespace=None).name):
        raise click.UsageError("This folder's Compose file has errors, so name the stack.")
    return name


def _only_stack(client: Client, namespace: str | None) -> str:
    query = {"namespace": namespace, "allNamespaces": not namespace}
    names: list[str] = sorted({each["stack"] for each in client.get("releases", query)["items"]})
    if len(names) != 1:
        known = f"These have releases: {', '.join(names)}" if names else "None has a release"
        raise click.UsageError(f"Name the stack. {known}.")
    return names[0]


def _namespace_of(client: Client, stack: str) -> str:
    """Try the likely ones first, since a token may not be allowed to list all namespaces."""
    for query in ({"namespace": stack}, {"namespace": "default"}, {"allNamespaces": True}):
        with suppress(Refusal):
            releases = client.get("releases", {**query, "stack": stack})["items"]
            first, *others = sorted({str(each["namespace"]) for each in releases})
            if others:
                raise click.UsageError(f"{stack} is in {first} and {others[0]}. Choose with -n.")
            return first
    return stack
