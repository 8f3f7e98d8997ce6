"""The command `view`."""

from pathlib import Path

import click

from ...ledger.cli.options import ledger_argument, study_options
from ...ledger.cli.terminal import notice, show, wait_for_ctrl_c


@click.command()
@ledger_argument
@study_options
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1. Default: any free one."
)
def view(ledger: Path, study: Path | None, trust_code: bool, port: int) -> None:
    """Follow a run in a browser, and read its transcripts, until Ctrl-C.

    It prints its address, which holds a secret token: whoever has it on this machine can read the ledger.

    \b
    Example:
      studyledger view study.jsonl
    """
    import signal
    from contextlib import suppress

    from .server import serve

    # However it is ended, the viewer removes its temporary copy of the tables.
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
            signal.signal(signal.Signals[name], signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve(ledger, study=study, trust_code=trust_code, port=port) as address:
        show(address)
        notice("Open this address in a browser. Ctrl-C ends the viewer, and does not affect a run.")
        wait_for_ctrl_c()
