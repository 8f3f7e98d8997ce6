"""The database file: a cache that is trusted only as this user left it, and replaced only if it is ours.

A file can come with a downloaded ledger, and hold any rows and any views. So what vouches for it, its seal,
is kept in the user's own folder. A file without a seal is never queried: only its tables' names are read.
"""

import os
import time
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import duckdb

from ..ledger.log import disk
from ..ledger.log.home import user_folder
from ..ledger.log.outputs import is_ledger
from ..schemas.errors import InputError
from .names import literal
from .views import packaged_sql

_LOADING: dict[str, Any] = {
    "force_compression": "uncompressed",  # Choosing one for long text would triple the time of a replay.
    "max_vacuum_tasks": 0,  # Merging the batches would take 2,048 rows into memory at once.
}
_PROCESS = uuid.uuid4()


class NotOurCache(InputError):
    """The file is not a cache of ours, or not only that."""


class Unavailable(InputError):
    """The file cannot be used just now."""


def _settings(name: object) -> dict[str, Any]:
    return {
        # Where DuckDB puts what memory cannot hold. It makes and removes the folder itself.
        "temp_directory": str(Path(gettempdir(), f"studyledger-{uuid.uuid5(_PROCESS, repr(name))}")),
        "autoinstall_known_extensions": False,
    } | _within_memory_limit()


def _within_memory_limit() -> dict[str, Any]:
    """DuckDB knows a container's limit but not ulimit's, and would fail where it could move data to disk."""
    try:
        import resource
    except ImportError:  # on Windows
        return {}
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    if not (limit := min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=0)):
        return {}
    # Libraries and each thread's stack and heap count towards the limit too.
    return {"memory_limit": f"{limit // 4} bytes", "threads": max(1, min(os.cpu_count() or 1, limit >> 30))}


def private() -> duckdb.DuckDBPyConnection:
    """An empty database that ends with its connection."""
    return duckdb.connect(config=_LOADING | _settings(uuid.uuid4())).execute(packaged_sql("stored.sql"))


def connect(file: Path, *, write: bool = False) -> duckdb.DuckDBPyConnection:
    """Only for a file that is sealed, or new."""
    # Readers of one file in one process share a database, so their settings must be equal.
    config = (_LOADING if write else {}) | _settings((os.getpid(), file))
    with _opening(file):
        # Without the prefix DuckDB guesses the kind of file, and opens CSV or SQLite too.
        return duckdb.connect(f"duckdb:{file}", read_only=not write, config=config)


@contextmanager
def _opening(file: Path) -> Generator[None]:
    try:
        yield
    except duckdb.Error as error:
        if "not a valid DuckDB database" in str(error):
            raise NotOurCache(f"{file} is not a DuckDB database") from error
        if "lock" in str(error) or not isinstance(error, duckdb.IOException):
            raise Unavailable(f"{file} is open elsewhere") from error
        raise Unavailable(
            f"{file} cannot be opened; if it is a damaged cache, delete it ({error})"
        ) from error


def _require_replaceable(file: Path) -> None:
    """Raise unless the file looks like a cache, and nobody has it open, who would go on seeing it."""
    # Attached to an empty database, the file's views and macros are in no query's reach.
    with duckdb.connect(config=_settings(uuid.uuid4())) as db, _opening(file):
        db.execute("SET allowed_paths = ?", [[str(file), str(_journal(file))]])
        db.execute("SET enable_external_access = false; SET autoload_known_extensions = false")
        attach = f"ATTACH {literal(str(file))} AS found"
        db.execute(f"{attach} (TYPE duckdb, READ_ONLY)")
        tables = {name for (name,) in db.execute("SELECT table_name FROM duckdb_tables()").fetchall()}
        if "replay_state" not in tables:
            raise NotOurCache(f"{file} is a database that studyledger did not make")
        if others := sorted(tables - {"events", "replay_state"}):
            raise NotOurCache(f"{file} holds tables that studyledger did not make ({', '.join(others)})")
        db.execute(f"DETACH found; {attach} (TYPE duckdb)")  # For writing, it must be open nowhere else.


def is_sealed(file: Path) -> bool:
    """Whether this user's studyledger wrote the file, and nothing has touched it since."""
    seal = _seal_file(file)
    return seal.exists() and file.exists() and not _journal(file).exists() and seal.read_text() == _seal(file)


def _put_seal(file: Path) -> None:
    """The file's modification time is set back, so that even a write in the same instant moves it."""
    modified_ns = (int(time.time()) // 2 - 2) * 2 * 10**9  # Some file systems keep even seconds only.
    os.utime(file, ns=(modified_ns, modified_ns))
    _seal_file(file).write_text(_seal(file))


def _seal(file: Path) -> str:
    found = file.stat()  # No archive and no copy can set the inode or its time of change.
    return f"{found.st_ino} {found.st_ctime_ns} {found.st_mtime_ns} {found.st_size}"


def _seal_file(file: Path) -> Path:
    folder = user_folder() / "seals"
    folder.mkdir(exist_ok=True)
    return folder / sha256(os.fsencode(file)).hexdigest()[:32]


def _journal(file: Path) -> Path:
    return Path(f"{file}.wal")


@contextmanager
def writing(file: Path) -> Generator[duckdb.DuckDBPyConnection]:
    """Change a sealed file. If that fails or is killed half way, the seal stays broken."""
    with connect(file, write=True) as db:
        yield db
        db.checkpoint()
    _put_seal(file)


@contextmanager
def rebuilding(file: Path) -> Generator[duckdb.DuckDBPyConnection]:
    """Like `writing`, on an empty database that takes the file's place when it is complete."""
    partial, lock = Path(f"{file}.partial"), Path(f"{file}.lock")
    if found := next(filter(is_ledger, (file, _journal(file), partial, _journal(partial), lock)), None):
        raise NotOurCache(f"{found} is a ledger, not a DuckDB database")
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        _require_replaceable(file)
    with disk.exclusive(lock):
        try:
            _remove(partial)
            with connect(partial, write=True) as db:
                yield db.execute(packaged_sql("stored.sql"))
                db.checkpoint()
            _journal(file).unlink(missing_ok=True)
            partial.replace(file)
            _put_seal(file)
        finally:
            _remove(partial)


def _remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _journal(file).unlink(missing_ok=True)
