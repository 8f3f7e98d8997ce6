"""The command `sandbox`."""

from pathlib import Path

import click

from .options import FILE, study_option
from .terminal import notice, show


@click.command()
@click.option(
    "--plan", type=FILE, help="Simulate this plan's services, with its battery and [sandbox] settings."
)
@study_option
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
    from threading import Event

    from ..sandbox.server import serve
    from ..study.battery import checked_battery
    from ..study.definition import find_study, load_study_file
    from ..study.plans import check_plan, read_plan

    file = load_study_file(study) if study else None
    if plan:
        definition, values = read_plan(plan, file)
    else:  # The peer-review study needs no file, and has both services.
        definition = file.study if file else find_study("peer-review", None)
        values = check_plan(definition, {"study": definition.name}, "The default plan")
    questions = checked_battery(values, plan.parent if plan else Path())
    with suppress(KeyboardInterrupt), serve(*definition.services(values, questions), port=port) as address:
        show(address)
        notice(f"SIMULATED services. Use ANTHROPIC_BASE_URL={address} with any key. Ctrl-C ends them.")
        Event().wait()
