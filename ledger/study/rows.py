"""The one reader of users' table files: CSV as spreadsheets save it, workbooks and JSON lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ..log.values import read_exact
from .workbooks import Record, is_workbook, read_sheet

MAX_FILE_BYTES = 512 * 2**20
_SEPARATORS = ",;\t"
_HEADER_WITHIN = 50
_MOST_TITLES = 5
_FENCED = re.compile(r"```\w*+(?P<table>\n.*\n)```\s*+", re.DOTALL)
_COMMENT = re.compile(r"# \S|sep=")
_FORMULA = re.compile(r"'*+(?:[\t\r\n]|[\s\x00\ufeff]*+[=+\-@＝＋－＠])")

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other names that it may have in a file, in order of preference."""


class MissingColumns(InputError):
    """No line of a file names all the columns that it needs."""


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    """As they are spelled. A column without a name has an empty one."""


class Row(NamedTuple):
    line: int
    """Where the row starts, from 1."""
    cells: dict[str, str]
    """Stripped text under lower-case column names. A column that was asked for has the name asked for."""


def read_text(path: Path) -> str:
    """A user's UTF-8 file, without its BOM, and with every line ending as a line feed."""
    refuse_large(path)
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
    header, records = read_grid(path, required=required)
    names = _column_names(header.names, {**required, **(optional or {})})
    refuse_repeats(f"{path}, line {header.line}", names)
    return [
        Row(line, {name: str(cell).strip() for name, cell in zip(names, cells, strict=True) if name})
        for line, cells in records
    ]


def read_grid(
    path: Path, sheet: str | None = None, required: Columns | None = None
) -> tuple[Header, list[Record]]:
    """The header of a CSV file or a workbook, and the rows below it, each as wide as the header."""
    refuse_large(path)
    if is_workbook(path):
        records = read_sheet(path, sheet)
        header = _find_header(path, {"": records[:_HEADER_WITHIN]}, required)
    else:
        header, records = _read_delimited(path, required)
    width = len(header.names)
    rows: list[Record] = []
    for line, cells in records:
        if line <= header.line or not (filled := _filled(cells)):
            continue
        if filled[-1] >= width:
            title = f" If line {header.line} is a title, put an empty line after it." if width == 1 else ""
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {width}. "
                f"Put quotes around a cell that holds {header.separator!r}.{title}"
            )
        cells = [*cells, *[""] * width][:width] if len(cells) != width else cells
        # Joining two exports repeats the header. In a single column, the name may just be a value.
        if width == 1 or any(
            str(cell).strip() != name for cell, name in zip(cells, header.names, strict=True)
        ):
            rows.append((line, cells))
    return header, rows


def refuse_large(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Give a part of it.")


def refuse_repeats(where: str, names: Iterable[str]) -> None:
    """Names that differ only in letter case are the same to SQL, so they count as repeats."""
    if repeated := [name for name, count in Counter(map(str.lower, names)).items() if name and count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}. Rename one.")


def _read_delimited(path: Path, required: Columns | None) -> tuple[Header, list[Record]]:
    text = read_text(path)
    if fenced := _FENCED.fullmatch(text):
        text = fenced["table"]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    # A title may hold a stray quote, so the header is looked for line by line.
    lines = list(enumerate(islice(io.StringIO(text), _HEADER_WITHIN), start=1))
    tops = {
        separator: [
            (n, next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for n, line in lines
        ]
        for separator in _SEPARATORS
    }
    line, separator, _ = _find_header(path, tops, required)
    text = text.split("\n", line - 1)[-1]
    # Spaces after a separator are padding only in a file whose header has them too.
    padded = bool(required) or f"{separator} " in lines[line - 1][1]
    try:
        records = _records(path, text, line, delimiter=separator, skipinitialspace=padded)
    except InputError:
        # Many programs write tab-separated files with no quoting, so that a quote is just a character.
        records = _records(path, text, line, delimiter=separator, quoting=csv.QUOTE_NONE)
        if separator != "\t" or len({len(cells) for _, cells in records if _filled(cells)}) > 1:
            raise
    return Header(line, separator, [cell.strip() for cell in records[0][1]]), records


def _records(path: Path, text: str, first_line: int, **dialect: Any) -> list[Record]:
    reader = csv.reader(io.StringIO(text), strict=True, **dialect)
    records: list[Record] = []
    line = first_line
    try:
        for cells in reader:
            records.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed where its cell ends ({error}). "
            "Put quotes around the whole cell, and double those inside it."
        ) from None
    return records


def _filled(cells: Sequence[object]) -> list[int]:
    return [position for position, cell in enumerate(cells) if str(cell).strip()]


def _find_header(path: Path, tops: Mapping[str, list[Record]], required: Columns | None) -> Header:
    """`tops` holds the first lines of the file, as each separator would split them."""
    candidates = [
        Header(line, separator, [str(cell).strip() for cell in cells])
        for separator, top in tops.items()
        for line, cells in (top if required else _after_titles(top)[:1])
    ]
    if not required:
        if not candidates:
            raise InputError(f"{path} is empty. It needs a row of column names, and rows below that.")
        return max(candidates, key=lambda header: len(_filled(header.names)))
    fewest_missing = list(required)
    for header in sorted(candidates, key=lambda header: header.line):
        names = _column_names(header.names, required)
        missing = [column for column in required if column not in names]
        if not missing:
            return header
        fewest_missing = min(fewest_missing, missing, key=len)
    wanted = "; ".join(" or ".join(dict.fromkeys((column, *required[column]))) for column in fewest_missing)
    raise MissingColumns(
        f"{path}: no header in the first {_HEADER_WITHIN} lines has these columns: {wanted}. "
        "Add or rename them, and separate columns with commas, semicolons or tabs."
    )


def _after_titles(top: list[Record]) -> list[Record]:
    """The filled rows from the header on, for a table whose column names are not known.

    A wider row is taken for the header only on a clear sign, since it could also be a row with a comma
    too many: it names an id, an empty line sets it apart, or each row above is a comment or a lone heading.
    """
    rows = [(line, cells) for line, cells in top if _filled(cells)]
    for index, (line, cells) in enumerate(rows[:-1]):
        above, columns = [row for _, row in rows[:index]], _filled(cells)
        titles = [row for row in above if not _COMMENT.match(str(row[0]))]
        if (
            not above
            or _COMMENT.match(str(cells[0]))
            or any(len(_filled(row)) >= len(columns) for row in titles)
        ):
            continue
        names_an_id = "id" in (str(cell).strip().lower() for cell in cells)
        below = [len(_filled(row)) for _, row in rows[index + 1 :]]
        set_apart = rows[index - 1][0] < line - 1 and len(titles) <= _MOST_TITLES
        headings = all(len(row) == len(cells) and _filled(row)[-1] <= columns[0] for row in titles)
        if names_an_id or ((set_apart or headings) and median_high(below) > 1):
            return rows[index:]
    return rows


def _column_names(header: Sequence[str], columns: Columns) -> list[str]:
    """The header in lower case, with each of `columns` under its own name."""
    names = [cell.lower() for cell in header]
    folded = [fold(name) for name in names]
    for column, aliases in columns.items():
        found = next((name for name in map(fold, (column, *aliases)) if name in folded), None)
        names = [column if key == found else name for name, key in zip(names, folded, strict=True)]
    return names


def fold(name: str) -> str:
    """A column's name without letter case, spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]", "", name.lower())


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that seems guarded."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
