"""What a database says about itself: the row of `replay_state`."""

from dataclasses import astuple, dataclass, field
from importlib.metadata import version

import duckdb

from ..ledger.log.format import START, Position

LOADER = f"studyledger {version('studyledger')}, DuckDB {duckdb.__version__}"


@dataclass(frozen=True)
class Loaded:
    """The columns are described in stored.sql. The defaults are those of a database with no events."""

    bytes: int = START.offset
    seq: int = START.seq
    hash: str = START.hash
    checksums: list[str] = field(default_factory=list[str])
    simulated: bool = False
    loader: str = LOADER
    views: str = ""

    @property
    def position(self) -> Position:
        return Position(self.bytes, self.seq, self.hash)


def read_state(db: duckdb.DuckDBPyConnection) -> Loaded | None:
    """None unless this version of the software wrote it."""
    try:
        rows = db.execute("FROM replay_state WHERE loader = ?", [LOADER]).fetchall()
        return Loaded(*rows[0]) if len(rows) == 1 else None
    except (duckdb.Error, TypeError):
        return None


def write_state(db: duckdb.DuckDBPyConnection, state: Loaded) -> None:
    db.execute("DELETE FROM replay_state")
    db.execute("INSERT INTO replay_state VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(state))
