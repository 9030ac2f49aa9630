import click

from tidelog.cli import options
from tidelog.cli.api.sign_in import sign_in_link, sign_in_message
from tidelog.cli.terminal import print_data
from tidelog.local.home.access import api_access


@click.command(cls=options.Verb)
@options.output("json")
def dashboard(output: str | None) -> None:
    """Print a sign-in link for the web dashboard.

    The link works once, and does not contain the API token. The browser stays signed in for a week.
    """
    link = sign_in_link(api_access())
    if output:
        print_data(link, output)
    else:
        click.echo(sign_in_message(link))
