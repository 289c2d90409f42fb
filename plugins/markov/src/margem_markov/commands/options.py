"""The options that several of the commands share."""

import click

directed = click.option("--directed", is_flag=True, help="Edges have a direction.")
self_loops = click.option(
    "--self-loops", is_flag=True, default=None, help="Allow self-loops. [default: if any is seen]"
)
freeze = click.option("--freeze", multiple=True, metavar="NODE", help="Keep this node's edges.")
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
