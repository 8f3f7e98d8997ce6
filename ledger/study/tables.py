# pyright: reportUnknownMemberType=false
"""A table with any columns, from CSV, TSV, Excel, JSON, JSON lines or Parquet."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from math import isnan
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import orjson

from ...schemas.errors import InputError
from ..log.values import read_exact, write_exact
from .rows import Columns, read_grid, read_json_lines, read_text, refuse_large, refuse_repeats
from .workbooks import is_workbook

MAX_ITEMS = 1_000_000
_TOTAL = re.compile(r"\s*+(?:grand )?(?:totals?|sum):?\t[\s.,%-]*+\d[\s\d.,%-]*+", re.IGNORECASE)


class Entry(NamedTuple):
    where: str
    """The file and the line, for messages."""
    values: dict[str, Any]
    """Under the column names as they are spelled."""


def read_items(path: Path, sheet: str | None = None) -> dict[str, dict[str, Any]]:
    """Each row by its id, in the file's order. Every row has every column, and each value is JSON.

    A column `id`, in any letter case, names the rows. Without one they are numbered from 1. The cells of a
    CSV file are text, exactly as written. Dates become ISO text, and a key that a JSON row lacks is null.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the name of the table.")
    refuse_large(path)
    entries: list[Entry] = []
    for entry in read_entries(path, sheet):
        entries.append(entry)
        if len(entries) > MAX_ITEMS:
            raise InputError(f"{path} has more than the limit of {MAX_ITEMS:,} rows. Give a part of it.")
    columns = list(dict.fromkeys(name for entry in entries for name in entry.values))
    if not columns:
        raise InputError(f"{path} has no items. It needs column names, and at least one row below them.")
    refuse_repeats(str(path), columns)
    id_column = next((name for name in columns if name.lower() == "id"), None)

    items: dict[str, dict[str, Any]] = {}
    for number, (where, values) in enumerate(entries, start=1):
        row = {name: _as_json(values.get(name)) for name in columns}
        write_exact(row, name=f"{where}: item", depth=1)
        name = str(number)
        if id_column:
            name = row[id_column] = _as_id(where, row[id_column])
        if name in items:
            raise InputError(
                f"{where}: the id {name!r} is used twice. Give each row its own, "
                f"or rename the column {id_column!r} to have the rows numbered."
            )
        items[name] = row
    return items


def read_entries(
    path: Path,
    sheet: str | None = None,
    required: Columns | None = None,
    wanted: Callable[[str], bool] = lambda _: True,
) -> Iterator[Entry]:
    """The rows of a file of any kind.

    `required` columns find the header of a CSV file or a sheet. Only `wanted` columns of Parquet are loaded.
    """
    if sheet is not None and not is_workbook(path):
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave the sheet out.")
    match kind_of(path):
        case "parquet":
            return _parquet_entries(path, wanted)
        case "json":
            return _json_entries(path)
        case "grid":
            return _grid_entries(path, sheet, required)


def kind_of(path: Path) -> Literal["parquet", "json", "grid"]:
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(BOM_UTF8).lstrip()
    if start.startswith(b"PAR1"):
        return "parquet"
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(rb'\[?\s*\{\s*"', start)
    return "json" if is_json else "grid"


def _grid_entries(path: Path, sheet: str | None, required: Columns | None) -> Iterator[Entry]:
    header, records = read_grid(path, sheet, required)
    refuse_repeats(f"{path}, line {header.line}", header.names)
    if len(records) > 1 and _TOTAL.fullmatch("\t".join(map(str, records[-1][1]))):
        raise InputError(
            f"{path}, line {records[-1][0]}: the last row looks like a total. Remove it or, if it is an "
            "item, move it up."
        )
    # pandas and R save their row numbers in a first column without a name.
    unnamed = [] if required else [n for n, name in enumerate(header.names) if n > 0 and not name]
    for line, cells in records:
        if stray := [n + 1 for n in unnamed if str(cells[n]).strip()]:
            raise InputError(
                f"{path}, line {line}: column {stray[0]} has a value, but no name in line {header.line}. "
                "Name the column, or remove any title above the column names."
            )
        yield Entry(f"{path}, line {line}", {n: c for n, c in zip(header.names, cells, strict=True) if n})


def _parquet_entries(path: Path, wanted: Callable[[str], bool]) -> Iterator[Entry]:
    import polars as pl  # Only parquet needs it, and it is slow to import.

    try:
        table = pl.scan_parquet(path, glob=False)
        positions = [n for n, name in enumerate(table.collect_schema()) if wanted(name)]
        rows = table.select(pl.nth(positions)).head(MAX_ITEMS + 1).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is a damaged parquet file ({error}). Download it again.") from None
    # As a double, the single-precision 0.1 would be 0.10000000149011612.
    rows = rows.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    return (Entry(f"{path}, row {n}", row) for n, row in enumerate(rows.iter_rows(named=True), start=1))


def _json_entries(path: Path) -> Iterator[Entry]:
    text = read_text(path)
    if not text.strip() or re.match(r"\s*+\{.*\}\s*\n\s*+\S", text):
        return (_entry(f"{path}, line {line}", value) for line, value in read_json_lines(path))
    try:
        orjson.loads(text)
        document: Any = read_exact(text.encode())
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    if isinstance(document, dict):
        fields = cast(dict[str, Any], document)
        lists: list[Any] = [v for k, v in fields.items() if k.lower() == "data" and isinstance(v, list)]
        document = lists[0] if lists else [fields]
    values = cast(list[object], document if isinstance(document, list) else [document])
    return (_entry(f"{path}, entry {number}", value) for number, value in enumerate(values, start=1))


def _entry(where: str, value: object) -> Entry:
    if not isinstance(value, dict):
        raise InputError(f'{where}: expected an object, such as {{"name": "value"}}, for each row.')
    return Entry(where, cast(dict[str, Any], value))


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return {name: _as_json(inner) for name, inner in cast(dict[str, object], value).items()}
    if isinstance(value, list):
        return [_as_json(inner) for inner in cast(list[object], value)]
    if isinstance(value, float) and isnan(value):
        return None
    return str(value) if isinstance(value, date | time | timedelta | Decimal) else value


def _as_id(where: str, value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or not str(value).strip():
        raise InputError(f"{where}: the id is empty. Fill it in, or remove the row.")
    if isinstance(value, bool | list | dict):
        raise InputError(f"{where}: an id must be text or a number, not {str(cast(object, value))[:60]}.")
    return str(value).strip()
