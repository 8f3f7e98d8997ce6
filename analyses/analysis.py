"""A study's analysis, always on audited and freshly replayed tables."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from ..ledger.log.reader import StrPath
from ..ledger.steps.signals import explain
from ..ledger.study.definition import BUILT_IN, load_study_file
from ..replay import open_tables
from ..schemas.errors import CheckFailed, InputError, StudyLedgerError
from .auditor.checks import audit_with_plan
from .auditor.findings import Audit
from .results import Result


def analyse(ledger: StrPath, *, study: StrPath | None = None) -> Result:
    """The registered results. Their `sound` is false, and they say so, if the audit found a violation."""
    with examine(ledger, study=study) as (audit, _, result):
        if result is not None:
            return result
    if not audit.ok:
        raise CheckFailed(f"{ledger} cannot be analysed. {audit.summary}")
    if audit.study is None:
        raise InputError(
            f"{ledger} has no registered plan, so it has no analysis. Query it with `studyledger sql`."
        )
    if study is None:
        raise InputError(f"{ledger} holds the study {audit.study!r}. Name its file with --study FILE.")
    raise InputError(f"{study} defines no function `analyse(db, plan)`.")


@contextmanager
def examine(
    ledger: StrPath, *, study: StrPath | None = None
) -> Generator[tuple[Audit, DuckDBPyConnection, Result | None]]:
    """The audit, the tables and the result, all of the same events even while a run goes on."""
    path, file = Path(ledger), load_study_file(Path(study)) if study else None
    audit, plan = audit_with_plan(path, file)
    if broken := [found.text for found in audit.deviations if found.kind == "broken_chain"]:
        raise CheckFailed(f"{path}: {broken[0]} See `studyledger verify`.")
    analysis: Callable[[Any, Any], Any] | None = file.analyse if file else None
    if plan and not file:
        analysis = import_module(f".{BUILT_IN[plan.study]}.analysis", __package__).analyse
    with open_tables(path, until=audit.events, study=file, rebuild=True) as db:
        if not (plan and analysis):
            yield audit, db, None
            return
        try:
            result = analysis(db, plan)
        except Exception as error:
            if not audit.ok:
                raise CheckFailed(f"{path} cannot be analysed. {audit.summary}") from error
            if file and not isinstance(error, StudyLedgerError):
                raise InputError(f"The analysis in {file.path} raised {explain(error)}") from error
            raise
        if not isinstance(result, Result):
            raise InputError(
                f"`analyse` in {study} must return a Result, such as `summary(db, verdict, …)` makes."
            )
        marks = {
            "simulated": audit.simulated,
            "sound": audit.ok,
            "head": audit.head,
            "disclosure": audit.summary,
        }
        yield audit, db, result.model_copy(update=marks)
