import click

from tidelog.cli import options
from tidelog.cli.api.sign_in import invitation, sign_in_link
from tidelog.cli.terminal import print_data
from tidelog.local.home.access import api_access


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
