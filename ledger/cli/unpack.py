"""The command `unpack`."""

from pathlib import Path

import click

from .options import ledger_argument
from .terminal import notice, show


@click.command()
@ledger_argument
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--as-registered", is_flag=True, help="Write them as they were first registered, before any amendment."
)
def unpack(ledger: Path, folder: Path, as_registered: bool) -> None:
    """Write a ledger's plan, files and items into a new folder. Nothing is executed.

    \b
    Example:
      studyledger unpack study.jsonl unpacked
    """
    from ..study.unpacking import unpack

    names = unpack(ledger, folder, as_registered=as_registered)
    show("\n".join(str(folder / name) for name in names))
    if any(name.endswith(".py") for name in names):
        notice("Read this code before you execute it with --study or --trust-code.")
