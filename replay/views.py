"""The views that a ledger gets: the core ones, and those of its study."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import orjson

from ..ledger.cli.terminal import notice
from ..ledger.study.code import StudyCode, active
from ..ledger.study.definition import built_in_names, find_study
from ..ledger.study.files import without_exploration
from ..schemas.errors import CheckFailed, InputError
from .frozen import define_frozen_tables
from .names import quoted

if TYPE_CHECKING:
    from ..schemas.plan import Plan

_REGISTERED = """
SELECT type, data ->> '$.plan.study', data ->> 'study_sha256' FROM events
WHERE type IN ('study.registered', 'study.amended') ORDER BY seq
"""
_REGISTRATION = "SELECT data FROM events WHERE type = 'study.registered' ORDER BY seq LIMIT 1"
_DEFINED = """
SELECT 'VIEW', view_name FROM duckdb_views() WHERE NOT internal
UNION
SELECT if(function_type = 'macro', 'MACRO', 'MACRO TABLE'), function_name FROM duckdb_functions()
WHERE NOT internal AND function_type IN ('macro', 'table_macro')
"""
# Anything else would store rows that go stale, or change the events.
_DEFINITION = re.compile(
    r"(\s|--[^\n]*|/\*.*?\*/)*+(CREATE\s+(OR\s+REPLACE\s+)?(VIEW|MACRO|FUNCTION)|COMMENT\s+ON)\b",
    re.IGNORECASE | re.DOTALL,
)


def packaged_sql(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def _registered(db: duckdb.DuckDBPyConnection) -> tuple[str | None, str | None]:
    """The study's name, and the latest fingerprint of its file if it is a user's."""
    study: str | None = None
    latest: str | None = None
    for type, name, sha256 in db.execute(_REGISTERED).fetchall():
        if type == "study.registered" and study is None:
            study, latest = name or "", sha256
        elif type == "study.amended" and latest:
            latest = sha256 or latest
    return study, latest


def _study_sql(db: duckdb.DuckDBPyConnection, own: StudyCode | None) -> str:
    name, sha256 = _registered(db)
    if not own and (sha256 or name not in built_in_names()):
        return ""
    registration = orjson.loads(next(iter(db.execute(_REGISTRATION).fetchall()), ["{}"])[0])
    version = db.execute(
        f"SELECT try_cast(data ->> '$.versions.protocol' AS INTEGER) FROM ({_REGISTRATION})"
    ).fetchall()
    study = own.study if own else find_study(name, version=version[0][0])

    def plan() -> "Plan":
        from ..ledger.study.plans import stored_plan

        try:
            return stored_plan(study.plan, registration["plan"])
        except (ValueError, KeyError, AttributeError) as error:
            raise CheckFailed(
                "The ledger's plan is not valid, so it has no tables. See `studyledger audit`."
            ) from error

    with active(own):
        return study.sql(plan)


def fingerprint(db: duckdb.DuckDBPyConnection, own: StudyCode | None) -> str:
    """Changes whenever the views that these events need do."""
    [(frozen_rows,)] = db.execute("SELECT count(*) FROM events WHERE type = 'row.frozen'").fetchall()
    return hashlib.sha256(
        f"{packaged_sql('core.sql')}{_study_sql(db, own)}{frozen_rows}".encode()
    ).hexdigest()


def drop(db: duckdb.DuckDBPyConnection) -> None:
    for kind, name in db.execute(_DEFINED).fetchall():
        db.execute(f"DROP {kind} {quoted(name)}")


def define(db: duckdb.DuckDBPyConnection, own: StudyCode | None) -> None:
    db.execute(packaged_sql("core.sql"))
    define_frozen_tables(db, before=(sql := _study_sql(db, own)))
    source = own.path if own else "The study"  # A built-in study's SQL can depend on the ledger's plan.
    try:
        for statement in db.extract_statements(sql):
            if not _DEFINITION.match(statement.query):
                raise InputError(
                    f"{source}: TABLES may hold only CREATE VIEW, CREATE MACRO and COMMENT ON, so that "
                    f"its rows follow the ledger. Rewrite this: {statement.query.strip():.80}"
                )
            db.execute(statement)
    except duckdb.Error as error:
        raise InputError(f"{source}: the SQL in TABLES failed. {error}") from error


def warn_if_unregistered(db: duckdb.DuckDBPyConnection, own: StudyCode) -> None:
    recorded = _registered(db)[1]
    texts = db.execute("SELECT data ->> 'text' FROM events WHERE key = ?", [f"file/{recorded}"]).fetchall()
    source = own.files.get(own.main, b"")
    same = any(without_exploration((text or "").encode()) == without_exploration(source) for (text,) in texts)
    if recorded != own.sha256 and not same:
        notice(f"{own.path} is not the study file that this ledger records: its fingerprint differs.")


def needs_study_file(db: duckdb.DuckDBPyConnection) -> bool:
    return _registered(db)[1] is not None
