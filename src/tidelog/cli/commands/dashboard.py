import click

from tidelog.cli import options
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import print_data
from tidelog.local.home.access import ApiAccess, api_access


@click.command(cls=options.Verb)
@options.output("json")
def dashboard(output: str | None) -> None:
    """Print a link that opens the dashboard, signed in.

    The link does not hold the token. It works once, and the browser stays signed in for a week.
    """
    link = sign_in_link(api_access())
    if output:
        print_data(link, output)
    else:
        click.echo(invitation(link))


def sign_in_link(access: ApiAccess) -> Json:
    issued = Client(access=access).command("tickets", {})
    return {"url": f"{access.url}/sign-in#{issued['ticket']}", "seconds": issued["seconds"]}


def invitation(link: Json) -> str:
    minutes = link["seconds"] // 60
    return f"The dashboard (this link signs in once, within {minutes} minutes):\n  {link['url']}"
