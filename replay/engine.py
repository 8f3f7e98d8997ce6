"""Bring the tables up to date with a ledger."""

from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from ..ledger.log.disk import LockHeld, NoLocks
from ..ledger.log.format import Position
from ..ledger.log.reader import StrPath, open_ledger
from ..ledger.log.verify import verify
from ..ledger.study.code import StudyCode, StudySource, open_study
from ..schemas.errors import InputError
from . import cache, views
from .checksums import checksums
from .load import load
from .state import Loaded, read_state, write_state


@dataclass(frozen=True)
class Tables:
    db: duckdb.DuckDBPyConnection
    events: int
    head: str
    simulated: bool
    added: int
    """The events that were verified and loaded just now."""
    file: Path | None = None
    """None for a private database."""
    obstacle: str | None = None
    """Why the file could not be used."""


def open_tables(
    path: StrPath,
    *,
    db: StrPath | None = None,
    until: int | None = None,
    study: StudySource = None,
    trust_code: bool = False,
    rebuild: bool = False,
) -> duckdb.DuckDBPyConnection:
    """A connection to the tables of the ledger at `path`, as it is now or was at event `until`.

    The tables are cached in `db`, by default beside the ledger, and the connection is then read-only. `study`
    names a user's study file, and `trust_code` executes the one in the ledger.
    `rebuild` verifies every line and trusts no cache. With `until` or `rebuild` no
    file is touched unless `db` is given.
    """
    return replay(path, db=db, until=until, study=study, trust_code=trust_code, rebuild=rebuild).db


def bare_tables(ledger: Path, until: int | None, own: StudyCode | None) -> duckdb.DuckDBPyConnection:
    """Private tables for a caller that has checked the study's files itself."""
    return _Job(ledger, until, own).privately().db


def default_file(ledger: Path) -> Path:
    return ledger.with_suffix(".duckdb")


def replay(
    path: StrPath,
    *,
    db: StrPath | None = None,
    until: int | None = None,
    study: StudySource = None,
    trust_code: bool = False,
    rebuild: bool = False,
) -> Tables:
    """Like `open_tables`, and says what was done."""
    if until is not None and until < 1:
        raise InputError(f"until is {until}, but events are numbered from 1.")
    own = open_study(path, study, trust_code)
    job = _Job(Path(path), until, own)
    if db is None and (rebuild or until):
        tables = job.privately()
    else:
        try:
            tables = job.in_file(Path(db or default_file(job.ledger)).resolve(), rebuild)
        except cache.NotOurCache as error:
            if db is not None:
                raise InputError(f"{error}, so it was left alone. Name another file with --db.") from error
            tables = replace(job.privately(), obstacle=str(error))
        except (cache.Unavailable, LockHeld, NoLocks, OSError, duckdb.Error) as error:
            tables = replace(job.privately(), obstacle=str(error))
    if job.own:
        views.warn_if_unregistered(tables.db, job.own)
    return tables


@dataclass(frozen=True)
class _Job:
    ledger: Path
    until: int | None
    own: StudyCode | None

    def privately(self) -> Tables:
        start, end = self._verified(None)
        db = cache.private()
        try:
            state = self._update(db, start, end)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise InputError(
                f"There is no room for the tables of {self.ledger}. Set TMPDIR. {error}"
            ) from error
        return Tables(db, state.seq, state.hash, state.simulated, added=state.seq)

    def in_file(self, file: Path, rebuild: bool) -> Tables:
        cached = wanted_views = None
        if cache.is_sealed(file):
            with cache.connect(file) as db:
                if cached := read_state(db):
                    wanted_views = views.fingerprint(db, self.own)
        start, end = self._verified(None if rebuild else cached)
        state = start
        if start is not cached:
            with cache.rebuilding(file) as db:
                state = self._update(db, start, end)
        elif end.seq > start.seq or start.views != wanted_views:
            with cache.writing(file) as db:
                _expect(db, start, file)
                state = self._update(db, start, end)
        db = cache.connect(file)
        _expect(db, state, file)
        return Tables(db, state.seq, state.hash, state.simulated, added=end.seq - start.seq, file=file)

    def _verified(self, cached: Loaded | None) -> tuple[Loaded, Position]:
        """Where to go on from, which is `cached` only if the ledger still begins so, and where to stop."""
        start = cached if cached and self._begins_with(cached) else Loaded()
        checked = verify(self.ledger, start=start.position, until=self.until)
        checked.require()
        if self.until and checked.events < self.until:
            raise InputError(f"{self.ledger} has no event {self.until}: its last is {checked.events}.")
        return start, checked.end

    def _begins_with(self, cached: Loaded) -> bool:
        with open_ledger(self.ledger) as file:
            file.seek(cached.bytes - 1)
            edge = file.read(2)
        # A last line that had no line end may have been continued since.
        ends_there = edge.startswith(b"\n") or len(edge) == 1
        if not ends_there or (self.until or cached.seq) < cached.seq:
            return False
        return checksums(self.ledger, cached.bytes) == cached.checksums

    def _update(self, db: duckdb.DuckDBPyConnection, start: Loaded, end: Position) -> Loaded:
        state = load(db, self.ledger, start, end)
        db.begin()
        wanted_views = views.fingerprint(db, self.own)
        if state.views != wanted_views:
            if state.views:
                views.drop(db)
            views.define(db, self.own)
        state = replace(state, views=wanted_views)
        write_state(db, state)
        db.commit()
        return state


def _expect(db: duckdb.DuckDBPyConnection, state: Loaded, file: Path) -> None:
    """Another process may have got in between, or this one may still hold a file that has been replaced."""
    if read_state(db) != state:
        db.close()
        raise cache.Unavailable(f"{file} is open elsewhere")
