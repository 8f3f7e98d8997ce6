"""The database file: a cache that is trusted only as studyledger left it, and replaced only if it is ours."""

import os
import time
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import duckdb

from ..ledger.log import disk
from ..schemas.errors import InputError
from .state import State, read_state
from .views import packaged_sql

# Choosing a compression for long text takes twice as long as all the rest of a replay.
_LOADING: dict[str, Any] = {"force_compression": "uncompressed"}
_PROCESS = uuid.uuid4()


class Foreign(InputError):
    """The file is not a cache of ours, or not only that."""


class Unavailable(InputError):
    """The file cannot be used just now."""


def _spill(name: object) -> dict[str, Any]:
    """Where DuckDB puts what memory cannot hold. It makes and removes the folder itself."""
    return {"temp_directory": str(Path(gettempdir(), f"studyledger-{uuid.uuid5(_PROCESS, repr(name))}"))}


def private() -> duckdb.DuckDBPyConnection:
    """An empty database that ends with its connection."""
    return duckdb.connect(config=_LOADING | _spill(uuid.uuid4())).execute(packaged_sql("stored.sql"))


def connect(file: Path, *, write: bool = False) -> duckdb.DuckDBPyConnection:
    # Readers of one file in one process share a database, so their settings must be equal.
    config = (_LOADING if write else {}) | _spill((os.getpid(), file))
    try:
        # Without the prefix DuckDB guesses the kind of file, and opens CSV or SQLite too.
        return duckdb.connect(f"duckdb:{file}", read_only=not write, config=config)
    except duckdb.Error as error:
        if "not a valid DuckDB database" in str(error):
            raise Foreign(f"{file} is not a DuckDB database") from error
        if "lock" in str(error) or not isinstance(error, duckdb.IOException):
            raise Unavailable(f"{file} is open elsewhere") from error
        raise Unavailable(
            f"{file} cannot be opened; if it is a damaged cache, delete it ({error})"
        ) from error


def exists(file: Path) -> bool:
    return file.exists() and not (file.is_file() and file.stat().st_size == 0)


def trusted_state(db: duckdb.DuckDBPyConnection, file: Path) -> State | None:
    """The file's state, or None if the file must be rebuilt."""
    tables = {
        name
        for (name,) in db.execute("SELECT table_name FROM duckdb_tables() WHERE NOT temporary").fetchall()
    }
    if "replay_state" not in tables:
        raise Foreign(f"{file} is a database that studyledger did not make")
    if others := sorted(tables - {"events", "replay_state"}):
        raise Foreign(f"{file} holds tables that studyledger did not make ({', '.join(others)})")
    state = read_state(db)
    found = file.stat()
    sealed = state and state.seal == _seal(file, found.st_mtime_ns) and not _journal(file).exists()
    return state if sealed else None


def _seal(file: Path, modified_ns: int) -> str:
    return f"{file.stat().st_ino}/{modified_ns}"


def _journal(file: Path) -> Path:
    return Path(f"{file}.wal")


@contextmanager
def writing(file: Path) -> Generator[tuple[duckdb.DuckDBPyConnection, str]]:
    """One transaction, and the seal that it must store.

    Afterwards the file's modification time is set back to the one in the seal. Any later write, by a user's
    query or by a replay that is killed, moves that time, and so does a copy.
    """
    modified_ns = (int(time.time()) // 2 - 2) * 2 * 10**9  # Some file systems keep even seconds only.
    with connect(file, write=True) as db:
        db.begin()
        yield db, _seal(file, modified_ns)
        db.commit()
        db.checkpoint()
    os.utime(file, ns=(modified_ns, modified_ns))


@contextmanager
def rebuilding(file: Path) -> Generator[tuple[duckdb.DuckDBPyConnection, str]]:
    """Like `writing`, on an empty database that takes the file's place when it is complete."""
    if exists(file):
        connect(file, write=True).close()  # Whoever has the old file open would go on seeing it.
    partial = Path(f"{file}.partial")
    with disk.exclusive(Path(f"{file}.lock")):
        try:
            _remove(partial)
            with writing(partial) as (db, seal):
                yield db.execute(packaged_sql("stored.sql")), seal
            _journal(file).unlink(missing_ok=True)
            partial.replace(file)
        finally:
            _remove(partial)


def _remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _journal(file).unlink(missing_ok=True)
