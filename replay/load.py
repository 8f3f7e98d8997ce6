"""Copy a verified range of a ledger into `events`, in bulk."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..ledger.log.format import LINE_LIMIT, BrokenLedger, Position
from ..ledger.log.reader import open_ledger, read_events, seek_line
from ..ledger.steps.state import IMPORTED, MARKS_THE_LEDGER
from .checksums import checksums, pieces
from .state import Loaded

BATCH_BYTES = 128 << 20
"""Each batch is committed by itself, since a commit holds 2,048 rows in memory at once, however long."""
MEMORY_BYTES = 900 << 20
_LONG_LINE_BYTES, _LONG_MEAN_BYTES = 64 << 10, 3 << 10
_SAMPLE_EVERY_BYTES = 1 << 20

_INSERT = """
INSERT INTO events SELECT seq, TRY_CAST(time AS TIMESTAMP), type, key, data, hash
FROM read_ndjson(
    $file, maximum_object_size = $longest, hive_partitioning = false,
    columns = {seq: 'BIGINT', time: 'VARCHAR', type: 'VARCHAR', key: 'VARCHAR', data: 'JSON', hash: 'VARCHAR'}
)
WHERE seq <= $last AND type IS NOT NULL AND starts_with(data, '{')
"""
_SIMULATED = f"""
SELECT seq FROM events
WHERE seq > $before AND (type IN {MARKS_THE_LEDGER} OR suffix(type, '{IMPORTED}'))
    AND (data -> 'simulated')::VARCHAR = 'true' LIMIT 1
"""
_COUNTED = "SELECT count(*), any_value(hash) FILTER (seq = $last) FROM events WHERE seq > $before"


def load(db: duckdb.DuckDBPyConnection, ledger: Path, state: Loaded, end: Position) -> Loaded:
    """Add the events between `state` and `end`, and return the state that describes the result."""
    if end.seq == state.seq:
        return state
    # A notebook would show a bar for each batch. One without ipywidgets has none, and refuses the setting.
    if db.execute("SELECT current_setting('enable_progress_bar')").fetchone() == (True,):
        db.execute("SET enable_progress_bar = false")
    sums, sampled = checksums(ledger, end.offset, known=state.checksums), _longest_sampled(ledger, state, end)
    longest = sampled + _SAMPLE_EVERY_BYTES
    short = sampled < _LONG_LINE_BYTES and end.offset < end.seq * _LONG_MEAN_BYTES
    [(usual,)] = db.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
    # DuckDB needs room for several copies of a line. Whatever else does not fit, it moves to disk.
    _limit_memory(db, min(usual, MEMORY_BYTES if short else MEMORY_BYTES // 2) + 16 * longest)
    # DuckDB takes a path as a pattern, so it gets a link or a copy with a plain name.
    with TemporaryDirectory(prefix="studyledger-") as folder:
        if not (short and not state.seq and _insert_whole(db, ledger, end, longest, Path(folder, "link"))):
            _insert_batches(db, ledger, state.position, end, longest, Path(folder, "batch"))
    _limit_memory(db, usual)  # A query holds 2,048 rows at once too.
    counted = db.execute(_COUNTED, {"before": state.seq, "last": end.seq}).fetchone()
    if counted != (end.seq - state.seq, end.hash):
        raise _unreadable(ledger, state.position, end)
    if state.seq and end.offset < end.seq * _LONG_LINE_BYTES // 4:
        db.execute("RESET max_vacuum_tasks")  # Unmerged, each catching up would take a block of its own.
    simulated = state.simulated or bool(db.execute(_SIMULATED, {"before": state.seq}).fetchall())
    return replace(state, bytes=end.offset, seq=end.seq, hash=end.hash, checksums=sums, simulated=simulated)


def _limit_memory(db: duckdb.DuckDBPyConnection, size: int) -> None:
    db.execute("SET memory_limit = ?", [f"{size} bytes"])


def _longest_sampled(ledger: Path, state: Loaded, end: Position) -> int:
    """The longest way to a line end from evenly spaced bytes. No line is longer than that and their gap."""
    with ledger.open("rb") as file:
        longest = 0
        for start in range(state.bytes, end.offset, _SAMPLE_EVERY_BYTES):
            if start >= file.tell():
                file.seek(start)
                longest = max(longest, len(file.readline(LINE_LIMIT)))
        return longest


def _insert(db: duckdb.DuckDBPyConnection, file: Path, end: Position, longest: int) -> None:
    db.execute(_INSERT, {"file": glob.escape(str(file)), "longest": longest, "last": end.seq})


def _insert_whole(
    db: duckdb.DuckDBPyConnection, ledger: Path, end: Position, longest: int, link: Path
) -> bool:
    """Let DuckDB read the ledger itself, which saves a third of the time. False if it could not."""
    # It refuses a BOM, and half a line that a writer has just begun. Windows may refuse the link.
    with suppress(duckdb.InvalidInputException, OSError):
        if ledger.stat().st_size == end.offset:
            link.symlink_to(ledger.resolve())
            _insert(db, link, end, longest)
            return True
    return False


def _insert_batches(
    db: duckdb.DuckDBPyConnection, ledger: Path, start: Position, end: Position, longest: int, copy: Path
) -> None:
    """DuckDB reads whole files. Copies show it the verified bytes alone."""
    with copy.open("wb") as batch:
        for first, stop in _batches(ledger, start.offset, end.offset):
            batch.seek(0)  # Writing over the last batch is quicker than taking new pages.
            batch.writelines(pieces(ledger, first, stop))
            batch.truncate()
            try:
                _insert(db, copy, end, longest)
            except duckdb.InvalidInputException as error:
                raise _unreadable(ledger, start, end) from error


def _batches(ledger: Path, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a range of bytes between lines."""
    with open_ledger(ledger) as file:
        start = seek_line(file, start)
        while start < end:
            stop = file.seek(start + BATCH_BYTES) + len(file.readline(LINE_LIMIT))
            yield start, min(stop, end)
            start = stop


def _unreadable(ledger: Path, start: Position, end: Position) -> BrokenLedger:
    """A line can be chained correctly and still be no event. The reader then raises, and names it."""
    for _ in read_events(ledger, start=start, end=end):
        pass
    return BrokenLedger(
        f"{ledger} changed while it was read, or a line repeats a field. Try again, or audit it."
    )
