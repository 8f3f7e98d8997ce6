"""The arguments and options that several commands take."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, path_type=Path)
ledger_argument = click.argument("ledger", type=FILE)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
study_file_option = click.option("--study", type=FILE, help="The Python file of your own study.")
_trust_option = click.option(
    "--trust-code", is_flag=True, help="Execute the study's code as the ledger holds it, in place of --study."
)


def study_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the parameters `study` and `trust_code`."""
    return study_file_option(_trust_option(command))


def study_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command on a ledger --study and --trust-code, as the one parameter `study`."""

    @wraps(command)
    def opening_the_study(*, study: Path | None, trust_code: bool, **others: Any) -> Any:
        if trust_code:
            from ..study.code import open_study

            return command(study=open_study(others["ledger"], study, trust_code), **others)
        return command(study=study, **others)

    return study_options(opening_the_study)
