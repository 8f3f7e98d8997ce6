"""The command `init experiment`."""

import shlex
from pathlib import Path
from typing import Any

import click

from ...cli.model_option import model_option
from ...cli.options import FILE
from ...cli.terminal import notice, show


@click.command()
@click.argument("plan", type=FILE)
@click.option(
    "--items",
    type=FILE,
    help="A table with a row for each item: CSV, TSV, Excel, JSONL or Parquet. Default: 24 example items.",
)
@model_option
def experiment(plan: Path, items: Path | None, model: dict[str, Any]) -> None:
    """Write a commented plan for an experiment that needs no Python.

    The plan runs as it is. Edit its prompt, factors, outcomes and hypotheses to make it your own.

    \b
    Example:
      studyledger init experiment plan.toml --items items.csv
    """
    from .starting import init_experiment

    show(f"Wrote {' and '.join(map(str, init_experiment(plan, items, model)))}.")
    notice(f"Try it at no cost: studyledger run trial.jsonl --plan {shlex.quote(str(plan))} --sandbox")
