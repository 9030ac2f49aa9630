import time

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import all_or_nothing, print_results, upload_paths
from tidelog.cli.api.field_selectors import FieldSelector, field_selector
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import note

_CLAIM_WAIT_SECONDS = 45


@click.command(cls=options.Verb)
@options.resources("[KIND NAME... | KIND/NAME...]")
@options.files(required=False)
@options.stack
@options.parameters
@options.selector
@field_selector
@click.option(
    "--all", "everything", is_flag=True, help="Delete all resources of the kind in the namespace."
)
@click.option(
    "--cascade",
    type=click.Choice(["background", "orphan"]),
    default="background",
    help="With orphan, dependents such as pods keep running.  [default: background]",
)
@click.option(
    "--force", is_flag=True, help="Delete even if in use, and don't wait for a pod to stop."
)
@click.option(
    "--grace-period",
    type=click.IntRange(-1, 2**31 - 1),
    default=-1,
    metavar="SECONDS",
    help="Time that a pod is given to stop.  [default: the pod's own setting]",
)
@click.option("--ignore-not-found", is_flag=True, help="Don't fail if a resource does not exist.")
@click.option("--now", is_flag=True, help="The same as --grace-period 1.")
@options.ignored("--wait")  # Only as --wait=false. Otherwise, see `kubectl_hints`.
@options.target
@options.namespace_unless_named
@options.results
def delete(
    *,
    words: tuple[str, ...],
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    selector: str | None,
    fields: FieldSelector,
    everything: bool,
    cascade: str,
    force: bool,
    grace_period: int,
    now: bool,
    ignore_not_found: bool,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Delete resources by name, label or manifest.

    If any of them cannot be deleted, none is. Deleting a PersistentVolumeClaim deletes its data.

    \b
    Examples:
      tidelog delete deploy web
      tidelog delete pods -l app=web
      tidelog delete -f web.yaml
    """
    terms = [] if paths and not words else arguments.terms(words)
    by_name = any("/" in term for term in terms)
    if sum(map(bool, (by_name, paths, selector or fields, everything))) != 1 or (paths and words):
        raise click.UsageError(
            "Specify what to delete with exactly one of: names, -f, -l or --all."
        )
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
        "gracePeriod": 1 if now else None if grace_period < 0 else grace_period,
        "ignoreNotFound": ignore_not_found,
    }
    if fields:
        listed = {"resource": terms, "namespace": namespace, "selector": selector}
        found = filter(fields.matches, Client().get("resources", listed)["items"])
        names = [f"{item['kind']}/{item['metadata']['name']}" for item in found]
        if not names:
            note("No resources found.")
            return
        query |= {"resource": names, "selector": None, "ignoreNotFound": True}
    body = upload_paths(paths, parameters) if paths else None
    with all_or_nothing("Nothing was deleted."):
        answer = Client().command("delete", query, body)
    print_results(answer, output)
    if not force:
        _wait_for_claims(answer["results"])
    if not answer["results"] and not ignore_not_found:
        note("No resources found.")


def _wait_for_claims(results: list[Json]) -> None:
    """Until a claim is gone, an apply of the same file would be refused."""
    client, deadline = Client(), time.monotonic() + _CLAIM_WAIT_SECONDS
    for claim in (each for each in results if each["kind"] == "PersistentVolumeClaim"):
        name = f"persistentvolumeclaim/{claim['name']}"
        query = {"resource": name, "namespace": claim["namespace"], "ignoreNotFound": True}
        while found := client.get("resources", query)["items"]:
            status = found[0]["status"]
            if not status.get("terminating"):  # Its StatefulSet has made a new one.
                break
            if time.monotonic() > deadline:
                note(f"{name} is still Terminating: {status['message']}.")
                break
            time.sleep(0.1)
