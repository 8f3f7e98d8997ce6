"""A user's query, from its text to its output."""

from collections.abc import Iterator
from typing import IO, Any

import duckdb

from ..schemas.errors import InputError
from . import views
from .formats import as_csv, as_json, as_table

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
    """Run `query` and write the result of its last statement, if it has one."""
    try:
        query.encode()
        result: duckdb.DuckDBPyRelation | None = db.sql(query)
        if result is None:  # pyright: ignore[reportUnnecessaryComparison]
            return
        result = result.select("*")  # This numbers repeated names, so that no column hides another.
        if format == "parquet":
            from .frames import to_frame, write_table

            write_table(to_frame(result), target, format)
        else:
            target.writelines(piece.encode() for piece in _as_text(result, format))
    except UnicodeError as error:
        raise InputError(f"The query is not UTF-8 text: {error}") from error
    except duckdb.Error as error:
        raise InputError(f"{error}{_advice(db, error)}") from error


def _as_text(result: duckdb.DuckDBPyRelation, format: str) -> Iterator[str]:
    first = result.fetchmany(1)  # Most faults show here, before any output.

    def rows() -> Iterator[tuple[Any, ...]]:
        batch = first
        while batch:
            yield from batch
            batch = result.fetchmany(256)

    if format == "json":
        nested = [name for name, kind in zip(result.columns, result.types, strict=True) if str(kind) == "JSON"]
        return as_json(result.columns, rows(), nested=nested)
    return (as_csv if format == "csv" else as_table)(result.columns, rows())


def _advice(db: duckdb.DuckDBPyConnection, error: duckdb.Error) -> str:
    if "read-only" in str(error):
        return "\nThe tables come from the ledger and cannot be changed. CREATE TEMP TABLE and COPY … TO work."
    if not isinstance(error, duckdb.CatalogException) or "Table with name" not in str(error):
        return ""
    names = ", ".join(name for name, _ in db.execute(RELATIONS).fetchall())
    own = " For the tables of this ledger's own study, name its file with --study." * views.needs_study_file(db)
    return f"\nThe tables are: {names}.{own}"
