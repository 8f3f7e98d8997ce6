"""The raw events behind each deviation, as many as a page has room for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from ...ledger.log.format import START
from ...ledger.log.reader import read_lines
from ..auditor.findings import Deviation

DEVIATIONS = 100
EVENTS = 200
"""In all. Each deviation gets an equal share."""
LINE_BYTES = 20_000
_ALL_BYTES = 150_000


@dataclass(frozen=True)
class RawEvent:
    seq: int
    type: str
    time: str
    line: str
    """As it is in the ledger: the bytes that were hashed."""
    cut: int
    """Bytes of the line that are not shown."""


@dataclass(frozen=True)
class Evidence:
    deviation: Deviation
    events: Sequence[RawEvent]

    @property
    def queried(self) -> Sequence[int]:
        """The events that the page names in a query, where it cannot show them all."""
        return self.deviation.events[:200]


def gather(ledger: Path, db: DuckDBPyConnection, deviations: Sequence[Deviation]) -> list[Evidence]:
    """Violations come first in an audit, so they are the last to be left out."""
    listed = deviations[:DEVIATIONS]
    share = min(20, EVENTS // max(1, sum(bool(deviation.events) for deviation in listed)))
    wanted = [seq for deviation in listed for seq in deviation.events[:share]]
    found = _read(ledger, db, wanted, min(LINE_BYTES, _ALL_BYTES // max(1, len(wanted))))
    return [Evidence(each, [found[seq] for seq in each.events[:share] if seq in found]) for each in listed]


def _read(ledger: Path, db: DuckDBPyConnection, seqs: list[int], limit: int) -> dict[int, RawEvent]:
    query = """SELECT seq, type, left(time::VARCHAR, 19), hash FROM events
        WHERE seq IN (SELECT unnest(?::BIGINT[])) ORDER BY seq"""
    rows = db.execute(query, [seqs]).fetchall()
    labels = {seq: (type, time) for seq, type, time, _ in rows}
    end = START._replace(seq=rows[-1][0], hash=rows[-1][3]) if rows else START
    return {
        seq: RawEvent(seq, *labels[seq], line[:limit].decode(errors="replace"), max(0, len(line) - limit))
        for seq, (_, line) in enumerate(read_lines(ledger, end=end), 1)
        if seq in labels
    }
