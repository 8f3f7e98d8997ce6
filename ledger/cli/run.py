"""The commands `run`, `stop`, `drop` and `status`."""

import sys
from pathlib import Path

import click

from ...schemas.errors import RunStopped
from ...schemas.wording import printable
from .options import FILE, json_option, ledger_argument, study_options
from .terminal import notice, show


@click.command()
@ledger_argument
@click.option(
    "--plan",
    type=FILE,
    help="The plan to register. A resume needs none, and refuses one that differs from the registered plan.",
)
@study_options
@click.option("--sandbox", is_flag=True, help="Use the simulated services, and mark the ledger as simulated.")
@click.option(
    "--limit", type=click.IntRange(0), help="Pause once the ledger holds this many units, such as trials."
)
@click.option(
    "--amend", metavar="REASON", help="Accept and log a change of operational values or of the study's files."
)
@click.option(
    "--register-only", is_flag=True, help="Stop after the registration, and print a checkpoint to deposit."
)
@click.option(
    "--from", "earlier", type=FILE, help="Reuse the outcomes of this ledger, and pay only for what differs."
)
@click.option("--reason", help="Why the ledger is derived with --from. The disclosure quotes it.")
@click.option("--key", type=FILE, help="Sign the checkpoint of --register-only with a key from `keygen`.")
@click.option(
    "--yes",
    "-y",
    is_flag=True,
    help="Do not ask before the first spending, or before a key goes to an address from the ledger.",
)
def run(
    ledger: Path,
    plan: Path | None,
    study: Path | None,
    trust_code: bool,
    earlier: Path | None,
    reason: str | None,
    sandbox: bool,
    limit: int | None,
    amend: str | None,
    register_only: bool,
    key: Path | None,
    yes: bool,
) -> None:
    """Start a study, or resume it: the same line, typed again, goes on.

    \b
    Example:
      studyledger run study.jsonl --plan plan.toml --limit 5
      studyledger run again.jsonl --from study.jsonl --study mended.py --reason "A parser bug"
    """
    from ..runner.execution import describe_head
    from ..runner.runs import run_study

    def confirm() -> None:
        if not yes and sys.stdin.isatty() and not click.confirm("Start spending?", err=True):
            raise RunStopped("Nothing was spent. Type the same command when you are ready.")

    def ask(question: str) -> bool:
        return click.confirm(printable(question), err=True)

    if key and not register_only:
        raise click.UsageError(
            "--key signs the checkpoint of --register-only. Later, use `studyledger checkpoint`."
        )
    if reason is not None and not earlier:
        raise click.UsageError("--reason goes with --from. To amend a ledger, use --amend REASON.")
    head = run_study(
        ledger,
        plan,
        study=study,
        trust_code=trust_code,
        sandbox=sandbox,
        limit=limit,
        amend=amend,
        register_only=register_only,
        earlier=earlier,
        reason=reason,
        say=notice,
        confirm=confirm,
        yes=yes,
        ask=ask if sys.stdin.isatty() else None,
    )
    if register_only:
        from ..checkpoints import checkpoint

        notice(f"Registered. {describe_head(head)}\nDeposit this checkpoint with OSF or in git:")
        click.echo(checkpoint(ledger, key).encode(), nl=False)
    else:
        show(describe_head(head))


@click.command()
@ledger_argument
@click.option("--reason", required=True, help="Why. The disclosure quotes it.")
def stop(ledger: Path, reason: str) -> None:
    """End a study early and for good, on the record.

    \b
    Example:
      studyledger stop study.jsonl --reason "The model was withdrawn"
    """
    from ..runner.execution import describe_head
    from ..runner.runs import stop_study

    show(describe_head(stop_study(ledger, reason, say=notice)))


@click.command()
@ledger_argument
@click.argument("units", metavar="UNIT...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why. The disclosure quotes it.")
def drop(ledger: Path, units: tuple[str, ...], reason: str) -> None:
    """Drop units that a run has set aside, on the record, so that the study can finish.

    A unit can be dropped only if one of its calls was rejected, or kept timing out or making the server
    fail, while the same model answered other calls.

    \b
    Example:
      studyledger drop study.jsonl tc_33 --reason "Its prompt is too long for the model"
    """
    from ..runner.endings import drop_units
    from ..runner.execution import describe_head

    show(describe_head(drop_units(ledger, units, reason)))
    notice("Dropped. Run the study again to go on with it, or to finish it.")


@click.command()
@ledger_argument
@json_option
@click.option("--study", type=FILE, hidden=True, expose_value=False)  # accepted, as by the other commands
@click.option("--trust-code", is_flag=True, hidden=True, expose_value=False)
def status(ledger: Path, as_json: bool) -> None:
    """Show progress, spend and incidents, also during a run.

    \b
    Example:
      studyledger status study.jsonl
    """
    import json
    from dataclasses import asdict

    from ..runner.status import status as read_status

    found = read_status(ledger)
    show(json.dumps(asdict(found)) if as_json else str(found))
