"""The kinds of table that the sections of the peer-review result share."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ...schemas.peer_review.analysis import Analysis
from ..results import Table
from ..statistics.regression import Estimate
from . import load
from .result import Labelled, ResultNumbers


def table_of(
    name: str, title: str, rows: Sequence[Mapping[str, Any]], sql: str = load.SCORES, **flags: bool
) -> list[Table]:
    """One table, or none if there are no rows."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return [Table(name, title, frame, sql, **{"computed": True, **flags})] if rows else []


def interval_columns(name: str, ends: tuple[float, float] | None) -> dict[str, float | None]:
    return dict(zip((f"{name}_low", f"{name}_high"), ends or (None, None), strict=True))


def estimate_columns(test: Estimate) -> dict[str, Any]:
    return {"estimate": test.estimate, "se": test.se, **interval_columns("ci", test.ci), "p": test.p}


def detectable_column(test: Estimate, settings: Analysis | None) -> dict[str, float | None]:
    return {"MDE": test.detectable(settings.alpha, settings.power)} if settings else {}


def estimates_table(
    name: str, title: str, estimates: Sequence[Labelled], settings: Analysis | None = None
) -> list[Table]:
    """With `settings`, each row also has its minimum detectable effect."""
    rows = [
        {"analysis": label, **estimate_columns(test), "n": test.n, "clusters": test.clusters}
        | detectable_column(test, settings)
        for label, test, _ in estimates
    ]
    return table_of(name, title, rows if any(not each.estimate.reason for each in estimates) else [])


def reasons_undefined(estimates: Sequence[Labelled]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for label, test, _ in estimates:
        if test.reason:
            labels.setdefault(test.reason, []).append(label)
    return [f"Undefined, because {reason}: {'; '.join(names)}." for reason, names in labels.items()]


def arms_table(result: ResultNumbers, outcome: str, symbol: str) -> list[Table]:
    rows = [
        {
            "dose": arm.dose,
            "reviews": arm.reviews,
            "mean": getattr(arm, outcome).estimate,
            **interval_columns("ci", getattr(arm, outcome).ci),
            "with_no_influence": getattr(arm, f"{outcome}_benchmark"),
        }
        for arm in result.arms
    ]
    return table_of(f"{outcome}_by_dose", f"{symbol} by assigned dose. Dose 8 is descriptive.", rows)
