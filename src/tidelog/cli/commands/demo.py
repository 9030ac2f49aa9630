import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave it running afterwards, to explore.")
def demo(keep: bool) -> None:
    """Watch Tidelog scale, heal, roll out and recover.

    Runs real processes under a separate Tidelog in a temporary directory, and cleans up afterwards.
    """
    from tidelog.demo.runner import start_demo
    from tidelog.demo.steps import run_steps

    with start_demo(keep=keep) as runner:
        run_steps(runner)
