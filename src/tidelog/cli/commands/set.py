import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each
from tidelog.cli.client import Body


@click.group(name="set")
def set() -> None:  # noqa: A001 - the function is looked up by the verb's name
    """Update the container images of a workload."""


@set.command(cls=options.Verb)
@options.resources("KIND/NAME CONTAINER=IMAGE...")
@options.namespace
@options.results
def image(words: tuple[str, ...], namespace: str | None, output: str | None) -> None:
    """Update container images, which starts a rollout.

    \b
    Examples:
      tidelog set image deploy/web app=nginx:1.27
      tidelog set image deploy/web '*=nginx:1.27'    # all containers
    """
    images = options.pairs([word for word in words if "=" in word], "set image")
    resources = options.named([word for word in words if "=" not in word])
    if not images:
        raise click.UsageError("Give CONTAINER=IMAGE, such as app=nginx:1.27.")
    body = Body.of({"images": images})
    command_each("set-image", resources, {"namespace": namespace}, output, body)
