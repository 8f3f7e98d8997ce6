"""The one reader of users' table files: CSV as spreadsheets save it, and JSON lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ..log.values import read_exact

MAX_FILE_BYTES = 512 * 2**20
_SEPARATORS = ",;\t"
_HEADER_WITHIN = 50
_FORMULA = re.compile(r"'*+(?:[\t\r\n]|[\s\x00\ufeff]*+[=+\-@＝＋－＠])")

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other names that it may have in a file, in order of preference."""


class Row(NamedTuple):
    line: int
    """Where the row starts, from 1."""
    cells: dict[str, str]
    """Stripped text under lower-case column names. A column that was asked for has the name asked for."""


def read_text(path: Path) -> str:
    """A user's UTF-8 file, without its BOM, and with every line ending as a line feed."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Give a part of it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: the file is not UTF-8 text. Save it as UTF-8 (in Excel: "CSV UTF-8").'
        ) from None


def read_json_lines(path: Path) -> list[tuple[int, Any]]:
    """The value on each line that is not blank, with the line's number."""
    values: list[tuple[int, Any]] = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            try:
                values.append((number, read_exact(line.encode())))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: {error}. Put one JSON value on each line."
                ) from None
    return values


def read_rows(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows below the header, which is the first line that names every required column."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    separator, header_line, header = _find_header(path, text, required)
    names = _column_names(header, {**required, **(optional or {})})
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}. Rename one.")

    rows: list[Row] = []
    below = text.split("\n", header_line)[header_line:]
    for line, cells in _records(path, "".join(below), separator, header_line):
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {len(names)}. "
                f"Put quotes around a cell that holds {separator!r}."
            )
        if any(cells) and cells != header:
            padded = cells + [""] * (len(names) - len(cells))
            rows.append(Row(line, {name: cell for name, cell in zip(names, padded, strict=False) if name}))
    return rows


def _records(path: Path, text: str, separator: str, lines_before: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = lines_before + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed where its cell ends ({error}). "
            "Put quotes around the whole cell, and double those inside it."
        ) from None


def _find_header(path: Path, text: str, required: Columns) -> tuple[str, int, list[str]]:
    fewest_missing = list(required)
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), start=1):
        for separator in _SEPARATORS:
            cells = [
                cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            names = _column_names(cells, required)
            missing = [column for column in required if column not in names]
            if not missing:
                return separator, number, cells
            fewest_missing = min(fewest_missing, missing, key=len)
    wanted = "; ".join(" or ".join(dict.fromkeys((column, *required[column]))) for column in fewest_missing)
    raise InputError(
        f"{path}: no header in the first {_HEADER_WITHIN} lines has these columns: {wanted}. "
        "Add or rename them, and separate columns with commas, semicolons or tabs."
    )


def _column_names(header: Sequence[str], columns: Columns) -> list[str]:
    """The header in lower case, with each of `columns` under its own name."""
    names = [cell.lower() for cell in header]
    folded = [_fold(name) for name in names]
    for column, aliases in columns.items():
        found = next((name for name in map(_fold, (column, *aliases)) if name in folded), None)
        names = [column if fold == found else name for name, fold in zip(names, folded, strict=True)]
    return names


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that seems guarded."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
