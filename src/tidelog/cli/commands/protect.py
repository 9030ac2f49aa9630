import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each


@click.command(cls=options.Verb)
@options.resources("POD...", "pod")
@click.option("--off", is_flag=True, help="Take the protection away.")
@options.namespace
@options.results
def protect(words: tuple[str, ...], off: bool, namespace: str | None, output: str | None) -> None:
    """Keep an AutoScalingGroup's pod when the group scales in."""
    query = {"protected": not off, "namespace": namespace}
    command_each("protect", options.named(words, "pod"), query, output)
