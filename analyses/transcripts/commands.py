"""The command `show`."""

from pathlib import Path

import click

from ...ledger.cli import terminal
from ...ledger.cli.options import ledger_argument


@click.command()
@ledger_argument
@click.argument("unit")
def show(ledger: Path, unit: str) -> None:
    """Print the transcript of one unit: its prompts, each attempt, and what was read from the replies.

    In a ledger that `record` wrote, UNIT is the key of a call.

    \b
    Example:
      studyledger show demo/contagion.jsonl demo-02
    """
    from .index import read_index
    from .reading import read_transcript
    from .text import as_text

    index = read_index(ledger)
    terminal.show(as_text(read_transcript(index, index.unit(unit)), simulated=index.simulated))
