"""The command `init`."""

import shlex
from pathlib import Path

import click

from ...schemas.errors import InputError
from ..cli import FILE, notice
from .contagion.commands import contagion
from .peer_review.commands import peer_review


@click.command()
@click.argument("file", type=FILE)
def study(file: Path) -> None:
    """Write a small working study, as the start of your own.

    \b
    Example:
      studyledger init study my_study.py
    """
    if file.exists():
        raise InputError(f"{file} exists already. Choose another name, or remove it.")
    file.write_bytes(Path(__file__).with_name("starter.txt").read_bytes())
    notice(
        f"Wrote {file}. Try it for free:\n"
        f"  studyledger run trial.jsonl --study {shlex.quote(str(file))} --sandbox"
    )


@click.group(commands=[contagion, peer_review, study])
def init() -> None:
    """Write a plan for a built-in study, or a study of your own.

    \b
    Example:
      studyledger init contagion plan.toml --questions questions.csv
    """
