import click

from tidelog.cli import options
from tidelog.cli.results import command_each


@click.command(cls=options.Verb)
@options.resources("POLICY", "policy")
@click.option("--honor-cooldown", is_flag=True, help="Refuse while its target is cooling down.")
@options.target
@options.namespace
@options.results
def execute(
    words: tuple[str, ...],
    honor_cooldown: bool,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Run a scaling policy now."""
    query = {"honorCooldown": honor_cooldown, "target": target, "namespace": namespace}
    command_each("execute", [options.one(words, "policy")], query, output)
