"""The report inside the viewer. It is made when it is first asked for, and again if the ledger has grown."""

from collections.abc import Callable
from pathlib import Path
from threading import Lock

from ...ledger.log.tail import file_state
from ...ledger.study.code import StudyCode


class Report:
    def __init__(self, ledger: Path, code: Callable[[], StudyCode | None], folder: Path) -> None:
        self._ledger, self._code, self._file = ledger, code, folder / "report.html"
        self._seen: object = None
        self._has_ended = False
        self._lock = Lock()

    def page(self) -> bytes | None:
        """None if its own audit finds that the study has not ended."""
        from ..report.page import write_report

        with self._lock:
            if (seen := file_state(self._ledger)) != self._seen:
                audit, _ = write_report(self._ledger, self._file, study=self._code())
                self._seen, self._has_ended = seen, audit.state != "unfinished"
            return self._file.read_bytes() if self._has_ended else None
