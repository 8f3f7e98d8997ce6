"""Whether the derived files of a package are those that its ledger gives."""

import csv
import glob
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ...ledger.log.format import MAX_EVENT_BYTES
from ...ledger.study.code import StudyCode
from ...ledger.study.rows import unguard
from ...ledger.study.unpacking import registered_files
from ...replay.names import literal
from ...replay.query import write_rows
from ...schemas.errors import InputError
from ...schemas.wording import listed
from ..analysis import audited_tables
from ..auditor.checks import Audited
from ..auditor.findings import Check, Deviation, violation
from .tables import FORMATS, Db, file_of, tables_of, write_table

STUDY, TABLES = "study", "tables"

_LONG_FRACTION = re.compile(r"\d+\.\d{9,}")


def check_package(
    folder: Path, ledger: Path, code: StudyCode | None, audited: Audited
) -> tuple[Check, list[Deviation]]:
    """Compare the tables and the study's files in a package with those that its ledger gives."""
    if not (folder / TABLES).is_dir():
        raise InputError(f"{folder} has no folder {TABLES}, so it is not a package that `publish` wrote.")
    with audited_tables(ledger, audited, code) as db:
        wrong = list(_differing_tables(db, folder / TABLES))
    files = study_files(ledger, code) if audited.audit.study else {}
    wrong += [
        folder / STUDY / name
        for name in files
        if _content(folder / STUDY / name) != _with_line_feeds(files[name])
    ]
    checked = Check("the package's tables and study files", True)
    names = listed([file.relative_to(folder).as_posix() for file in wrong])
    found = [violation("package", [], f"These files of the package are not what the ledger gives: {names}.")]
    return checked, found if wrong else []


def study_files(ledger: Path, code: StudyCode | None) -> dict[str, bytes]:
    """What `unpack` writes. A ledger of release 0.1.0 does not hold its study's file, so that is added."""
    return {**(code.files if code and not code.folder else {}), **registered_files(ledger)}


def _differing_tables(db: Db, folder: Path) -> Iterator[Path]:
    """The files in a package's folder of tables that do not hold what the ledger's tables hold."""
    names = {file_of(folder, name, format): name for name in tables_of(db) for format in FORMATS}
    with TemporaryDirectory(prefix="studyledger-") as scratch:
        given, derived = Path(scratch, "given.csv"), Path(scratch, "derived.csv")
        for file in sorted(file for file in folder.glob("*") if file.suffix[1:] in FORMATS):
            try:
                columns, rows = _read(_as_csv(file, given) if file.suffix == ".parquet" else file)
                write_table(db, names[file], columns, derived)
                if _read(derived) != (columns, rows):
                    yield file
            except (KeyError, duckdb.Error, UnicodeError, csv.Error):
                yield file


def _content(file: Path) -> bytes | None:
    return _with_line_feeds(file.read_bytes()) if file.is_file() else None


def _with_line_feeds(content: bytes) -> bytes:
    """Git on Windows changes line ends, and that is no other file."""
    return content.replace(b"\r\n", b"\n")


def _as_csv(parquet: Path, target: Path) -> Path:
    with duckdb.connect() as db, target.open("wb") as file:
        write_rows(
            db,
            f"FROM read_parquet({literal(glob.escape(str(parquet)))}, hive_partitioning = false)",
            "csv",
            file,
        )
    return target


def _read(file: Path) -> tuple[list[str], Counter[int]]:
    """The columns, and the rows in any order. The last digits of a sum may differ between machines."""
    csv.field_size_limit(MAX_EVENT_BYTES)
    with file.open(encoding="utf-8-sig") as text:
        rows = csv.reader(text)
        columns = [unguard(name) for name in next(rows, list[str]())]
        return columns, Counter(hash(tuple(map(_rounded, row))) for row in rows)


def _rounded(cell: str) -> str:
    return _LONG_FRACTION.sub(lambda number: f"{float(number[0]):.8g}", cell)
