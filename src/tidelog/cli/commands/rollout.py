import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Client
from tidelog.cli.subcommands.rollout_status import status
from tidelog.cli.terminal import print_data, print_rows


class _Actions(click.Group):
    command_class = options.Verb


@click.group(cls=_Actions, commands=[status])
def rollout() -> None:
    """Manage the rollout of a workload's new version.

    \b
    Examples:
      tidelog rollout status deploy/web
      tidelog rollout undo deploy/web --to-revision 2
      tidelog rollout promote rollout/shop
    """


@rollout.command()
@options.resources("KIND/NAME")
@options.namespace
@options.output("json")
def history(words: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """List a workload's revisions."""
    progress = Client().get("rollout", {"resource": arguments.one(words), "namespace": namespace})
    revisions = progress["revisions"][::-1]
    if output:
        print_data({"items": revisions}, output)
        return
    rows = (
        (str(r["revision"]), r.get("changeCause", "<none>"), r["role"], ", ".join(r["runs"]))
        for r in revisions
    )
    print_rows([("REVISION", "CHANGE-CAUSE", "ROLE", "RUNS"), *rows], gap=2)


def _action(name: str, summary: str, *extra_options: click.Option) -> None:
    @rollout.command(name, help=summary, params=list(extra_options))
    @options.resources("KIND/NAME")
    @options.namespace
    @options.results
    def act(words: tuple[str, ...], output: str | None, **given: object) -> None:
        given["toRevision"] = given.pop("to_revision", None)
        command_each("rollout", arguments.named(words), {"action": name, **given}, output)


_action("pause", "Pause a rollout. Scaling continues.")
_action("resume", "Resume a paused rollout.")
_action(
    "promote",
    "End a Rollout's pause, or skip the current canary step.",
    click.Option(["--full"], is_flag=True, help="Skip all remaining steps and analysis."),
)
_action("abort", "Abort a rollout, and return to the stable version.")
_action("retry", "Retry an aborted rollout from its first step.")
_action(
    "undo",
    "Roll back to an earlier revision.",
    click.Option(
        ["--to-revision"],
        type=click.IntRange(0, 2**31 - 1),
        metavar="N",
        help="The revision to roll back to.  [default: the last that was rolled out]",
    ),
)
_action("restart", "Replace a workload's pods, a few at a time.")
