"""The command `sandbox`."""

from pathlib import Path

import click

from .options import FILE, study_file_option
from .terminal import notice, show, wait_for_ctrl_c


@click.command()
@click.option(
    "--plan", type=FILE, help="Simulate this plan's services, with its battery and [sandbox] settings."
)
@study_file_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1. Default: any free one."
)
def sandbox(plan: Path | None, study: Path | None, port: int) -> None:
    """Serve the stand-in model and review platform until Ctrl-C.

    It prints its address. A ledger that it answers is marked as simulated.

    \b
    Example:
      studyledger sandbox --plan plan.toml --port 8900
    """
    from contextlib import suppress

    from ..runner.setup import set_up
    from ..sandbox.batches import with_batches
    from ..sandbox.server import serve
    from ..study.code import active, open_study
    from ..study.definition import find_study

    code = open_study(None, study)
    # The peer-review study needs no file, and has both services.
    setup = set_up(plan or (None if code else find_study("peer-review").plan()), code)
    with (
        suppress(KeyboardInterrupt),
        active(code),
        serve(*with_batches(setup.services()), port=port) as address,
    ):
        show(address)
        notice(f"SIMULATED services. Use ANTHROPIC_BASE_URL={address} with any key. Ctrl-C ends them.")
        wait_for_ctrl_c()
