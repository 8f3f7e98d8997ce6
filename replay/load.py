"""Copy a verified range of a ledger into `events`, in bulk."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import duckdb

from ..ledger.log.format import LINE_LIMIT, BrokenLedger, Position
from ..ledger.log.reader import open_ledger, read_events, seek_line
from ..ledger.steps.state import MARKS_THE_LEDGER
from .checksums import checksums, pieces
from .state import Loaded

BATCH_BYTES = 128 << 20
"""Each batch is committed by itself, since a commit holds 2,048 rows in memory at once, however long."""
MEMORY_BYTES = 500 << 20
_LONG_LINE_BYTES = 16 << 10

_INSERT = """
INSERT INTO events SELECT seq, TRY_CAST(time AS TIMESTAMP), type, key, data, hash
FROM read_ndjson(
    $file, maximum_object_size = $longest, hive_partitioning = false,
    columns = {seq: 'BIGINT', time: 'VARCHAR', type: 'VARCHAR', key: 'VARCHAR', data: 'JSON', hash: 'VARCHAR'}
)
WHERE type IS NOT NULL AND starts_with(data, '{')
"""
_SIMULATED = f"""
SELECT seq FROM events WHERE seq > $before AND type IN {MARKS_THE_LEDGER} AND CASE
    WHEN contains(data, 'mulated":true') THEN (data -> 'simulated')::VARCHAR = 'true'
END LIMIT 1
"""
_COUNTED = "SELECT count(*), any_value(hash) FILTER (seq = $last) FROM events WHERE seq > $before"


def load(db: duckdb.DuckDBPyConnection, ledger: Path, state: Loaded, end: Position) -> Loaded:
    """Add the events between `state` and `end`, and return the state that describes the result."""
    if end.seq == state.seq:
        return state
    # A notebook would show a bar for each batch. One without ipywidgets has none, and refuses the setting.
    if db.execute("SELECT current_setting('enable_progress_bar')").fetchone() == (True,):
        db.execute("SET enable_progress_bar = false")
    sums, simulated = checksums(ledger, end.offset, known=state.checksums), state.simulated
    [(usual_limit,)] = db.execute("SELECT current_setting('memory_limit')").fetchall()
    before = state.seq
    # DuckDB reads whole files and takes a path as a pattern. A copy shows it the verified bytes alone.
    with TemporaryDirectory(prefix="studyledger-") as folder, open(Path(folder, "batch"), "wb") as batch:
        for start, stop in _batches(ledger, state.bytes, end.offset):
            longest = _copy(ledger, start, stop, batch)
            # DuckDB needs room for several copies of a line. Whatever else does not fit, it moves to disk.
            db.execute("SET memory_limit = ?", [f"{MEMORY_BYTES + 16 * longest} bytes"])
            try:
                [(added,)] = db.execute(
                    _INSERT, {"file": glob.escape(batch.name), "longest": longest}
                ).fetchall()
            except duckdb.InvalidInputException as error:
                raise _unreadable(ledger, state.position, end) from error
            simulated = simulated or bool(db.execute(_SIMULATED, {"before": before}).fetchall())
            before += added
    loaded = db.execute(_COUNTED, {"before": state.seq, "last": end.seq}).fetchone()
    db.execute("SET memory_limit = ?", [usual_limit])  # A query holds 2,048 rows at once too.
    if state.seq and end.offset < end.seq * _LONG_LINE_BYTES:
        db.execute(
            "RESET max_vacuum_tasks"
        )  # Unless they are merged, each catching up takes a block of its own.
    if loaded != (end.seq - state.seq, end.hash):
        raise _unreadable(ledger, state.position, end)
    return replace(state, bytes=end.offset, seq=end.seq, hash=end.hash, checksums=sums, simulated=simulated)


def _batches(ledger: Path, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a range of bytes between lines."""
    with open_ledger(ledger) as file:
        start = seek_line(file, start)
        while start < end:
            stop = file.seek(start + BATCH_BYTES) + len(file.readline(LINE_LIMIT))
            yield start, min(stop, end)
            start = stop


def _copy(ledger: Path, start: int, stop: int, batch: BinaryIO) -> int:
    """Put a range of bytes in `batch`, and return a length that no line exceeds."""
    longest = unbroken = batch.seek(0)  # Writing over the last batch is quicker than taking new pages.
    for piece in pieces(ledger, start, stop):
        unbroken += batch.write(piece)
        longest = max(longest, unbroken)
        if b"\n" in piece:
            unbroken = len(piece)
    batch.truncate()
    return longest


def _unreadable(ledger: Path, start: Position, end: Position) -> BrokenLedger:
    """A line can be chained correctly and still be no event. The reader then raises, and names it."""
    for _ in read_events(ledger, start=start, end=end):
        pass
    return BrokenLedger(
        f"{ledger} changed while it was read, or a line repeats a field. Try again, or audit it."
    )
