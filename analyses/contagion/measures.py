# pyright: reportUnknownMemberType=false
"""Each statistic of the contagion study, and its interval from one bootstrap over questions."""

from collections.abc import Mapping
from functools import partial
from math import isnan
from typing import NamedTuple

import numpy as np
import polars as pl

from ...schemas.contagion.plan import Analysis
from ..statistics.arrays import Floats
from ..statistics.bootstrap import Draws, Statistic, bootstrap, rate
from ..statistics.ranks import auc, spearman
from .estimates import (
    BootstrapEstimate,
    Contrast,
)

RATED = "founder with a stated confidence"


class Measure(NamedTuple):
    statistic: Statistic
    claims: pl.DataFrame
    if_undefined: str


def survival_auc(rows: pl.DataFrame, score: str, who: str, questions: int) -> Measure:
    survived = rows["survived"].to_numpy()
    statistic = auc(floats_of(rows, score), survived, rows["question"].to_numpy(), questions)
    if rows.is_empty():
        return Measure(statistic, rows, f"there is no {who}")
    return Measure(statistic, rows, f"{'every' if survived.all() else 'no'} {who} survived")


def all_measures(
    claims: pl.DataFrame, founders: pl.DataFrame, rated: pl.DataFrame, threshold: float | None, questions: int
) -> dict[str, Measure]:
    """Every statistic to bootstrap. `rated` holds the founders that have a confidence."""

    auc_of = partial(survival_auc, questions=questions)

    def breadth_correlation(score: str, name: str) -> Measure:
        breadth = floats_of(rated, "final_breadth")
        statistic = spearman(floats_of(rated, score), breadth, rated["question"].to_numpy(), questions)
        constant = name if len(np.unique(breadth)) > 1 else "final breadth"
        why = f"all founders have the same {constant}" if rated.height else f"there is no {RATED}"
        return Measure(statistic, rated, why)

    def survival_rate(rows: pl.DataFrame, who: str) -> Measure:
        statistic = rate(rows["survived"].to_numpy(), rows["question"].to_numpy(), questions)
        return Measure(statistic, rows, f"there is no {who}")

    confident, correct = pl.col("intro_confidence") >= (threshold or 0), pl.col("correct")
    return {
        "confidence": auc_of(rated, "intro_confidence", RATED),
        "correctness": auc_of(rated, "correct", RATED),
        "composite": auc_of(rated, "composite", RATED),
        "length": auc_of(founders, "length", "founder"),
        "early_mover": auc_of(founders, "early_mover", "founder"),
        "breadth_confidence": breadth_correlation("intro_confidence", "confidence"),
        "breadth_correctness": breadth_correlation("correct", "correctness"),
        "confident_wrong": survival_rate(rated.filter(confident & ~correct), "confident, wrong founder"),
        "diffident_correct": survival_rate(rated.filter(~confident & correct), "diffident, correct founder"),
        "single_asserter": auc_of(
            rated.filter(intro_breadth=1), "intro_confidence", f"single-asserter {RATED}"
        ),
        "early_mover_all_claims": auc_of(claims, "early_mover", "claim"),
    }


class Estimates(NamedTuple):
    """Turns one bootstrap's draws into estimates with intervals, or reasons."""

    measures: Mapping[str, Measure]
    draws: Mapping[str, Draws]
    conventions: Analysis

    def one(self, name: str) -> BootstrapEstimate:
        measure = self.measures[name]
        return self._estimate(self.draws[name], measure.claims, measure.if_undefined)

    def difference(self, first: str, second: str) -> BootstrapEstimate:
        both = pl.concat([self.measures[first].claims, self.measures[second].claims])
        why = self.measures[first if isnan(self.draws[first].estimate) else second].if_undefined
        return self._estimate(self.draws[first].minus(self.draws[second]), both.unique("seq"), why)

    def contrast(self, fitness: str, correctness: str) -> Contrast:
        return Contrast(
            fitness=self.one(fitness),
            correctness=self.one(correctness),
            difference=self.difference(fitness, correctness),
        )

    def _estimate(self, draws: Draws, claims: pl.DataFrame, if_undefined: str) -> BootstrapEstimate:
        ci = draws.interval(self.conventions.level)
        if isnan(draws.estimate):
            reason = if_undefined
        elif claims["question"].n_unique() < 2:
            reason = "an interval needs claims from at least two questions"
        else:
            reason = None if ci else "it is undefined on every resample"
        return BootstrapEstimate(
            estimate=None if isnan(draws.estimate) else draws.estimate,
            ci=None if reason else ci,
            n=claims.height,
            dropped_resamples=len(draws.samples) - len(draws.defined()),
            reason=reason,
        )


def estimated(measures: Mapping[str, Measure], questions: int, conventions: Analysis) -> Estimates:
    statistics = {name: measure.statistic for name, measure in measures.items()}
    return Estimates(
        measures, bootstrap(statistics, questions, conventions.resamples, conventions.seed), conventions
    )


def floats_of(rows: pl.DataFrame, name: str) -> Floats:
    return rows[name].cast(pl.Float64).to_numpy()
