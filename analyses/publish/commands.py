"""The commands `preregistration` and `publish`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...ledger.cli.checkpoints import checkpoint_options, key_option
from ...ledger.cli.options import FILE, ledger_argument, study_option
from ...ledger.cli.terminal import notice

if TYPE_CHECKING:
    from ...ledger.study.code import StudySource


@click.command()
@ledger_argument
@click.option("-o", "--output", type=FILE, required=True, help="The document to write: NAME.md or NAME.html.")
@study_option
@key_option
def preregistration(ledger: Path, output: Path, study: "StudySource", key: Path | None) -> None:
    """Write the registration document, to deposit before any data exist.

    It answers AsPredicted's questions from what the ledger registered, and ends with the checkpoint of the
    registration. What only you can write comes from the plan's table [preregistration].

    \b
    Example:
      studyledger run study.jsonl --plan plan.toml --register-only
      studyledger preregistration study.jsonl -o registration.md --key lab.key
    """
    from .registration import write_registration

    for remark in write_registration(ledger, output, study=study, key=key):
        notice(remark)
    notice(f"Wrote {output}")


@click.command()
@ledger_argument
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder to create.",
)
@study_option
@checkpoint_options
@key_option
@click.option(
    "--withhold",
    "units",
    metavar="UNIT",
    multiple=True,
    help="Leave out the item, prompts and replies of this unit. An item's id stands for all its units.",
)
@click.option("--withhold-text", is_flag=True, help="Leave out those of every unit, and keep the numbers.")
@click.option("--reason", default="", help="Why text is withheld. The audit shows it.")
@click.option(
    "--allow-unsalted",
    is_flag=True,
    help="Withhold even where a guess at the text could be confirmed from a hash, as in a ledger of 0.1.0.",
)
def publish(
    ledger: Path,
    output: Path,
    study: "StudySource",
    checkpoints: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    key: Path | None,
    units: tuple[str, ...],
    withhold_text: bool,
    reason: str,
    allow_unsalted: bool,
) -> None:
    """Write a replication package that a stranger can check with one command.

    It holds the ledger, its checkpoints, the study's files, the tables with a codebook, the report, the
    registration document, a reporting checklist and a README. Nothing is written if it would hold a key or
    any withheld text. The status is that of the original ledger's audit.

    \b
    Example:
      studyledger publish study.jsonl -o package --checkpoint registered.note --public-key lab.pub
      studyledger publish study.jsonl -o package --withhold q17 --reason "It names a participant."
    """
    from .package import write_package

    published = write_package(
        ledger,
        output,
        study=study,
        checkpoints=checkpoints,
        public_keys=public_keys,
        key=key,
        withhold=units,
        withhold_text=withhold_text,
        reason=reason,
        allow_unsalted=allow_unsalted,
    )
    for remark in published.remarks:
        notice(remark)
    notice(f"Wrote {output}. In that folder, this checks it:\n  {published.command}")
    sys.exit(published.status)
