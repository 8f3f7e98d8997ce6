"""A ledger's tables as CSV and Parquet, and the codebook that explains their columns."""

from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb

from ...replay.names import quoted
from ...replay.query import RELATIONS, write_rows
from .document import Document

FORMATS = ("csv", "parquet")

_COLUMNS = """
SELECT column_name, data_type, coalesce(comment, '') FROM duckdb_columns()
WHERE table_name = ? AND NOT internal ORDER BY column_index
"""
_INEXACT = ("DOUBLE", "FLOAT")
_EXACT = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL")
_DIFFERS = "Left out: without the withheld text, its values are not those of the original."

Db = duckdb.DuckDBPyConnection


def write_tables(db: Db, folder: Path, marks: list[str], original: Db | None = None) -> list[str]:
    """Returns the tables and columns that are left out. `original` has the tables of a copy's original."""
    folder.mkdir()
    book, left_out = Document("Codebook"), list[str]()
    for mark in marks:
        book.marked(mark)
    book.text(
        "Each table is here as CSV and as Parquet. The Parquet file is exact. In the CSV file, text that a "
        "spreadsheet would take for a formula has an apostrophe before it, and NULL is an empty cell. "
        "A column named seq gives the line of the ledger that a row comes from."
    )
    for name, comment in tables_of(db).items():
        book.heading(name)
        book.text(comment)
        columns = db.execute(_COLUMNS, [name]).fetchall()
        try:
            wrong = [
                column
                for column, type, _ in columns
                if original and _differs(db, original, name, column, type)
            ]
            for format in FORMATS:
                write_table(
                    db, name, [c for c, _, _ in columns if c not in wrong], file_of(folder, name, format)
                )
        except duckdb.Error:
            for format in FORMATS:
                file_of(folder, name, format).unlink(missing_ok=True)
            left_out.append(name)
            book.marked("This table is left out, because its query fails on this ledger.")
        else:
            left_out += [f"{name}.{column}" for column in wrong]
            rows = ((column, type, _DIFFERS if column in wrong else about) for column, type, about in columns)
            book.table(["Column", "Type", "Meaning"], rows)
    (folder / "codebook.md").write_bytes(book.as_markdown().encode())
    return left_out


def tables_of(db: Db) -> dict[str, str | None]:
    """Each table with its comment, but for `events`, which is the ledger itself."""
    return {name: comment for name, comment in db.execute(RELATIONS).fetchall() if name != "events"}


def write_table(db: Db, name: str, columns: list[str], file: Path) -> None:
    with file.open("wb") as target:
        write_rows(
            db, f"SELECT {', '.join(map(quoted, columns))} FROM {quoted(name)}", file.suffix[1:], target
        )


def file_of(folder: Path, table: str, format: str) -> Path:
    """A study may give a view any name, even one that would lead out of the folder."""
    return folder / f"{quote(table, safe='')}.{format}"


def _differs(copy: Db, original: Db, table: str, column: str, type: str) -> bool:
    """Whether a column of numbers has one that the original lacks, such as a placeholder's length."""
    if not type.removeprefix("U").startswith(_EXACT + _INEXACT) or type.endswith("]"):
        return False
    value = f"round({quoted(column)}, 9)::VARCHAR" if type in _INEXACT else quoted(column)
    query = f"SELECT {value}, count(*) FROM {quoted(table)} WHERE {quoted(column)} IS NOT NULL GROUP BY 1"
    ours, theirs = (Counter[Any](dict(db.execute(query).fetchall())) for db in (copy, original))
    return not ours <= theirs
