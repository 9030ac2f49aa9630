import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Client
from tidelog.cli.subcommands.rollout_status import status
from tidelog.cli.terminal import print_data, print_rows


class _Actions(click.Group):
    command_class = options.Verb


@click.group(cls=_Actions, commands=[status])
def rollout() -> None:
    """Follow and steer a Deployment's or a Rollout's move to a new version."""


@rollout.command()
@options.resources("KIND/NAME")
@options.namespace
@options.output("json")
def history(words: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """List its revisions."""
    progress = Client().get("rollout", {"resource": options.one(words), "namespace": namespace})
    revisions = progress["revisions"][::-1]
    if output:
        print_data({"items": revisions}, output)
        return
    rows = (
        (str(r["revision"]), r.get("changeCause", "<none>"), r["role"], ", ".join(r["runs"]))
        for r in revisions
    )
    print_rows([("REVISION", "CHANGE-CAUSE", "ROLE", "RUNS"), *rows], gap=2)


def _action(name: str, summary: str, *own: click.Option) -> None:
    @rollout.command(name, help=summary, params=list(own))
    @options.resources("KIND/NAME")
    @options.namespace
    @options.results
    def act(words: tuple[str, ...], output: str | None, **given: object) -> None:
        given["toRevision"] = given.pop("to_revision", None)
        command_each("rollout", options.named(words), {"action": name, **given}, output)


_action("pause", "Halt it where it is. Scaling goes on.")
_action("resume", "Let a paused one go on.")
_action(
    "promote",
    "End a Rollout's pause, or skip a canary's step.",
    click.Option(["--full"], is_flag=True, help="Skip all remaining steps and analysis."),
)
_action("abort", "Send traffic and pods back to the stable version.")
_action("retry", "Start an aborted version again, from its first step.")
_action(
    "undo",
    "Go back to an earlier revision's template.",
    click.Option(
        ["--to-revision"],
        type=click.IntRange(0, 2**31 - 1),
        metavar="N",
        help="Which.  [default: the one before]",
    ),
)
_action("restart", "Replace its pods, a few at a time.")
