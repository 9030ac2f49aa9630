import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Body


@click.group(name="set")
def set() -> None:  # noqa: A001 - a verb's function has the verb's name
    """Change one thing in a Deployment's or a Rollout's template."""


@set.command(cls=options.Verb)
@options.resources("KIND/NAME CONTAINER=IMAGE...")
@options.namespace
@options.results
def image(words: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """Give containers new images, which starts a rollout. `*=IMAGE` is for all of them."""
    images = options.pairs([word for word in words if "=" in word], "set image")
    resources = options.named([word for word in words if "=" not in word])
    if not images:
        raise click.UsageError("Give CONTAINER=IMAGE, such as app=nginx:1.27.")
    body = Body.of({"images": images})
    command_each("set-image", resources, {"namespace": namespace}, output, body)
