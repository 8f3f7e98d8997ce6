"""The tables of an experiment's result."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ...ledger.studies.experiment.description import tests
from ..results import Section, Table
from ..statistics.clustered import Effect
from .estimates import Subgroup
from .findings import ExperimentFindings
from .wording import level

_LONG = 60


def sections(result: ExperimentFindings) -> list[Section]:
    found = [
        _hypotheses(result),
        _means(result),
        _missing(result),
        _subgroups("model", result.by_model),
        _subgroups("paraphrase", result.by_paraphrase),
        _items(result),
    ]
    return [section for section in found if section.tables]


def _tables(name: str, title: str, rows: Sequence[Mapping[str, Any]] | pl.DataFrame) -> list[Table]:
    """A table, or none if there are no rows."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    table = Table(name, title, frame, "SELECT * FROM trials", computed=True, long=frame.height > _LONG)
    return [table] if frame.height else []


def _interval(effect: Effect) -> dict[str, float | None]:
    low, high = effect.ci or (None, None)
    return {"ci_low": low, "ci_high": high}


def _numbers(effect: Effect) -> dict[str, float | None]:
    return {"estimate": effect.estimate, **_interval(effect), "se": effect.se, "df": effect.df, "p": effect.p}


def _named(condition: Mapping[str, str]) -> str:
    return ", ".join(condition.values()) or "all"


def _hypotheses(result: ExperimentFindings) -> Section:
    rows = [
        {"hypothesis": each.name, **_numbers(each), "p_adjusted": each.p_adjusted, "verdict": each.verdict}
        for each in result.hypotheses
    ]
    title = f"Contrasts, with {level(result.plan)} intervals"
    return Section("Registered hypotheses", [tests(result.plan)], _tables("hypotheses", title, rows))


def _means(result: ExperimentFindings) -> Section:
    rows = [
        {"outcome": cell.outcome, "condition": _named(cell.condition), "n": cell.n, "mean": cell.estimate}
        | _interval(cell)
        for cell in result.means
    ]
    text = [f"A condition is named by its {' and '.join(result.plan.levels)}."] if result.plan.levels else []
    if result.plan.item_count > 1:
        text.append(
            "These intervals include the differences between items, which a contrast within items leaves "
            "out. So two of them can overlap although the conditions clearly differ."
        )
    title = f"Means, with {level(result.plan)} intervals"
    return Section("Conditions", text, _tables("means", title, rows))


def _missing(result: ExperimentFindings) -> Section:
    shown = [s for s in result.counts[0].trials if s == "scored" or any(c.trials[s] for c in result.counts)]
    counts = [{"condition": _named(c.condition), **{s: c.trials[s] for s in shown}} for c in result.counts]
    affected = [each for each in result.hypotheses if each.missing.trials]
    rows = [
        {
            "hypothesis": each.name,
            "missing": each.missing.trials,
            "of": each.missing.of,
            "difference": each.missing.difference.estimate,
            "p": each.missing.difference.p,
            "least_estimate": each.missing.bounds and each.missing.bounds[0],
            "greatest_estimate": each.missing.bounds and each.missing.bounds[1],
        }
        for each in affected
    ]
    text = ["No trial was replaced. The estimates use the trials that gave a value."]
    if affected:
        text.append(
            "The difference is the hypothesis's own contrast in the share of trials that are missing, and p "
            "tests it. The last two columns give the range of the estimate if every missing value had fallen "
            "at an extreme of its outcome. An outcome without a range takes the extremes that were observed."
        )
    tables = _tables("statuses", "Trials by status", counts) + _tables(
        "missing", "What they could change", rows
    )
    return Section("Missing trials", text, tables)


def _subgroups(factor: str, found: Sequence[Subgroup]) -> Section:
    rows = [{"hypothesis": each.name, factor: each.level, **_numbers(each)} for each in found]
    text = "These contrasts are exploratory, and their p values are not adjusted."
    tables = _tables(f"by_{factor}", f"Each hypothesis for each {factor}", rows)
    return Section(f"By {factor}", [text], tables, registered=False)


def _items(result: ExperimentFindings) -> Section:
    table = Table(
        "item_effects", "Each item's own contrast", result.item_effects, "SELECT * FROM trials", True, True
    )
    shown = result.plan.item_count > 1 and result.item_effects.height
    return Section("By item", tables=[table] if shown else [], registered=False)
