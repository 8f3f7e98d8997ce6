"""Follows a ledger as it grows, and keeps what the pages need to answer at once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

from ...ledger.cli.describe import MISSHAPEN, stands_out
from ...ledger.log.tail import file_state
from ...ledger.runner.lock import is_running
from ...ledger.runner.status import Status, status_of
from ...ledger.steps.state import State
from ...schemas.errors import StudyLedgerError
from ..transcripts.index import Index
from .pace import Speedometer, Throughput
from .search import Search

_ALSO_INCIDENTS = ("run.paused", "study.amended", "study.stopped")
_POLL_SECONDS = 0.05
_POLLS_BETWEEN_LOOKS = 5
"""A run that is killed writes nothing, so its lock and pace are looked at after this many polls."""


class Contents:
    """All that has been read of one ledger. It only grows, so pages can read it while it does."""

    def __init__(self, path: Path) -> None:
        self.index, self.state, self.speedometer = Index(path), State(), Speedometer()
        self.search = Search(self.index)
        self.seqs_by_type: defaultdict[str, array[int]] = defaultdict(lambda: array("L"))
        self.incidents = array("L")

    def read_on(self) -> None:
        for event, unit in self.index.read_on():
            self.speedometer.see(event, self.state)
            self.seqs_by_type[event.type].append(event.seq)
            if stands_out(event) or event.type in _ALSO_INCIDENTS:
                self.incidents.append(event.seq)
            # The audit names an event of the wrong shape. Here it is only listed.
            with suppress(*MISSHAPEN):
                self.state.apply(event.type, event.key, event.data)
            with suppress(*MISSHAPEN):
                self.search.add(event, unit)


@dataclass(frozen=True)
class RunSnapshot:
    """Where the run stood at the last look."""

    contents: Contents
    status: Status | None
    """None if the events that it is read from are misshapen."""
    pace: Throughput | None
    events: int
    problem: str
    """Why the rest of the file cannot be read."""

    @property
    def has_ended(self) -> bool:
        """Whether results may be shown. A recording has no conditions, and never ends."""
        return self.status is not None and self.status.stage not in ("running", "unfinished")


class Follower:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.loaded = Event()
        self.contents = Contents(path)
        self.moment = RunSnapshot(self.contents, None, None, 0, "")
        self._seen: object = None
        self._problem = ""

    def follow(self, ended: Event, when_loaded: Callable[[], None]) -> None:
        self._read_on()
        self._look()
        self.loaded.set()
        Thread(target=when_loaded, daemon=True).start()
        polls = 0
        while not ended.wait(_POLL_SECONDS):
            polls += 1
            if self._read_on() or (polls % _POLLS_BETWEEN_LOOKS == 0 and self._may_have_changed()):
                self._look()

    def _may_have_changed(self) -> bool:
        """Apart from the file."""
        return self.moment.pace is not None or is_running(self.path)

    def _look(self) -> None:
        contents, status = self.contents, None
        with suppress(OSError, StudyLedgerError, *MISSHAPEN):
            status = status_of(self.path, contents.state, contents.index.end)
        pace = contents.speedometer.pace(status) if status else None
        self.moment = RunSnapshot(contents, status, pace, len(contents.index.owners), self._problem)

    def _read_on(self) -> bool:
        """Returns whether the file has changed."""
        seen: object = "missing"
        with suppress(OSError):
            seen = file_state(self.path)
        if seen == self._seen:
            return False
        self._seen = seen
        if self._problem or not self._has_read_on():
            # The file may be another ledger now, or a mended copy.
            self.contents = Contents(self.path)
            self._has_read_on()
        return True

    def _has_read_on(self) -> bool:
        try:
            self.contents.read_on()
            self._problem = ""
        except (OSError, StudyLedgerError) as error:
            self._problem = str(error)
        return not self._problem


@contextmanager
def following(path: Path, *, when_loaded: Callable[[], None]) -> Generator[Follower]:
    follower, ended = Follower(path), Event()
    Thread(target=follower.follow, args=(ended, when_loaded), daemon=True).start()
    try:
        yield follower
    finally:
        ended.set()
