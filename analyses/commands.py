"""The commands `analyse`, `audit` and `demo`."""

import json
import sys
from functools import partial
from pathlib import Path

import click

from ..ledger.cli.checkpoints import checkpoint_options
from ..ledger.cli.options import FILE, json_option, ledger_argument, study_option
from ..ledger.cli.terminal import notice, show

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@ledger_argument
@study_option
@checkpoint_options
@json_option
@click.option("--files", type=FOLDER, help="Where long tables are saved. Default: beside the ledger.")
def analyse(
    ledger: Path,
    study: Path | None,
    checkpoints: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    as_json: bool,
    files: Path | None,
) -> None:
    """Audit a ledger, and print its registered results.

    The status is 1 if the audit found a violation.

    \b
    Example:
      studyledger analyse study.jsonl
    """
    from ..replay.frames import write_table
    from .analysis import analyse as analyse_ledger
    from .results import file_stem

    result = analyse_ledger(ledger, study=study, checkpoints=checkpoints, public_keys=public_keys)
    show(json.dumps(result.model_dump(mode="json"), allow_nan=False) if as_json else str(result))
    for table in (table for section in result.all_sections() for table in section.tables if table.long):
        stem = file_stem(ledger, table, simulated=result.simulated, sound=result.sound)
        target = (files or ledger.parent) / f"{stem}.csv"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_table(table.frame, target, "csv")
            notice(f"Wrote {target}")
        except OSError as error:
            notice(f"{target} was not written: {error.strerror or error}. Name another folder with --files.")
    sys.exit(0 if result.sound else 1)


@click.command()
@ledger_argument
@study_option
@checkpoint_options
@click.option(
    "--from",
    "earlier",
    type=FILE,
    help="The ledger that this one is derived from. The reused outcomes are compared with it.",
)
@click.option(
    "--timestamp-root",
    "timestamp_roots",
    type=FILE,
    multiple=True,
    help="The root certificate of the authority that must have signed the ledger's timestamps.",
)
@click.option(
    "--package",
    type=FOLDER,
    help="A folder from `publish`, whose tables and study files must be the ledger's.",
)
@json_option
def audit(
    ledger: Path,
    study: Path | None,
    checkpoints: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    earlier: Path | None,
    timestamp_roots: tuple[Path, ...],
    package: Path | None,
    as_json: bool,
) -> None:
    """Execute the study again from its log, and disclose each deviation.

    The status is 0 if all deviations are allowed, 1 after a violation, and 4 if nothing was found but the
    study, or part of it, could not be executed.

    \b
    Example:
      studyledger audit study.jsonl --checkpoint registered.note --public-key lab.pub
    """
    from dataclasses import asdict

    from ..ledger.study.code import open_study
    from .auditor.checks import audit_with_plan
    from .auditor.disclosure import as_text

    code = open_study(ledger, study)
    further = None
    if package:
        from .publish.check import check_package

        further = partial(check_package, package, ledger, code)
    found = audit_with_plan(ledger, code, checkpoints, public_keys, earlier, timestamp_roots, further).audit
    show(json.dumps(asdict(found)) if as_json else as_text(found))
    sys.exit(found.status)


@click.command()
@click.argument("folder", metavar="[DIR]", type=FOLDER, default="demo")
def demo(folder: Path) -> None:
    """Run the three built-in studies against the sandbox, with no key and no network.

    It writes DIR/experiment.jsonl, DIR/contagion.jsonl, DIR/peer-review.jsonl and their reports.

    \b
    Example:
      studyledger demo
    """
    from textwrap import fill

    from .demo import demo as run_demo

    for page, (audit, result) in run_demo(folder, notice).items():
        lines = [*audit.summary.splitlines(), *([result.announcement()] if result else [])]
        wrapped = [fill(line, 100, break_on_hyphens=False) for line in lines]
        show("\n".join(["", f"== {page.with_suffix('.jsonl')}", *wrapped, f"Report: {page}"]))
