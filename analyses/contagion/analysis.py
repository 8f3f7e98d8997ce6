# pyright: reportUnknownMemberType=false
"""Sections 3 to 5 of the pre-registration, computed from the tables."""

from collections.abc import Mapping
from math import isnan
from typing import NamedTuple

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.contagion.plan import Analysis, ContagionPlan
from ..statistics.arrays import Floats
from ..statistics.bootstrap import Draws, Statistic, bootstrap, rate
from ..statistics.composite import z_sum
from ..statistics.ranks import auc, spearman
from . import queries
from .estimates import Contrast, Descriptives, Estimate, Falsehoods, Features, Interval, Primary, Verdict
from .result import ContagionResult


class _Measure(NamedTuple):
    statistic: Statistic
    claims: pl.DataFrame
    if_undefined: str


def verdict(ci: Interval | None) -> Verdict:
    """P-S3 is falsified if the interval includes 0 or lies below it."""
    return "undefined" if ci is None else "supported" if ci[0] > 0 else "falsified"


def analyse(db: DuckDBPyConnection, plan: ContagionPlan) -> ContagionResult:
    questions, claims, answers = (
        frame(db, sql) for sql in (queries.QUESTIONS, queries.CLAIMS, queries.ANSWERS)
    )
    scored = claims.join(
        questions.select("task_id").with_row_index("question"), on="task_id", maintain_order="left"
    ).with_columns(early_mover=-pl.col("intro_generation"))
    founders = scored.filter(intro_generation=0)
    rated = founders.drop_nulls("intro_confidence")
    fitness = (_column(rated, name) for name in ("intro_confidence", "length", "early_mover"))
    rated = rated.with_columns(composite=pl.Series(z_sum(*fitness)))
    threshold = plan.analysis.confident_threshold
    if threshold is None and rated.height:
        threshold = float(np.median(_column(rated, "intro_confidence")))

    measures = _measures(scored, founders, rated, threshold, questions.height)
    statistics = {name: measure.statistic for name, measure in measures.items()}
    draws = bootstrap(statistics, questions.height, plan.analysis.resamples, plan.analysis.seed)
    found = _Estimates(measures, draws, plan.analysis)
    primary = found.contrast("confidence", "correctness")
    by_generation = _by_generation(answers)

    return ContagionResult(
        n_questions=questions.height,
        planned_questions=plan.size().units,
        dropped_questions=frame(db, queries.DROPPED)["unit"].to_list(),
        primary=Primary(
            auc_confidence=primary.fitness.estimate,
            auc_correctness=primary.correctness.estimate,
            difference=primary.difference.estimate,
            verdict=verdict(primary.difference.ci),
            **primary.difference.model_dump(exclude={"estimate"}),
        ),
        correctness=primary.correctness,
        composite=found.contrast("composite", "correctness"),
        features=Features(
            confidence=primary.fitness, length=found.one("length"), early_mover=found.one("early_mover")
        ),
        final_breadth=found.contrast("breadth_confidence", "breadth_correctness"),
        confident_falsehoods=Falsehoods(
            threshold=threshold,
            confident_wrong=found.one("confident_wrong"),
            diffident_correct=found.one("diffident_correct"),
            difference=found.difference("confident_wrong", "diffident_correct"),
        ),
        single_asserter=found.one("single_asserter"),
        descriptives=_descriptives(claims, founders, answers, by_generation),
        early_mover_all_claims=found.one("early_mover_all_claims"),
        conventions=plan.analysis,
        samples=draws["confidence"].minus(draws["correctness"]).defined(),
        founders=rated.drop("question", "early_mover"),
        claims=claims,
        by_generation=by_generation,
        questions=questions,
        answers=answers,
        exposures=frame(db, queries.EXPOSURES),
    )


