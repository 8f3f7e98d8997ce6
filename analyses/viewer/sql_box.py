"""Queries from the page, on tables that are kept in the viewer's own folder and catch up with the ledger."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import duckdb

from ...ledger.log.tail import file_state
from ...ledger.study.code import StudyCode
from ...replay.engine import replay
from ...replay.query import LISTING
from ...schemas.errors import InputError, StudyLedgerError
from ..display.text import Column

SECONDS = 10
_WORKER = Path(__file__).with_name("sql_worker.py")
_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass(frozen=True)
class QueryResult:
    columns: list[Column]
    is_cut: bool
    """Whether there are more rows."""


class SqlBox:
    def __init__(self, ledger: Path, code: Callable[[], StudyCode | None], folder: Path) -> None:
        self._ledger, self._code, self._file = ledger, code, folder / "tables.duckdb"
        self._listing: list[tuple[str, str | None, list[str]]] = []
        self._seen: object = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._lock = Lock()

    def prepare(self) -> None:
        """Load the tables ahead of the first query, which will meet and show any error again."""
        with suppress(OSError, StudyLedgerError, duckdb.Error):
            self.listing()

    def close(self) -> None:
        """End a query that is under way, and wait until nothing writes in the folder."""
        if worker := self._worker:
            worker.kill()
        with self._lock:
            self._is_closed = True

    def listing(self) -> list[tuple[str, str | None, list[str]]]:
        """Each table's name, comment and columns."""
        with self._lock:
            self._catch_up()
            return self._listing

    def ask(self, query: str) -> QueryResult:
        with self._lock:
            self._catch_up()
            printed = self._run_worker(query)
        found = json.loads(printed)
        if "error" in found:
            raise InputError(found["error"])
        columns = [
            Column(name, [row[place] for row in found["rows"]], bool(_NUMBER.fullmatch(type)))
            for place, (name, type) in enumerate(zip(found["columns"], found["types"], strict=True))
        ]
        return QueryResult(columns, found["is_cut"])

    def _catch_up(self) -> None:
        if self._is_closed:
            raise InputError("The viewer has ended.")
        if (seen := file_state(self._ledger)) != self._seen:
            tables = replay(self._ledger, db=self._file, study=self._code())
            with tables.db as db:
                if tables.file is None:
                    raise InputError(f"The tables cannot be kept in {self._file.parent}: {tables.obstacle}")
                self._listing, self._seen = db.execute(LISTING).fetchall(), seen

    def _run_worker(self, query: str) -> bytes:
        command, pipe = [sys.executable, "-P", _WORKER, self._file], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as worker:
            self._worker = worker
            try:
                printed, _ = worker.communicate(query.encode(), timeout=SECONDS)
            except subprocess.TimeoutExpired:
                worker.kill()
                raise InputError(
                    f"The query was stopped after {SECONDS} seconds. `studyledger sql` has no such limit."
                ) from None
        if worker.returncode:
            raise InputError("The query's process died, perhaps for lack of memory. Try `studyledger sql`.")
        return printed
