import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes verbs, kinds and names.

    In bash or zsh, run `source <(tidelog completion bash)`, with your shell's name. In fish, run
    `tidelog completion fish | source`.
    """
    complete = get_completion_class(shell)
    assert complete
    click.echo(complete(ctx.find_root().command, {}, "tidelog", "_TIDELOG_COMPLETE").source())
