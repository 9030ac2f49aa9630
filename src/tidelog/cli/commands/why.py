import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.client import Json
from tidelog.cli.subcommands.problem_list import problem_lines, read_problems
from tidelog.cli.terminal import print_data, safe, wrapped


@click.command(cls=options.Verb)
@options.resources("[NAME | KIND/NAME]")
@options.at
@options.export
@options.target
@options.namespace_unless_named
@options.output("json")
def why(
    *,
    words: tuple[str, ...],
    at: str | None,
    export: Path | None,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """List what is wrong, or trace a resource's latest change to its cause.

    With no argument, it lists the problems in every namespace, worst first, and exits with 1 if
    there are any. For a resource, it also explains why that was deleted, and what blocks a workload
    from scaling or rolling out.

    \b
    Examples:
      tidelog why
      tidelog why web
      tidelog why asg/workers --at 10m
    """
    if words:
        resource = words[0] if len(words) == 1 and "/" not in words[0] else arguments.one(words)
        query = {"resource": resource, "namespace": namespace, "target": target, "at": at}
        answer = history_client(export).get("why", query)
    else:
        # Only -n narrows the list, so that TIDELOG_NAMESPACE hides no problem.
        answer = read_problems(at, export, options.split_namespace(namespace)[0])
    if output:
        print_data(answer, output)
    else:
        # In a pipe, a sentence stays on one line for grep.
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
        click.echo("\n".join((_lines if words else problem_lines)(answer, width)))
    if answer.get("problems"):
        sys.exit(1)


def _lines(answer: Json, width: int) -> Iterator[str]:
    if answer["gone"]:
        yield safe(f"{answer['resource']} is gone.")
        yield ""
    indent = " " * len("because ")
    for number, event in enumerate(answer["chain"]):
        when = click.style(f"{event['time'][:19]}Z  #{event['position']}", dim=True)
        resource = click.style(safe(event["resource"]), bold=True)
        yield f"{'because ' if number else indent}{resource}  {when}"
        yield from wrapped(event["message"], width, f"{indent}  ", f"{indent}  ")
    cause = answer["chain"][-1]["cause"]
    if isinstance(cause, str):
        token = "the home's token, claiming to be " if answer["chain"][-1].get("claimed") else ""
        yield f"{'by':>7} {token}{click.style(safe(cause), bold=True)}"
    else:
        yield f"because of earlier events, from #{cause['position']} back."
    if answer["standing"]:
        yield from ("", f"As things stand at {answer['time']} (#{answer['position']}):")
    for finding in answer["standing"]:
        about = "" if finding["resource"] == answer["resource"] else f"{finding['resource']}: "
        obstacle = finding["obstacle"]
        for line in wrapped(about + finding["message"], width, "! " if obstacle else "- ", "  "):
            yield click.style(line, fg="yellow") if obstacle else line
