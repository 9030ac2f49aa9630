import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave it running afterwards, to explore.")
def demo(keep: bool) -> None:
    """Watch Tidelog scale, heal, roll out and recover.

    It runs real processes under a Tidelog of its own, in a temporary home, and then cleans up.
    """
    from tidelog.demo.stage import set_stage
    from tidelog.demo.story import tell

    with set_stage(keep=keep) as stage:
        tell(stage)
