"""The command `init contagion`."""

import shlex
from pathlib import Path
from typing import Any, Literal

import click

from ...cli.model_option import model_option
from ...cli.options import FILE
from ...cli.terminal import notice, show


@click.command()
@click.argument("plan", type=FILE)
@click.option(
    "--questions",
    type=FILE,
    required=True,
    help="TriviaQA's files, or any table of questions and answers: CSV, TSV, Excel, JSON, JSONL or Parquet.",
)
@click.option("--n", default=60, show_default=True, help="How many questions to freeze.")
@click.option(
    "--exclude", type=FILE, multiple=True, help="An earlier run's per-item CSV or ledger. Repeatable."
)
@click.option("--question-column", metavar="NAME", help="The column of questions, if it has an unusual name.")
@click.option(
    "--answer-column", metavar="NAME", help="The column of right answers, if it has an unusual name."
)
@click.option("--sheet", metavar="NAME", help="The sheet to read, in a workbook that has several.")
@click.option(
    "--matching",
    type=click.Choice(["symbols", "triviaqa"]),
    help="When two answers are the same. By default TriviaQA's files get its own rule, which drops all "
    "punctuation, and other files get one that respects signs, numbers and symbols.",
)
@model_option
def contagion(
    plan: Path,
    questions: Path,
    n: int,
    exclude: tuple[Path, ...],
    question_column: str | None,
    answer_column: str | None,
    sheet: str | None,
    matching: Literal["symbols", "triviaqa"] | None,
    model: dict[str, Any],
) -> None:
    """Freeze a battery and write the contagion study's plan.

    The battery is the first N questions, in the file's order, that no --exclude file has. It is written
    beside the plan, which pins its fingerprint.

    \b
    Example:
      studyledger init contagion plan.toml --questions validation.parquet --exclude pilot.jsonl
    """
    from .freeze import init_contagion
    from .sources import Layout

    frozen = init_contagion(
        plan, questions, n, exclude, Layout(question_column, answer_column, sheet), matching, model
    )
    selection = frozen.selection
    show(f"Wrote {plan} and {frozen.battery}.")
    show(f"Questions: {n} frozen, {selection.excluded} excluded, {selection.repeated} repeated.")
    show(f"Matching: {selection.matching}")
    show(f"Fingerprint: {frozen.sha256}")
    for warning in selection.warnings:
        notice(f"Warning: {warning}")
    notice(f"Try it at no cost: studyledger run trial.jsonl --plan {shlex.quote(str(plan))} --sandbox")