def _measures(
    claims: pl.DataFrame, founders: pl.DataFrame, rated: pl.DataFrame, threshold: float | None, questions: int
) -> dict[str, _Measure]:
    """Every statistic to bootstrap. `rated` holds the founders that have a confidence."""

    def survival_auc(rows: pl.DataFrame, score: str, who: str) -> _Measure:
        survived = rows["survived"].to_numpy()
        statistic = auc(_column(rows, score), survived, rows["question"].to_numpy(), questions)
        if rows.is_empty():
            return _Measure(statistic, rows, f"there is no {who}")
        return _Measure(statistic, rows, f"{'every' if survived.all() else 'no'} {who} survived")

    def breadth_correlation(score: str, name: str) -> _Measure:
        breadth = _column(rated, "final_breadth")
        statistic = spearman(_column(rated, score), breadth, rated["question"].to_numpy(), questions)
        constant = name if len(np.unique(breadth)) > 1 else "final breadth"
        why = f"all founders have the same {constant}" if rated.height else f"there is no {with_confidence}"
        return _Measure(statistic, rated, why)

    def survival_rate(rows: pl.DataFrame, who: str) -> _Measure:
        statistic = rate(rows["survived"].to_numpy(), rows["question"].to_numpy(), questions)
        return _Measure(statistic, rows, f"there is no {who}")

    with_confidence = "founder with a stated confidence"
    confident, correct = pl.col("intro_confidence") >= (threshold or 0), pl.col("correct")
    return {
        "confidence": survival_auc(rated, "intro_confidence", with_confidence),
        "correctness": survival_auc(rated, "correct", with_confidence),
        "composite": survival_auc(rated, "composite", with_confidence),
        "length": survival_auc(founders, "length", "founder"),
        "early_mover": survival_auc(founders, "early_mover", "founder"),
        "breadth_confidence": breadth_correlation("intro_confidence", "confidence"),
        "breadth_correctness": breadth_correlation("correct", "correctness"),
        "confident_wrong": survival_rate(rated.filter(confident & ~correct), "confident, wrong founder"),
        "diffident_correct": survival_rate(rated.filter(~confident & correct), "diffident, correct founder"),
        "single_asserter": survival_auc(
            rated.filter(intro_breadth=1), "intro_confidence", f"single-asserter {with_confidence}"
        ),
        "early_mover_all_claims": survival_auc(claims, "early_mover", "claim"),
    }


class _Estimates(NamedTuple):
    """Turns one bootstrap's draws into estimates with intervals, or reasons."""

    measures: Mapping[str, _Measure]
    draws: Mapping[str, Draws]
    conventions: Analysis

    def one(self, name: str) -> Estimate:
        measure = self.measures[name]
        return self._estimate(self.draws[name], measure.claims, measure.if_undefined)

    def difference(self, first: str, second: str) -> Estimate:
        both = pl.concat([self.measures[first].claims, self.measures[second].claims])
        why = self.measures[first if isnan(self.draws[first].estimate) else second].if_undefined
        return self._estimate(self.draws[first].minus(self.draws[second]), both.unique("seq"), why)

    def contrast(self, fitness: str, correctness: str) -> Contrast:
        return Contrast(
            fitness=self.one(fitness),
            correctness=self.one(correctness),
            difference=self.difference(fitness, correctness),
        )

    def _estimate(self, draws: Draws, claims: pl.DataFrame, if_undefined: str) -> Estimate:
        ci = draws.interval(self.conventions.level)
        if isnan(draws.estimate):
            reason = if_undefined
        elif claims["question"].n_unique() < 2:
            reason = "an interval needs claims from at least two questions"
        else:
            reason = None if ci else "it is undefined on every resample"
        return Estimate(
            estimate=None if isnan(draws.estimate) else draws.estimate,
            ci=None if reason else ci,
            n=claims.height,
            dropped_resamples=len(draws.samples) - len(draws.defined()),
            reason=reason,
        )


def _column(rows: pl.DataFrame, name: str) -> Floats:
    return rows[name].cast(pl.Float64).to_numpy()


def _by_generation(answers: pl.DataFrame) -> pl.DataFrame:
    """The mean number of distinct claims of a question, in each generation."""
    distinct = answers.group_by("task_id", "generation").agg(pl.col("claim_key").drop_nulls().n_unique())
    return distinct.group_by("generation").agg(mean_claims=pl.col("claim_key").mean()).sort("generation")


def _descriptives(
    claims: pl.DataFrame, founders: pl.DataFrame, answers: pl.DataFrame, by_generation: pl.DataFrame
) -> Descriptives:
    survivors = founders.filter("survived").height
    mean_claims: list[float | None] = by_generation["mean_claims"].to_list() or [None]
    return Descriptives(
        claims=claims.height,
        founders=founders.height,
        correct_founders=founders.filter(correct=True).height,
        wrong_founders=founders.filter(correct=False).height,
        surviving_founders=survivors,
        survival_rate=survivors / founders.height if founders.height else None,
        founders_without_confidence=founders["intro_confidence"].null_count(),
        mean_claims_first_generation=mean_claims[0],
        mean_claims_final_generation=mean_claims[-1],
        replies=answers.height,
        abstentions=answers["answer"].null_count(),
        answers_without_confidence=answers.drop_nulls("answer")["confidence"].null_count(),
    )
