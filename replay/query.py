"""A user's query, from its text to its output."""

import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import duckdb

from ..schemas.errors import InputError
from . import views
from .formats import as_csv, as_json, as_table
from .names import free_name, quoted
from .targets import check_targets, lock_file_settings

RELATIONS = """
SELECT * FROM (
    SELECT table_name AS name, comment FROM duckdb_tables() WHERE table_name <> 'replay_state'
    UNION ALL
    SELECT view_name, comment FROM duckdb_views() WHERE NOT internal
) ORDER BY name
"""
LISTING = f"""
SELECT name AS "table", relations.comment, list(column_name ORDER BY column_index) AS columns
FROM ({RELATIONS}) AS relations JOIN duckdb_columns() ON table_name = name AND NOT internal
GROUP BY ALL ORDER BY name
"""


def write_result(db: duckdb.DuckDBPyConnection, query: str, format: str, target: IO[bytes]) -> None:
    """Run `query` and write the result of its last statement."""
    try:
        query.encode()
        lock_file_settings(db)
        if not (statements := db.extract_statements(query)):
            raise InputError("The query is empty. Leave it out to list the tables.")
        for statement in statements[:-1]:
            check_targets(db, statement.query)
            db.execute(statement)
        check_targets(db, last := statements[-1].query)
        write_rows(db, last, format, target)
    except UnicodeError as error:
        raise InputError(f"The query is not UTF-8 text: {error}") from error
    except duckdb.OutOfMemoryException as error:
        raise InputError(
            "There is not enough memory for this query. Ask for fewer rows or columns."
        ) from error
    except duckdb.Error as error:
        raise InputError(f"{error}{_advice(db, error)}") from error


def write_rows(db: duckdb.DuckDBPyConnection, select: str, format: str, target: IO[bytes]) -> None:
    """Write the result of one query, which is ours or has been checked."""
    if format == "parquet":
        _write_parquet(db, select, target)
    else:
        target.writelines(piece.encode() for piece in _as_text(db.execute(select), format))


def _as_text(result: duckdb.DuckDBPyConnection, format: str) -> Iterator[str]:
    taken = set[str]()  # A repeated name is numbered, so that no column hides another in a JSON object.
    columns = [free_name(name, taken, fold=str) for name, *_ in result.description]
    nested = [
        name for name, about in zip(columns, result.description, strict=True) if str(about[1]) == "JSON"
    ]
    first = result.fetchmany(256)  # Most faults show here, before any output.
    rows = chain(first, chain.from_iterable(iter(lambda: result.fetchmany(256), [])))
    if format == "json":
        return as_json(columns, rows, nested=nested)
    return (as_csv if format == "csv" else as_table)(columns, rows)


def _write_parquet(db: duckdb.DuckDBPyConnection, query: str, target: IO[bytes]) -> None:
    result = db.sql(query)
    if result is None:  # pyright: ignore[reportUnnecessaryComparison]
        raise InputError("The query gives no table to write as Parquet. End it with a SELECT.")
    # DuckDB would write a HUGEINT, which sum() gives, as a DOUBLE.
    exact = [
        f"#{number}{'::DECIMAL(38, 0)' if str(kind) == 'HUGEINT' else ''} AS {quoted(name)}"
        for number, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1)
    ]
    with TemporaryDirectory(prefix="studyledger-") as folder:
        file = Path(folder, "result.parquet")
        result.select(", ".join(exact)).write_parquet(str(file))
        with file.open("rb") as written:
            shutil.copyfileobj(written, target)


def _advice(db: duckdb.DuckDBPyConnection, error: duckdb.Error) -> str:
    if "read-only" in str(error):
        return (
            "\nThe tables come from the ledger and cannot be changed. CREATE TEMP TABLE and COPY … TO work."
        )
    if "configuration has been locked" in str(error):
        return "\nA query cannot set where profiles and logs go, since they could replace a ledger."
    if not isinstance(error, duckdb.CatalogException) or "Table with name" not in str(error):
        return ""
    names = ", ".join(name for name, _ in db.execute(RELATIONS).fetchall())
    own = (
        " For the tables of this ledger's own study, use --study FILE or --trust-code."
        * views.needs_study_file(db)
    )
    return f"\nThe tables are: {names}.{own}"
