"""The commands append, verify, tail and recover."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import click

from ...schemas.wording import counted
from .checkpoints import checkpoint_options
from .options import FILE, json_option, ledger_argument
from .terminal import notice, show


@click.command()
@ledger_argument
@click.argument("type")
@click.option("--key", help="The name of the step that these events belong to.")
def append(ledger: Path, type: str, key: str | None) -> None:
    """Append one event for each JSON object on standard input.

    A missing ledger is created. The last event's seq and hash are printed once it is on disk.

    \b
    Example:
      echo '{"text": "pilot looks fine"}' | studyledger append study.jsonl note.added
    """
    from ..log.feed import feed

    if sys.stdin.isatty():
        notice("Type one JSON object a line, and end with Ctrl-D.")
    count, last = feed(ledger, type, key, sys.stdin.fileno())
    if last:
        show(f"appended {counted(count, 'event')}; the last is {last.seq} with hash {last.hash}")
    else:
        notice("Standard input held no object, so nothing was appended.")


@click.command()
@ledger_argument
@checkpoint_options
@click.option(
    "--original", type=FILE, help="Confirm a withheld copy against the ledger that it was made from."
)
@json_option
def verify(
    ledger: Path,
    checkpoints: tuple[Path, ...],
    public_keys: tuple[Path, ...],
    original: Path | None,
    as_json: bool,
) -> None:
    """Check the hash chain, and name the first bad line.

    With checkpoints, also check that the ledger extends each of them. The status is 1 if a check fails.

    \b
    Example:
      studyledger verify study.jsonl --checkpoint registered.note --public-key lab.pub
    """
    from ..checkpoints.heads import check_against
    from ..checkpoints.originals import check_original
    from ..log.verify import verify

    chain = verify(ledger)
    results = check_against(chain, checkpoints, public_keys)
    ok = chain.ok and all(result.ok for result in results)
    later = check_original(ledger, original) if original and chain.ok else None
    if as_json:
        report = {name: getattr(chain, name) for name in ("events", "head", "first_bad_line", "problem")}
        report |= {"withheld": True, "later_events_of_original": later} if chain.withheld else {}
        checked = [result._asdict() for result in results]
        click.echo(json.dumps({"ok": ok, **report, "checkpoints": checked}, default=str))
    else:
        failed = f"{ledger}: not ok: its chain of {chain.events:,} events holds, but a checkpoint does not"
        show(failed if chain.ok and not ok else chain.message)
        for result in results:
            show(result.message)
        if later is not None:
            more = f" The original has {counted(later, 'later event')} that the copy lacks." if later else ""
            show(f"{original}: the same ledger, and every value that a stub keeps is true.{more}")
    sys.exit(0 if ok else 1)


@click.command()
@ledger_argument
@click.option("-f", "--follow", is_flag=True, help="Go on showing events as they arrive, until Ctrl-C.")
@click.option("-n", "count", type=click.IntRange(0), default=10, show_default=True, help="How many to show.")
@click.option(
    "--type", "types", multiple=True, metavar="GLOB", help="Show only these types, such as 'model.*'."
)
@click.option("--json", "as_json", is_flag=True, help="Print the ledger's own lines.")
def tail(ledger: Path, follow: bool, count: int, types: tuple[str, ...], as_json: bool) -> None:
    """Show the last events, one line each.

    Times are in UTC. Blocks, conflicts and failures are marked with !!.

    \b
    Example:
      studyledger tail study.jsonl -f --type 'model.*'
    """
    from ..log.tail import tail
    from .describe import describe, stands_out

    terminal = sys.stdout.isatty()
    with suppress(KeyboardInterrupt):
        event = None
        for event, line in tail(ledger, count=count, types=types, follow=follow):
            if as_json:  # a terminal gets the same values in ASCII, which it cannot take for commands
                click.echo(json.dumps(event._asdict(), separators=(",", ":")) if terminal else line)
            elif stands_out(event):
                click.secho(describe(event), fg="red", bold=True)
            else:
                click.echo(describe(event))
        if types and count and event is None:
            notice("No event has such a type. A pattern covers the whole name, as in '*.blocked'.")


@click.command()
@ledger_argument
@click.option("-o", "--output", type=FILE, help="The new ledger.  [default: NAME.recovered.jsonl]")
def recover(ledger: Path, output: Path | None) -> None:
    """Copy the sound start of a damaged ledger into a new one.

    The new ledger records what was cut, and the audit discloses it. The original is left as it is.

    \b
    Example:
      studyledger recover study.jsonl -o study-2.jsonl
    """
    from ..log.recover import recover

    done = recover(ledger, output)
    show(
        f"{done.path}: kept lines 1 to {done.kept_events:,} of {ledger}, and recorded the cut of "
        f"{done.cut_lines:,} more ({done.cut_bytes:,} bytes)"
    )
    notice("Go on with the new ledger, and keep the original. A run asks again for any reply that was cut.")
