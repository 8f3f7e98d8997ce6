"""The cells of one sheet of an Excel or OpenDocument workbook."""

from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from ...schemas.errors import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

MAX_UNPACKED_BYTES = 512 * 2**20
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Record = tuple[int, list[Any]]
"""The line or row where a record starts, from 1, and its cells."""


def is_workbook(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _SIGNATURES


def read_sheet(path: Path, name: str | None) -> list[Record]:
    """The named sheet, or else the only visible one that holds anything. An empty cell is empty text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB. Split it."
                    )
        with open(path, "rb") as file:
            return _records(path, _choose(path, CalamineWorkbook.from_filelike(file), name))
    except (CalamineError, BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). If it is an archive, unpack it. "
            "Otherwise save it again, without a password."
        ) from None


def _choose(path: Path, workbook: "CalamineWorkbook", name: str | None) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if name is not None:
        if name not in workbook.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}. It has {_listed(workbook.sheet_names)}.")
        return _load(workbook, name)
    visible = (
        _load(workbook, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in visible if sheet.height]
    if not filled:
        raise InputError(f"{path} is empty. It needs a row of column names, and rows below that.")
    if len(filled) > 1:
        raise InputError(
            f"{path} has several sheets: {_listed([sheet.name for sheet in filled])}. "
            "Name one with the `sheet` setting, or save it as a file of its own."
        )
    return filled[0]


def _load(workbook: "CalamineWorkbook", name: str) -> "CalamineSheet":
    from python_calamine import MergedCellsNotSupported

    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _records(path: Path, sheet: "CalamineSheet") -> list[Record]:
    from python_calamine import CellError, MergedCellsNotLoaded, MergedCellsNotSupported

    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    try:
        merged = sheet.merged_cell_ranges
    except (MergedCellsNotLoaded, MergedCellsNotSupported):
        merged = []
    # A cell that is merged down over several rows belongs to each of them.
    for (first, column), (last, last_column) in merged:
        spanned = rows[first - top : last - top + 1] if first >= top and column == last_column else []
        for row in spanned if 0 <= column - left < sheet.width else []:
            row[column - left] = spanned[0][column - left]
    records: list[Record] = []
    for number, row in enumerate(rows, start=top + 1):
        if error := next((cell for cell in row if isinstance(cell, CellError)), None):
            raise InputError(
                f"{path}, line {number}: a cell shows the error {error.value}. Mend or clear it."
            )
        records.append((number, [_as_shown(cell) for cell in row]))
    return records


def _as_shown(cell: object) -> object:
    """A spreadsheet keeps every number as a float, and shows 15 digits of it."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else float(f"{cell:.15g}")
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return str(cell) if isinstance(cell, date | time | timedelta) else cell
