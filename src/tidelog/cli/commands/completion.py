import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a completion script for bash, zsh or fish.

    It completes commands, kinds and resource names.

    \b
    Examples:
      source <(tidelog completion bash)
      source <(tidelog completion zsh)
      tidelog completion fish | source
    """
    complete = get_completion_class(shell)
    assert complete
    click.echo(complete(ctx.find_root().command, {}, "tidelog", "_TIDELOG_COMPLETE").source())
