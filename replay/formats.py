"""Rows as text: CSV that is safe in a spreadsheet, exact JSON, and a table for the terminal."""

import base64
import csv
import io
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any, cast

import orjson

from ..ledger.study.rows import guard
from ..schemas.wording import clip, printable

Rows = Iterable[Sequence[Any]]

TABLE_ROWS = 1000
CELL_WIDTH = 100


def _exact(value: Any) -> Any:
    """Spell what orjson would refuse, round, or write as null."""
    match value:
        case bool() | str() | None:
            return value
        case int() | Decimal():
            return orjson.Fragment(str(value))
        case float():
            return value if math.isfinite(value) else str(Decimal(value))
        case bytes():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return [_exact(item) for item in cast(Sequence[Any], value)]
        case dict():
            return {str(name): _exact(item) for name, item in cast(dict[Any, Any], value).items()}
        case _:
            return value


def _json(value: Any) -> str:
    return orjson.dumps(_exact(value), default=str).decode()


def _text(value: Any) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return _json(value)
    return str(_exact(value) if isinstance(value, bytes | float) else value)


def as_json(columns: Sequence[str], rows: Rows, *, nested: Sequence[str] = ()) -> Iterator[str]:
    """An array of objects, one a line. The columns in `nested` hold JSON text, which is not quoted again."""
    yield "["
    for number, row in enumerate(rows):
        record = dict(zip(columns, row, strict=True))
        record.update((name, orjson.Fragment(record[name])) for name in nested if record[name] is not None)
        yield (",\n" if number else "\n") + _json(record)
    yield "\n]\n"


def as_csv(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers keep their sign."""
    for row in chain([columns], rows):
        line = io.StringIO()
        csv.writer(line).writerow(map(_csv_cell, row))
        yield line.getvalue().removesuffix("\r\n") + "\n"


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        return guard(value)
    return "" if value is None else _text(value)


def as_table(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    """The first rows, aligned, with long cells cut and control characters spelled out."""
    shown = list(islice(rows, TABLE_ROWS + 1))
    cells = [[_table_cell(value) for value in row] for row in [columns, *shown[:TABLE_ROWS]]]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    numeric = [any(type(row[i]) in (int, float, Decimal) for row in shown) for i in range(len(columns))]
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)
        ]
        yield "  ".join(padded).rstrip() + "\n"
    if len(shown) > TABLE_ROWS:
        yield f"(only the first {TABLE_ROWS} rows; --format csv, json or parquet gives them all)\n"


def _table_cell(value: Any) -> str:
    return "NULL" if value is None else clip(printable(_text(value)[: CELL_WIDTH + 1]), CELL_WIDTH)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text)
