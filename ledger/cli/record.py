"""The command `record`."""

import shutil
import sys
from pathlib import Path

import click

from ...schemas.wording import counted
from .options import ledger_argument
from .terminal import notice

_WHY_NOTHING = """\
It could be that:
- the program ended before its first call, or took its replies from a cache;
- it calls a model with requests, aiohttp, urllib, boto3, gRPC or a WebSocket, and not through the packages \
anthropic, openai or google-genai;
- its calls are made by a process that is not Python, that runs in a container, or that is still starting."""


@click.command()
@ledger_argument
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def record(ledger: Path, command: tuple[str, ...]) -> None:
    """Run a program, and log its model calls through the SDKs of Anthropic, OpenAI and Google.

    The program needs no change, but its Python needs studyledger installed. Its exit status is passed on.

    \b
    Example:
      studyledger record calls.jsonl -- python their_script.py --n 10
    """
    from ..record import launch

    if ledger.name == str(ledger) and shutil.which(ledger) and not ledger.exists():
        raise click.UsageError(f"{ledger} is a program. Name the ledger first: record LEDGER -- {ledger} …")
    done = launch.record(ledger, command)
    if done.attempts:
        unfinished = f", {done.interrupted:,} of them interrupted" if done.interrupted else ""
        notice(f"{ledger}: recorded {counted(done.attempts, 'attempt')}{unfinished}.")
        if done.under_way:
            notice(
                f"A process has outlived the command, with {counted(done.under_way, 'attempt')} under way."
            )
    elif done.loaded:
        notice(f"{ledger}: NOTHING WAS RECORDED, though Python loaded the recorder. {_WHY_NOTHING}")
    else:
        notice(
            f"{ledger}: NOTHING WAS RECORDED, because no Python process of the command loaded the recorder."
        )
        if done.status != 2:  # With that status, a Python that failed to load it has said why.
            notice(
                "A wrapper that replaces PYTHONPATH or starts a container hides it: run `record` inside that."
            )
    sys.exit(done.status)
