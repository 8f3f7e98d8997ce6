"""The command `init`."""

import shlex
from pathlib import Path

import click

from ..cli.options import FILE
from ..cli.terminal import notice
from ..log.disk import create
from .contagion.commands import contagion
from .experiment.commands import experiment
from .peer_review.commands import peer_review


@click.command()
@click.argument("file", type=FILE)
def study(file: Path) -> None:
    """Write a small working study, as the start of your own.

    \b
    Example:
      studyledger init study my_study.py
    """
    create(file, [Path(__file__).with_name("starter.txt").read_bytes()])
    notice(
        f"Wrote {file}. Try it for free:\n"
        f"  studyledger run trial.jsonl --study {shlex.quote(str(file))} --sandbox"
    )


@click.group(commands=[experiment, contagion, peer_review, study])
def init() -> None:
    """Write a plan for a built-in study, or a study of your own.

    \b
    Example:
      studyledger init experiment plan.toml --items items.csv
      studyledger init contagion plan.toml --questions questions.csv
    """
