"""Tables as plain text, and the spelling of numbers and headings that the report shares."""

import io
import math
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from ...schemas.wording import printable

WIDTH = 100
_NARROWEST_TEXT = 28
_GAP = 2
_SPELLINGS = {word.lower(): word for word in ("AUC", "CI", "ID", "MDE", "SD", "SE", "USD")}
_LABELS = ("id", "seed", "seq", "year")
"""Whole numbers in such a column name things, and get no thousands separator."""


class Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool


def alarm(text: str) -> str:
    return "\n".join(["!" * WIDTH, f"!! {text}", "!" * WIDTH])


def underlined(title: str) -> str:
    title = wrapped(title)
    return title + "\n" + "=" * min(WIDTH, cell_len(title))


def wrapped(text: str) -> str:
    return "\n".join(
        textwrap.fill(printable(line), WIDTH, break_on_hyphens=False) for line in text.split("\n")
    )


def table_text(frame: pl.DataFrame) -> str:
    """Every row and column. Text wraps in its cell, and columns that do not fit go on below."""
    if frame.is_empty():
        return "(no rows)"
    return "\n\n".join(map(_aligned, column_blocks(columns(frame), WIDTH)))


def column_blocks(all_columns: Sequence[Column], width: int) -> list[list[Column]]:
    """The columns in groups that fit `width` characters. Each group repeats the first column."""
    blocks = [list(all_columns[:1])]
    for column in all_columns[1:]:
        if blocks[-1][1:] and sum(_least_width(c) + _GAP for c in [*blocks[-1], column]) > width:
            blocks.append([all_columns[0]])
        blocks[-1].append(column)
    return blocks


def _least_width(column: Column) -> int:
    widest = max(map(cell_len, [*column.cells, *column.heading.split()]), default=0)
    return widest if column.numeric else min(widest, _NARROWEST_TEXT)


def _aligned(block: Sequence[Column]) -> str:
    widths = [max(map(cell_len, [column.heading, *column.cells])) for column in block]
    least = list(map(_least_width, block))
    for _ in range(sum(widths) + _GAP * len(block) - WIDTH):
        loosest = max(range(len(block)), key=lambda i: widths[i] - least[i])
        widths[loosest] -= 1
    grid = Grid(box=None, padding=(0, _GAP, 0, 0), pad_edge=False)
    for column, width in zip(block, widths, strict=True):
        side = "right" if column.numeric else "left"
        grid.add_column(Text(column.heading), justify=side, width=width, overflow="fold")
    grid.add_row(*("-" * width for width in widths))
    for row in zip(*(column.cells for column in block), strict=True):
        grid.add_row(*map(Text, row))
    out = io.StringIO()
    Console(file=out, width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False).print(grid)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def columns(frame: pl.DataFrame) -> list[Column]:
    """A frame as a reader should see it."""
    return [Column(heading(series.name), _cells(series), series.dtype.is_numeric()) for series in frame]


def heading(name: str) -> str:
    """`ci_low` as "CI low"."""
    words = [_SPELLINGS.get(word, word) for word in printable(name).split("_")]
    text = " ".join(words)
    return text if len(words[0]) == 1 or words[0] == "df" else text[:1].upper() + text[1:]


def _cells(series: pl.Series) -> list[str]:
    values = series.to_list()
    if series.dtype.is_integer() and not series.name.endswith(_LABELS):
        return ["-" if value is None else f"{value:,}" for value in values]
    sizes = [abs(value) for value in values if isinstance(value, float | Decimal) and math.isfinite(value)]
    decimals = 1 if sizes and min(sizes) >= 100 else 3
    return [_cell(value, decimals) for value in values]


def _cell(value: Any, decimals: int) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case Decimal() if value.as_tuple().exponent == 0:
            return str(value)
        case float() | Decimal():
            return number(float(value), decimals)
        case _:
            return printable(str(value))


def number(value: float, decimals: int = 3) -> str:
    """Only zero is shown as zero: a small p, or the sign of an interval's end, must not be rounded away."""
    if math.isnan(value):
        return "-"
    if 0 < abs(value) < 10**-decimals or abs(value) >= 1e15:
        return f"{value:.2g}"
    return f"{value:z,.{decimals}f}"
