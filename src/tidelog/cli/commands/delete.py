import click

from tidelog.cli import options
from tidelog.cli.api.changes import print_results, upload_paths, whole_or_nothing
from tidelog.cli.client import Client
from tidelog.cli.terminal import note


@click.command(cls=options.Verb)
@options.resources("[KIND NAME... | KIND/NAME...]")
@options.files(required=False)
@options.stack
@options.parameters
@options.selector
@click.option("--all", "everything", is_flag=True, help="Every one of the kind in the namespace.")
@click.option(
    "--cascade",
    type=click.Choice(["background", "orphan"]),
    default="background",
    help="With orphan, what it owns keeps running.",
)
@click.option("--force", is_flag=True, help="Even if it is in use, and without waiting for a pod.")
@click.option(
    "--grace-period",
    type=click.IntRange(-1, 2**31 - 1),
    default=-1,
    metavar="SECONDS",
    help="How long a pod has to stop.  [default: its own]",
)
@click.option("--ignore-not-found", is_flag=True, help="Pass over what does not exist.")
@options.target
@options.namespace
@options.results
def delete(
    *,
    words: tuple[str, ...],
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    selector: str | None,
    everything: bool,
    cascade: str,
    force: bool,
    grace_period: int,
    ignore_not_found: bool,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Delete resources, by name, by label or by manifest.

    They are deleted together. If one cannot be, none is.
    """
    terms = [] if paths and not words else options.terms(words)
    by_name = any("/" in term for term in terms)
    if sum(map(bool, (by_name, paths, selector, everything))) != 1 or (paths and words):
        raise click.UsageError("Say which to delete in one way: by names, -f, -l or --all.")
    if (stack or parameters) and not paths:
        raise click.UsageError("--stack and -p go with -f. Or write `tidelog delete stack NAME`.")
    query = {
        "resource": terms,
        "namespace": namespace,
        "selector": selector,
        "target": target,
        "stack": stack,
        "all": everything,
        "orphan": cascade == "orphan",
        "force": force,
        "gracePeriod": None if grace_period < 0 else grace_period,
        "ignoreNotFound": ignore_not_found,
    }
    body = upload_paths(paths, parameters) if paths else None
    with whole_or_nothing("Nothing was deleted."):
        answer = Client().command("delete", query, body)
    print_results(answer, output)
    if not answer["results"] and not ignore_not_found:
        note("No resources found.")
