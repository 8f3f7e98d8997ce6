"""The commands `init peer-review` and `import`."""

import shlex
from pathlib import Path
from typing import Any

import click

from ...cli.model_option import model_option
from ...cli.options import FILE, ledger_argument
from ...cli.terminal import notice, show


@click.command("peer-review")
@click.argument("plan", type=FILE)
@model_option
def peer_review(plan: Path, model: dict[str, Any]) -> None:
    """Write the peer-review study's plan, with the registered values.

    \b
    Example:
      studyledger init peer-review plan.toml
    """
    from .plan import init_peer_review

    init_peer_review(plan, model)
    show(f"Wrote {plan}.")
    notice(f"Try it at no cost: studyledger run trial.jsonl --plan {shlex.quote(str(plan))} --sandbox")


@click.command("import")
@ledger_argument
@click.argument("file", type=FILE)
@click.option("--plan", type=FILE, required=True, help="The peer-review plan to analyse them under.")
def import_(ledger: Path, file: Path, plan: Path) -> None:
    """Add reviews that were gathered elsewhere to a ledger.

    FILE is an observation file, .jsonl or flat .csv, as `export` writes it. One bad row refuses the whole
    file, and importing a file twice adds nothing.

    \b
    Example:
      studyledger import field.jsonl observations.csv --plan plan.toml
    """
    from .importing import import_observations

    imported = import_observations(ledger, file, plan)
    kind = "Simulated reviews" if imported.simulated else "Reviews"
    show(f"{kind}: {imported.added:,} imported, {imported.already_there:,} already in the ledger.")
    for warning in imported.warnings:
        notice(f"Warning: {warning}")
