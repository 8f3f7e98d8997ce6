"""The command `report`."""

import sys
from pathlib import Path

import click

from ...ledger.cli.checkpoints import checkpoint_options
from ...ledger.cli.options import FILE, ledger_argument, study_option
from ...ledger.cli.terminal import notice


@click.command()
@ledger_argument
@click.option("-o", "--output", type=FILE, help="The page to write. Default: the ledger's name, with .html.")
@study_option
@checkpoint_options
@click.option(
    "--files",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also save each figure there as SVG and PDF, and each table as CSV and Parquet.",
)
def report(
    ledger: Path,
    output: Path | None,
    study: Path | None,
    checkpoints: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    files: Path | None,
) -> None:
    """Write the audit, the results and their figures as one page that works offline.

    If the audit finds a violation, the page says so at its top and the status is 1. The status is 4
    if the study, or part of it, could not be executed again.

    \b
    Example:
      studyledger report study.jsonl -o report.html --files paper/
    """
    from .page import write_report

    output = output or ledger.parent / f"{ledger.stem}.html"
    audit, _ = write_report(
        ledger, output, study=study, files=files, checkpoints=checkpoints, public_keys=public_keys
    )
    notice(audit.summary)
    notice(f"Wrote {output}" + (f", and its figures and tables in {files}" if files else ""))
    sys.exit(audit.status)
