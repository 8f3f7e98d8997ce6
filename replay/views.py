"""The views that a ledger gets: the core ones, and those of its study."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ..ledger.cli import notice
from ..schemas.errors import InputError

_BUILT_IN = {"contagion": "contagion/tables.sql", "peer-review": "peer_review/tables.sql"}

_REGISTERED = """
SELECT data ->> '$.plan.study', data ->> 'study_sha256' FROM events
WHERE type IN ('study.registered', 'study.amended') ORDER BY seq
"""
_DEFINED = """
SELECT 'VIEW', view_name FROM duckdb_views() WHERE database_name = current_database() AND NOT internal
"""


def packaged_sql(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class OwnStudy:
    """What replay needs of a user's study file."""

    path: Path
    tables: str
    sha256: str

    @classmethod
    def load(cls, path: Path) -> "OwnStudy":
        from ..ledger.run.study import load_study_file

        file = load_study_file(path)
        return cls(path, file.tables, file.sha256)


def _registered(db: duckdb.DuckDBPyConnection) -> tuple[str | None, str | None]:
    """The study's name, and the latest fingerprint of its file if it is a user's."""
    rows = db.execute(_REGISTERED).fetchall()
    fingerprints = [sha256 for _, sha256 in rows if sha256]
    return rows[0][0] if rows else None, fingerprints[-1] if fingerprints else None


def _study_sql(db: duckdb.DuckDBPyConnection, own: OwnStudy | None) -> str:
    if own:
        return own.tables
    name, sha256 = _registered(db)
    return packaged_sql(_BUILT_IN[name]) if name in _BUILT_IN and not sha256 else ""


def fingerprint(db: duckdb.DuckDBPyConnection, own: OwnStudy | None) -> str:
    """Changes whenever the views that these events need do."""
    return hashlib.sha256((packaged_sql("core.sql") + _study_sql(db, own)).encode()).hexdigest()


def define(db: duckdb.DuckDBPyConnection, own: OwnStudy | None) -> None:
    """Replace all views."""
    for _, name in db.execute(_DEFINED).fetchall():
        db.execute(f"DROP VIEW {quoted(name)}")
    db.execute(packaged_sql("core.sql"))
    if not own:
        db.execute(_study_sql(db, None))
        return
    try:
        db.execute(own.tables)
    except duckdb.Error as error:
        raise InputError(f"{own.path}: the SQL in TABLES failed. {error}") from error


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def warn_if_unregistered(db: duckdb.DuckDBPyConnection, own: OwnStudy) -> None:
    if _registered(db)[1] != own.sha256:
        notice(f"{own.path} is not the study file that this ledger records: its fingerprint differs.")


def needs_study_file(db: duckdb.DuckDBPyConnection) -> bool:
    return _registered(db)[1] is not None
