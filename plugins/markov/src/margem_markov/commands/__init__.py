"""`margem markov`: fit a contact log, match a target, and simulate. Importing it loads no NumPy."""

import click

from margem_markov.commands.fit import fit
from margem_markov.commands.match import match
from margem_markov.commands.simulate import simulate


@click.group(commands=[fit, match, simulate])
def markov() -> None:
    """Simulate evolving networks, and fit their dynamics."""
