"""Tables as polars frames, and frames as files."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import duckdb
import polars as pl

from ..ledger.log.outputs import spare_ledgers
from ..schemas.errors import InputError
from .formats import as_csv, as_json
from .targets import check_targets


def frame(
    db: duckdb.DuckDBPyConnection, sql: str, params: Sequence[Any] | Mapping[str, Any] | None = None
) -> pl.DataFrame:
    """The result of a query. Values belong in `params`, for the `?` or `$name` in `sql`."""
    check_targets(db, sql)
    return pl.DataFrame(db.sql(sql, params=params))


def as_polars(db: duckdb.DuckDBPyConnection, table: Any) -> pl.DataFrame:
    """A pandas frame, or whatever polars makes a frame of. Polars itself would need pyarrow for pandas."""
    if not hasattr(table, "reset_index"):
        return pl.DataFrame(table)
    # An index of labels, as groupby leaves it, becomes a column. One that only numbers the rows does not.
    labelled = any(table.index.names) or table.index.dtype.kind != "i"
    flat = table.reset_index(allow_duplicates=True) if labelled or table.ndim == 1 else table
    return pl.DataFrame(db.from_df(flat))


def write_table(frame: pl.DataFrame, target: Path | str | IO[bytes], format: str) -> None:
    """Write "csv" (safe to open in a spreadsheet), or "json" or "parquet" (both exact)."""
    if format not in ("csv", "json", "parquet"):
        raise InputError(f"A table cannot be written as {format!r}. Choose csv, json or parquet.")
    if isinstance(target, Path | str):
        spare_ledgers(target)
    with open(target, "wb") if isinstance(target, Path | str) else nullcontext(target) as file:
        if format == "parquet":
            frame.write_parquet(file)
        else:
            text = (as_csv if format == "csv" else as_json)(frame.columns, frame.iter_rows())
            file.writelines(piece.encode() for piece in text)
