"""A study's analysis, always on audited and freshly replayed tables."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import orjson
from duckdb import DuckDBPyConnection

from ..ledger.log.reader import StrPath
from ..ledger.log.stubs import closing_event
from ..ledger.steps.performer import Note
from ..ledger.steps.signals import explain
from ..ledger.study.code import StudyCode, StudySource, active, open_study, stored_code
from ..ledger.study.definition import Study
from ..ledger.study.files import StoredFiles, differ
from ..ledger.study.plans import plan_values, stored_plan
from ..ledger.study.trust import is_known
from ..replay.engine import bare_tables
from ..schemas.errors import CheckFailed, InputError, StudyLedgerError
from ..schemas.events import UNIT
from ..schemas.plan import Plan
from .auditor.checks import Audited, audit_with_plan
from .auditor.findings import Audit
from .results import Result


@dataclass(frozen=True)
class Examination:
    """The audit, the tables and the result, all of the same events even while a run goes on."""

    audit: Audit
    db: DuckDBPyConnection
    result: Result | None
    study: Study | None
    plan: Plan | None
    code: StudyCode | None
    """Call a user's functions, such as those that draw figures, inside `active(code)`."""


def analyse(
    ledger: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
) -> Result:
    """The registered results. Their `sound` is false, and they say so, if the audit found a violation."""
    code = open_study(ledger, study, trust_code)
    with examine(ledger, study=code, checkpoints=checkpoints, public_keys=public_keys) as found:
        return result_of(found, ledger)


def result_of(found: Examination, ledger: StrPath) -> Result:
    """The result, or an error that says why there is none."""
    if found.result is not None:
        return found.result
    if not found.audit.ok:
        raise CheckFailed(f"{ledger} cannot be analysed. {found.audit.summary}")
    if found.audit.study is None:
        raise InputError(
            f"{ledger} has no registered plan, so it has no analysis. Query it with `studyledger sql`."
        )
    if (closing := closing_event(ledger)) and not closing.data.get("analysable"):
        raise InputError(
            f"{ledger} is a withheld copy, and its analysis was not shown to give the original's "
            "numbers without "
            "the withheld text. Analyse the original ledger."
        )
    if found.code is None:
        raise InputError(
            f"{ledger} holds the study {found.audit.study!r}. Name its file with --study FILE, or use "
            "--trust-code."
        )
    raise InputError(f"{found.code} defines no function `analyse(db, plan)`.")


@contextmanager
def examine(
    ledger: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
) -> Generator[Examination]:
    path, code = Path(ledger), open_study(ledger, study, trust_code)
    audited = audit_with_plan(path, code, checkpoints, public_keys)
    audit, definition, plan = audited.audit, audited.study, audited.plan
    if broken := [found.text for found in audit.deviations if found.kind == "broken_chain"]:
        raise CheckFailed(f"{path}: {broken[0]} See `studyledger verify`.")
    with audited_tables(path, audited, code) as db:
        result = None
        if definition and plan and definition.analyse and audited.analysable:
            try:
                result = _call("analyse", definition, code, db, plan)
                exploration = _call("explore", definition, code, db, plan) if definition.explore else None
            except Exception as error:
                if not audit.ok:
                    raise CheckFailed(f"{path} cannot be analysed. {audit.summary}") from error
                raise
            unchecked = (
                ""
                if checkpoints
                else "\nNo checkpoint was checked, so a cut or a consistent rewrite would not show."
            )
            marks = {
                "simulated": audit.simulated,
                "sound": audit.ok,
                "head": audit.head,
                "disclosure": audit.summary + unchecked,
                "derived": audit.derived,
                "as_registered": _as_registered(path, audited, code, plan) if code else None,
                "exploration": exploration,
            }
            result = result.model_copy(update=marks)
        yield Examination(audit, db, result, definition, plan, code)


def try_analysis(ledger: Path, code: StudyCode, plan: Plan) -> None:
    """For the rehearsal: build a study's tables, and analyse them."""
    with bare_tables(ledger, None, code) as db:
        for name in ("analyse", "explore"):
            if getattr(code.study, name):
                _call(name, code.study, code, db, plan)


def audited_tables(path: Path, audited: Audited, code: StudyCode | None) -> DuckDBPyConnection:
    db = bare_tables(path, audited.audit.events, code)
    for seq, note in enumerate(audited.implied, audited.audit.events + 1):
        db.execute(
            "INSERT INTO events VALUES (?, NULL, ?, ?, ?, NULL)", [seq, note.type, note.key, _json(note)]
        )
    return db


def _json(note: Note) -> str:
    return orjson.dumps(note.data | ({} if note.unit is None else {UNIT: note.unit})).decode()


def _call(
    name: Literal["analyse", "explore"],
    study: Study,
    code: StudyCode | None,
    db: DuckDBPyConnection,
    plan: Plan,
) -> Result:
    try:
        with active(code):
            function = study.function(name)
            result = function(db, plan) if function else None
    except Exception as error:
        if code and not isinstance(error, StudyLedgerError):
            raise InputError(f"The analysis in {code} raised {explain(error)}") from error
        raise
    if not isinstance(result, Result):
        raise InputError(f"`{name}` in {code} must return a Result, such as `summary(db, verdict, …)` makes.")
    return result


def _as_registered(path: Path, audited: Audited, code: StudyCode, plan: Plan) -> Result | str | None:
    """What the study gave before its files were amended. None if they never were."""
    stored = StoredFiles(path)
    versions = [version for version in stored.versions if version.seq <= audited.audit.events]
    if len(versions) < 2 or (first := versions[0]).main is None:
        return None
    try:
        if not differ(stored.read(first), stored.read(versions[-1]), first.main):
            return None
        if not (code.from_ledger or is_known(first.fingerprints)):
            return "To see the result of the analysis as it was registered, use --trust-code."
        original = stored_code(stored, first)
        if not original.study.analyse:
            return "The study was registered with no analysis."
        with audited_tables(path, audited, original) as db:
            return _call(
                "analyse", original.study, original, db, stored_plan(original.study.plan, plan_values(plan))
            )
    except (StudyLedgerError, ValueError) as error:
        return f"The analysis as it was registered gives no result: {error}"
