"""The command `export`."""

from pathlib import Path

import click

from ...ledger.cli.options import FILE, ledger_argument
from ...ledger.cli.terminal import show


@click.command()
@ledger_argument
@click.argument("file", type=FILE)
def export(ledger: Path, file: Path) -> None:
    """Write a peer-review ledger's submitted reviews as an observation file.

    FILE ends in .jsonl, or in .csv for the flat layout. Its JSON Schema is written beside it. No file is
    overwritten.

    \b
    Example:
      studyledger export peer-review.jsonl observations.jsonl
    """
    from .exporting import export_observations

    exported = export_observations(ledger, file)
    kind = "Simulated reviews" if exported.simulated else "Reviews"
    show(f"{kind}: {exported.reviews:,} written to {file}. The schema is in {exported.schema}.")
