import click

from tidelog.cli import options
from tidelog.cli.api.changes import print_results
from tidelog.cli.client import Client
from tidelog.cli.output.tables import Listing
from tidelog.cli.terminal import note, print_data, say


@click.group()
def token() -> None:
    """Create, list and revoke API tokens."""


@token.command(cls=options.Verb)
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["read", "metrics", "deploy", "admin"]),
    required=True,
    help="What the token may do.",
)
@click.option("-n", "--namespace", help="Confine a read or deploy token to this namespace.")
@click.option("--expires", metavar="DURATION", help="How long it lasts, such as 90d or 12h.")
@options.output("json")
def create(
    name: str, role: str, namespace: str | None, expires: str | None, output: str | None
) -> None:
    """Create a token, and print it. It is shown only once, and goes in TIDELOG_TOKEN.

    \b
    Roles:
      read     Sees everything but Secrets' values and signal URLs, and changes nothing.
      metrics  Only publishes metrics.
      deploy   Deploys containers in one namespace, with no access to the host.
      admin    Everything, which includes running code on every host.

    \b
    Examples:
      tidelog token create ci --role deploy -n shop --expires 90d
      tidelog token create grafana --role read
    """
    query = {"name": name, "role": role, "namespace": namespace, "expires": expires}
    made = Client().command("tokens", query)
    if output:
        print_data(made, output)
        return
    where = f" in the namespace {made['namespace']}" if made["namespace"] else ""
    until = f", until {made['expires']}" if made["expires"] else ""
    note(f"token/{name} created: {role}{where}{until}. Copy it now, as it is not stored.")
    say(made["token"])


@token.command(name="list", cls=options.Verb)
@options.output("json")
def list_tokens(output: str | None) -> None:
    """List the tokens, with their roles and when they expire."""
    query = {"resource": "tokens", "view": "object" if output else "row"}
    items = Client().get("resources", query)["items"]
    if output:
        print_data({"apiVersion": "v1", "kind": "List", "items": items}, output)
    elif items:
        Listing(None, namespaces=False, labels=False, headers=True).add(items)
    else:
        note("No tokens found. `tidelog token create` makes one.")


@token.command(cls=options.Verb)
@click.argument("name")
@options.results
def revoke(name: str, output: str | None) -> None:
    """Revoke a token. Its open streams and its dashboard sign-ins end at once."""
    answer = Client().command("delete", {"resource": f"token/{name}"})
    results = [result | {"result": "revoked"} for result in answer["results"]]
    print_results(answer | {"results": results}, output)
