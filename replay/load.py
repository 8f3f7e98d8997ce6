"""Copy a verified range of a ledger into `events`, in bulk."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..ledger.log.format import LINE_LIMIT, BrokenLedger, Position
from ..ledger.log.reader import open_ledger, read_events, seek_line
from ..ledger.steps.state import MARKS_THE_LEDGER
from .checksums import checksums, pieces
from .state import State

BATCH_BYTES = 256 << 20
MEMORY_BYTES = 900 << 20

_MARK = b'"simulated":true'
_LINES = """read_ndjson(
    $file, maximum_object_size = $longest, hive_partitioning = false,
    columns = {seq: 'BIGINT', time: 'VARCHAR', type: 'VARCHAR', key: 'VARCHAR', data: 'JSON', hash: 'VARCHAR'}
)"""
_INSERT = f"""
INSERT INTO events SELECT seq, TRY_CAST(time AS TIMESTAMP), type, key, data, hash FROM {_LINES}
WHERE type IS NOT NULL AND starts_with(data, '{{')
"""
_SIMULATED = f"""
SELECT seq FROM {_LINES} WHERE type IN {MARKS_THE_LEDGER} AND (data -> 'simulated')::VARCHAR = 'true' LIMIT 1
"""
_LOADED = "SELECT count(*), any_value(hash) FILTER (seq = $last) FROM events WHERE seq > $before"


def load(db: duckdb.DuckDBPyConnection, ledger: Path, state: State, end: Position) -> State:
    """Add the events between `state` and `end`, and return the state that describes the result."""
    if end.seq == state.seq:
        return state
    # A notebook would show a bar for each batch. One without ipywidgets has none, and refuses the setting.
    if db.execute("SELECT current_setting('enable_progress_bar')").fetchone() == (True,):
        db.execute("SET enable_progress_bar = false")
    sums, simulated = checksums(ledger, end.offset, known=state.checksums), state.simulated
    # DuckDB reads whole files and takes a path as a pattern. A copy shows it the verified bytes alone.
    with TemporaryDirectory(prefix="studyledger-") as folder:
        batch = Path(folder, "batch.jsonl")
        for start, stop in _batches(ledger, state.bytes, end.offset):
            longest, marked = _copy(ledger, start, stop, batch)
            # DuckDB needs room for several copies of a line. Whatever else does not fit, it moves to disk.
            db.execute("SET memory_limit = ?", [f"{MEMORY_BYTES + 16 * longest} bytes"])
            lines = {"file": glob.escape(str(batch)), "longest": longest}
            try:
                db.execute(_INSERT, lines)
            except duckdb.InvalidInputException as error:
                raise _unreadable(ledger, state.position, end) from error
            if marked and not simulated:
                simulated = bool(db.execute(_SIMULATED, lines).fetchall())
    loaded = db.execute(_LOADED, {"before": state.seq, "last": end.seq}).fetchone()
    db.execute("RESET memory_limit")  # A commit or a query holds 2,048 rows at once, however long.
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


def _copy(ledger: Path, start: int, stop: int, target: Path) -> tuple[int, bool]:
    """Copy a range of bytes. Returns a length that no line exceeds, and whether any may be simulated."""
    longest = unbroken = 0
    marked, before = False, b""
    with target.open("wb") as file:
        for piece in pieces(ledger, start, stop):
            unbroken += file.write(piece)
            longest = max(longest, unbroken)
            if b"\n" in piece:
                unbroken = len(piece)
            marked = marked or _MARK in piece or _MARK in before + piece[: len(_MARK)]
            before = piece[-len(_MARK) :]
    return longest, marked


def _unreadable(ledger: Path, start: Position, end: Position) -> BrokenLedger:
    """A line can be chained correctly and still be no event. The reader then raises, and names it."""
    for _ in read_events(ledger, start=start, end=end):
        pass
    return BrokenLedger(
        f"{ledger} changed while it was read, or a line repeats a field. Try again, or audit it."
    )
