import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each


@click.command(cls=options.Verb)
@options.resources("POD...", "pod")
@click.option("--off", is_flag=True, help="Remove the protection.")
@options.namespace
@options.results
def protect(words: tuple[str, ...], off: bool, namespace: str | None, output: str | None) -> None:
    """Protect an AutoScalingGroup's pod from scale-in."""
    query = {"protected": not off, "namespace": namespace}
    command_each("protect", arguments.named(words, "pod"), query, output)
