import click

from tidelog.local.home.folder import Home, NoHome


@click.command()
@click.option(
    "--keep-pods",
    is_flag=True,
    help="Leave the pods and HAProxy running. The next `up` adopts them.",
)
def down(keep_pods: bool) -> None:
    """Stop Tidelog and its pods.

    Resources and the event log are kept, and the next `tidelog up` starts the pods again.
    """
    from tidelog.local.supervision.control import stop

    try:
        home = Home.open_to_stop()
    except NoHome:
        click.echo("Tidelog is not up.")
        return
    state = "is down" if stop(home, keep_pods=keep_pods) else "was not up"
    pods = "Its pods were left as they are" if keep_pods else "Its pods are stopped"
    if home.profile.first_host:
        click.echo(f"This host's agent {state}. {pods}.")
    else:
        click.echo(f"Tidelog {state}. {pods}, and the log stays in {home.path}.")
