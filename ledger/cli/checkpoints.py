"""The commands keygen, checkpoint and prove, and the options with which others take checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .options import FILE, ledger_argument
from .terminal import notice, show

key_option = click.option("--key", type=FILE, help="The private key to sign with, from keygen.")
_public_key_option = click.option(
    "--public-key", "public_keys", type=FILE, multiple=True, help="Require a signature by one of these keys."
)


def checkpoint_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the parameters `checkpoints` and `public_keys`."""
    text = "A checkpoint that the ledger must extend. Repeat it for several."
    option = click.option("--checkpoint", "checkpoints", type=FILE, multiple=True, help=text)
    return option(_public_key_option(command))


@click.command()
@click.argument("name")
@click.option("--signer", help="The name that signatures carry, such as example.org/lab.  [default: NAME]")
def keygen(name: str, signer: str | None) -> None:
    """Make a signing key: NAME.key to keep, NAME.pub to publish.

    \b
    Example:
      studyledger keygen lab
    """
    from ..checkpoints.keys import keygen

    files = keygen(name, signer=signer)
    show(files.verifier_key)
    notice(f"Wrote {files.private} (keep it secret) and {files.public} (publish it with the registration).")


@click.command()
@ledger_argument
@key_option
def checkpoint(ledger: Path, key: Path | None) -> None:
    """Print a signed note that commits to every event so far.

    Deposit it where you cannot change it. It then exposes any cut or rewrite of those events.

    \b
    Example:
      studyledger checkpoint study.jsonl --key lab.key > finished.note
    """
    from ..checkpoints.heads import checkpoint

    click.echo(checkpoint(ledger, key).encode(), nl=False)
    if key is None:
        notice("This checkpoint is unsigned. Add --key to sign it.")


@click.command()
@click.argument("ledger", type=FILE, required=False)
@click.argument("seq", type=int, required=False)
@click.option("--checkpoint", type=FILE, help="The checkpoint that the proof leads to.  [default: a new one]")
@key_option
@click.option("--check", "proof", type=FILE, help="Check this proof instead; no ledger is needed.")
@_public_key_option
def prove(
    ledger: Path | None,
    seq: int | None,
    checkpoint: Path | None,
    key: Path | None,
    proof: Path | None,
    public_keys: tuple[Path, ...],
) -> None:
    """Print one event with its inclusion proof, or check such a proof.

    \b
    Example:
      studyledger prove study.jsonl 2 --checkpoint finished.note > plan.proof
      studyledger prove --check plan.proof --public-key lab.pub
    """
    from ..checkpoints.proofs import check_proof, prove
    from .describe import describe

    if ledger and seq is not None and not proof and not public_keys:
        click.echo(prove(ledger, seq, checkpoint=checkpoint, key=key), nl=False)
    elif proof and not ledger and not key:
        event, head, signer = check_proof(proof, checkpoint=checkpoint, public_keys=public_keys)
        signed = f", signed by {signer}" if signer else ""
        show(f"{proof}: event {event.seq} is among the first {head.size:,} of {head.origin}{signed}")
        show(describe(event))
        if not signer and not checkpoint:
            notice("Only the proof's own checkpoint vouches for this. Add --public-key or --checkpoint.")
    else:
        raise click.UsageError("Give LEDGER and SEQ (and --key), or else --check FILE (and --public-key).")
