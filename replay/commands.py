"""The commands `replay` and `sql`."""

import signal
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import click

from ..ledger.cli.options import FILE, ledger_argument, study_option
from ..ledger.cli.terminal import notice, show
from ..schemas.errors import InputError

_SIMULATED = "This ledger is simulated: its rows are not evidence about any real model or service."

_db_option = click.option(
    "--db", type=FILE, help="The database file. Default: beside the ledger, as .duckdb."
)
_until_option = click.option(
    "--until",
    type=click.IntRange(min=1),
    metavar="SEQ",
    help="Use the ledger only up to this event. That state is saved only if --db is given.",
)


@contextmanager
def _interruptible() -> Generator[None]:
    """DuckDB turns Ctrl-C into a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise KeyboardInterrupt from error


@click.command()
@ledger_argument
@_db_option
@_until_option
@study_option
@click.option("--rebuild", is_flag=True, help="Verify and load every line again.")
@_interruptible()
def replay(ledger: Path, db: Path | None, until: int | None, study: Path | None, rebuild: bool) -> None:
    """Verify a ledger and bring its DuckDB file up to date.

    \b
    Example:
      studyledger replay study.jsonl
      studyledger replay study.jsonl --until 500 --db early.duckdb
    """
    from . import engine

    if rebuild and not until:
        db = db or engine.default_file(ledger)
    tables = engine.replay(ledger, db=db, until=until, study=study, rebuild=rebuild)
    tables.db.close()
    if tables.simulated:
        notice(_SIMULATED)
    if tables.obstacle and db and not db.exists():
        raise InputError(f"{db} could not be written: {tables.obstacle}. Name another file with --db.")
    if tables.obstacle:
        notice(f"No database file was updated: {tables.obstacle}. `sql` still gives current rows.")
    elif not tables.file:
        notice("No database file was written. Name one with --db, or query this state with `sql --until`.")
    show(f"{tables.file or ledger}: {tables.events:,} events ({tables.added:,} new), head {tables.head}")


@click.command()
@ledger_argument
@click.argument("query", required=False)
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "json", "parquet"], case_sensitive=False),
    default="table",
    show_default=True,
    help="A table shortens long results. CSV is safe in a spreadsheet. JSON and Parquet are exact.",
)
@_db_option
@_until_option
@study_option
@_interruptible()
def sql(
    ledger: Path, query: str | None, format: str, db: Path | None, until: int | None, study: Path | None
) -> None:
    """Query the tables of a ledger. With no QUERY, list them.

    \b
    Example:
      studyledger sql study.jsonl "SELECT outcome, count(*) FROM model_calls GROUP BY ALL"
      studyledger sql study.jsonl "FROM claims" --format csv > claims.csv
    """
    if format == "parquet" and sys.stdout.isatty():
        raise click.UsageError("Parquet is binary. Send it to a file: --format parquet > result.parquet")
    from . import engine
    from .query import LISTING, write_result

    tables = engine.replay(ledger, db=db, until=until, study=study)
    if tables.simulated:
        notice(_SIMULATED)
    # DuckDB does not always stop a long query for Python's handler, and from here on nothing needs saving.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with tables.db:
        if query is None and format == "table":
            for name, comment, columns in tables.db.execute(LISTING).fetchall():
                show(f"{name}: {comment or ''}\n    {', '.join(columns)}")
        else:
            write_result(tables.db, LISTING if query is None else query, format, sys.stdout.buffer)
            sys.stdout.buffer.flush()
