# pyright: reportUnknownMemberType=false
"""Sections 3 to 5 of the pre-registration, computed from the tables."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.contagion.plan import Analysis, ContagionPlan
from ...schemas.contagion.registration import departures
from ..results import ran_to_its_end
from ..statistics.bootstrap import difference, jackknife_interval
from ..statistics.composite import z_sum
from . import queries
from .estimates import (
    Block,
    BootstrapEstimate,
    Descriptives,
    Falsehoods,
    Features,
    Interval,
    Primary,
    Verdict,
)
from .measures import RATED, all_measures, estimated, floats_of, survival_auc
from .mixture import mixture
from .result import ContagionResult


def verdict(ci: Interval | None) -> Verdict:
    """P-S3 is falsified if the interval includes 0 or lies below it."""
    return "undefined" if ci is None else "supported" if ci[0] > 0 else "falsified"


def analyse(db: DuckDBPyConnection, plan: ContagionPlan) -> ContagionResult:
    questions, claims, answers = (
        frame(db, sql) for sql in (queries.QUESTIONS, queries.CLAIMS, queries.ANSWERS)
    )
    scored = _numbered(claims, questions["task_id"].to_list())
    founders = scored.filter(intro_generation=0)
    rated = founders.drop_nulls("intro_confidence")
    fitness = (floats_of(rated, name) for name in ("intro_confidence", "length", "early_mover"))
    rated = rated.with_columns(composite=pl.Series(z_sum(*fitness)))
    threshold = plan.analysis.confident_threshold
    if threshold is None and rated.height:
        threshold = float(np.median(floats_of(rated, "intro_confidence")))

    measures = all_measures(scored, founders, rated, threshold, questions.height)
    found = estimated(measures, questions.height, plan.analysis)
    primary = found.contrast("confidence", "correctness")
    contrast = difference(measures["confidence"].statistic, measures["correctness"].statistic)
    by_generation, exposures = _by_generation(answers), frame(db, queries.EXPOSURES)
    blocks = [Block.model_validate(row) for row in frame(db, queries.BLOCKS).iter_rows(named=True)]

    return ContagionResult(
        n_questions=questions.height,
        planned_questions=plan.size().units,
        dropped_questions=[block.task_id for block in blocks],
        departures=departures(plan),
        primary=Primary(
            auc_confidence=primary.fitness.estimate,
            auc_correctness=primary.correctness.estimate,
            difference=primary.difference.estimate,
            jackknife_ci=jackknife_interval(contrast, questions.height, plan.analysis.level)
            if primary.difference.ci
            else None,
            verdict=verdict(primary.difference.ci) if ran_to_its_end(db) else None,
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
        blocks=blocks,
        with_dropped=_with_dropped(db, scored, questions, blocks, plan.analysis),
        mixture=mixture(answers, exposures, scored, questions.height, plan.analysis),
        conventions=plan.analysis,
        samples=found.draws["confidence"].minus(found.draws["correctness"]).defined(),
        founders=rated.drop("question", "early_mover"),
        claims=claims,
        by_generation=by_generation,
        questions=questions,
        answers=answers,
        exposures=exposures,
    )


def _numbered(claims: pl.DataFrame, task_ids: Sequence[str]) -> pl.DataFrame:
    """The claims of these questions, each with its question's number and its early-mover score."""
    numbers = pl.DataFrame({"task_id": task_ids}, schema={"task_id": pl.String}).with_row_index("question")
    return claims.join(numbers, on="task_id", maintain_order="left").with_columns(
        early_mover=-pl.col("intro_generation")
    )


def _with_dropped(
    db: DuckDBPyConnection,
    claims: pl.DataFrame,
    questions: pl.DataFrame,
    blocks: Sequence[Block],
    conventions: Analysis,
) -> BootstrapEstimate | None:
    """The primary difference, with the dropped questions in which a founder had the chance to die out."""
    added = [block.task_id for block in blocks if block.complete_generations >= 2]
    if not added:
        return None
    task_ids = [*questions["task_id"], *added]
    theirs = frame(db, queries.DROPPED_CLAIMS)
    both = _numbered(pl.concat([claims.select(theirs.columns), theirs]), task_ids)
    rated = both.filter(intro_generation=0).drop_nulls("intro_confidence")
    measures = {
        score: survival_auc(rated, score, RATED, len(task_ids)) for score in ("intro_confidence", "correct")
    }
    return estimated(measures, len(task_ids), conventions).difference("intro_confidence", "correct")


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
