"""The command `init contagion`."""

import shlex
from pathlib import Path

import click

from ...cli.options import FILE
from ...cli.terminal import notice, show


@click.command()
@click.argument("plan", type=FILE)
@click.option(
    "--questions",
    type=FILE,
    required=True,
    help="TriviaQA as official JSON, parquet or JSONL, or a CSV with the columns question and answer.",
)
@click.option("--n", default=60, show_default=True, help="How many questions to freeze.")
@click.option(
    "--exclude", type=FILE, multiple=True, help="An earlier run's per-item CSV or ledger. Repeatable."
)
def contagion(plan: Path, questions: Path, n: int, exclude: tuple[Path, ...]) -> None:
    """Freeze a battery and write the contagion study's plan.

    The battery is the first N questions, in the file's order, that no --exclude file has. It is written
    beside the plan, which pins its fingerprint.

    \b
    Example:
      studyledger init contagion plan.toml --questions validation.parquet --exclude pilot.jsonl
    """
    from .freeze import init_contagion

    frozen = init_contagion(plan, questions, n, exclude)
    selection = frozen.selection
    show(f"Wrote {plan} and {frozen.battery}.")
    show(f"Questions: {n} frozen, {selection.excluded} excluded, {selection.repeated} repeated.")
    show(f"Fingerprint: {frozen.sha256}")
    for warning in selection.warnings:
        notice(f"Warning: {warning}")
    notice(f"Try it at no cost: studyledger run trial.jsonl --plan {shlex.quote(str(plan))} --sandbox")
