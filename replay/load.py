"""Copy a verified range of a ledger into `events`, in bulk."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..ledger.log.format import LINE_LIMIT, BrokenLedger, Position
from ..ledger.log.reader import open_ledger, read_events, seek_line
from .checksums import checksums, pieces
from .state import State

BATCH_BYTES = 256 << 20

_INSERT = """
INSERT INTO events
SELECT seq, TRY_CAST(time AS TIMESTAMP), type, key, data, hash FROM read_ndjson(
    ?, maximum_object_size = ?, hive_partitioning = false,
    columns = {seq: 'BIGINT', time: 'VARCHAR', type: 'VARCHAR', key: 'VARCHAR', data: 'JSON', hash: 'VARCHAR'}
)
"""
_LOADED = """
SELECT
    count(*) FILTER (type IS NOT NULL AND starts_with(data, '{')),
    any_value(hash) FILTER (seq = $last),
    count(*) FILTER (
        CASE WHEN contains(data, '"simulated":true') THEN (data -> 'simulated')::VARCHAR = 'true' END
    )
FROM events WHERE seq > $before
"""


def load(db: duckdb.DuckDBPyConnection, ledger: Path, state: State, end: Position) -> State:
    """Add the events between `state` and `end`, and return the state that describes the result."""
    if end.seq == state.seq:
        return state
    sums = checksums(ledger, end.offset, known=state.checksums, known_size=state.bytes)
    # DuckDB reads whole files and takes a path as a pattern. A copy shows it the verified bytes alone.
    with TemporaryDirectory(prefix="studyledger-") as folder:
        batch = Path(folder, "batch.jsonl")
        for start, stop in _batches(ledger, state.bytes, end.offset):
            with batch.open("wb") as file:
                file.writelines(pieces(ledger, start, stop))
            try:
                db.execute(_INSERT, [glob.escape(str(batch)), min(stop - start, LINE_LIMIT) + 1024])
            except duckdb.InvalidInputException as error:
                raise _unreadable(ledger, state.position, end) from error
    count, head, simulated = db.execute(_LOADED, {"before": state.seq, "last": end.seq}).fetchall()[0]
    if (count, head) != (end.seq - state.seq, end.hash):
        raise _unreadable(ledger, state.position, end)
    simulated = state.simulated or simulated > 0
    return replace(state, bytes=end.offset, seq=end.seq, hash=end.hash, checksums=sums, simulated=simulated)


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
