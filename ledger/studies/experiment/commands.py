"""The command `init experiment`."""

import shlex
from pathlib import Path

import click

from ...cli.options import FILE
from ...cli.terminal import notice, show


@click.command()
@click.argument("plan", type=FILE)
@click.option(
    "--items",
    type=FILE,
    help="A table with a row for each item: CSV, TSV, Excel, JSONL or Parquet. Default: 24 example items.",
)
def experiment(plan: Path, items: Path | None) -> None:
    """Write a commented plan for an experiment that needs no Python.

    The plan runs as it is. Edit its prompt, factors, outcomes and hypotheses to make it your own.

    \b
    Example:
      studyledger init experiment plan.toml --items items.csv
    """
    from .starting import init_experiment

    show(f"Wrote {' and '.join(map(str, init_experiment(plan, items)))}.")
    notice(f"Try it at no cost: studyledger run trial.jsonl --plan {shlex.quote(str(plan))} --sandbox")
