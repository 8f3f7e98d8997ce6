"""What the study collected: the licences, the arms, and whether small and large contexts are alike."""

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.peer_review.analysis import Analysis
from ..statistics.regression import Estimate, count
from ..value import Value
from .scores import DOSES, NO_INFLUENCE, ScoreRows, average, regress_on_dose

LICENCES = """SELECT status, dose, count(*) AS licences,
    count(*) FILTER (paper IS NOT NULL AND NOT author_known) AS authors_unchecked
FROM licences GROUP BY status, dose ORDER BY status <> 'submitted', status, dose"""
CONFLICTS = "SELECT stage, count(*) AS conflicts FROM conflicts GROUP BY ALL ORDER BY stage"
CONFLICT_REPLIES = """SELECT reviewer, session, position, dose, stage, reason, reply_seq
FROM conflicts LEFT JOIN licences USING (reviewer, session, position) ORDER BY conflicts.seq"""
SIZES = """SELECT dose, count(*) AS reviews, min(context_size) AS smallest, median(context_size) AS median,
    avg(context_size) AS mean, max(context_size) AS largest, count(*) FILTER (context_size < dose) AS short
FROM reviews GROUP BY ALL ORDER BY dose"""


class Licences(Value):
    status: str
    """submitted, open, or the cause for which the slot gave no review."""
    dose: int | None
    licences: int
    authors_unchecked: int
    """Granted with no authors shown, so that own papers and reciprocal pairs could not be checked."""


class Conflicts(Value):
    stage: str | None
    conflicts: int


class ConflictReply(Value):
    """One HTTP 409."""

    reviewer: str | None
    session: int | None
    position: int | None
    dose: int | None
    stage: str | None
    reason: str | None
    """What the platform said."""
    reply_seq: int | None


class Sizes(Value):
    """The realized context sizes of one arm."""

    dose: int | None
    reviews: int
    smallest: int | None
    median: float | None
    mean: float | None
    largest: int | None
    short: int
    """Reviews that were shown fewer than they asked for."""


class Arm(Value):
    """The mean outcomes at one dose, on the registered rows and with no fixed effects."""

    dose: int
    reviews: int
    """Those with a context whose scores vary on some dimension."""
    registered: Estimate
    registered_benchmark: float
    """The mean of Y that reviewers who ignore these same contexts would give."""
    size_corrected: Estimate
    size_corrected_benchmark: float


class Rank(Value):
    dose: int
    rank: str
    """A rank of the top slice, "sampled" below it, or "unranked"."""
    share: float
    """Of the arm's context scores."""
    mean_score: float
    against_context: float
    """The mean of score minus its own context's mean."""


class Balance(Value):
    """The size-corrected test assumes that small and large contexts differ only in size. All in points."""

    by_rank: tuple[Rank, ...]
    top_slice_gap: Estimate
    """The top slice's mean score minus that of the sampled reviews of the same context."""
    context_mean_by_arm: Estimate
    """Dose 20 minus dose 5."""
    leniency: Estimate
    """Our reviewers' scores minus their contexts' means."""


def licences(db: DuckDBPyConnection) -> tuple[Licences, ...]:
    return tuple(map(Licences.model_validate, frame(db, LICENCES).to_dicts()))


def conflicts(db: DuckDBPyConnection) -> tuple[Conflicts, ...]:
    return tuple(map(Conflicts.model_validate, frame(db, CONFLICTS).to_dicts()))


def conflict_replies(db: DuckDBPyConnection) -> tuple[ConflictReply, ...]:
    return tuple(map(ConflictReply.model_validate, frame(db, CONFLICT_REPLIES).to_dicts()))


def imported(db: DuckDBPyConnection) -> bool:
    return db.execute("SELECT source FROM registration").fetchall() == [("import",)]


def sizes(db: DuckDBPyConnection) -> tuple[Sizes, ...]:
    return tuple(map(Sizes.model_validate, frame(db, SIZES).to_dicts()))


def arms(scores: ScoreRows, settings: Analysis) -> tuple[Arm, ...]:
    r, alpha = settings.noise_ratio, settings.alpha
    by_dose = {dose: scores.where(scores.dose == dose).registered() for dose in DOSES}
    return tuple(
        Arm(
            dose=dose,
            reviews=count(rows.review),
            registered=average(rows, rows.y(), alpha),
            registered_benchmark=NO_INFLUENCE * float(np.mean(rows.expected_sd(r) / rows.sd)),
            size_corrected=average(rows, rows.z(r), alpha),
            size_corrected_benchmark=NO_INFLUENCE,
        )
        for dose, rows in by_dose.items()
        if len(rows.n)
    )


def balance(scores: ScoreRows, table: pl.DataFrame, context: pl.DataFrame, settings: Analysis) -> Balance:
    """`table` holds the rows of `scores`, in the same order."""
    cell, score, rank = ["seq", "dimension"], pl.col("score"), pl.col("rank")
    top = rank <= settings.top_slice
    gaps = context.group_by(cell).agg(gap=score.filter(top).mean() - score.filter(~top).mean())
    gap = table.join(gaps, on=cell, how="left", maintain_order="left")["gap"].fill_null(np.nan).to_numpy()
    ranked = ~np.isnan(gap)
    by_rank = (
        context.join(table.select(*cell, "dose", "context_mean"), on=cell)
        .group_by("dose", place=rank.clip(upper_bound=settings.top_slice + 1))
        .agg(
            scores=pl.len(), mean_score=score.mean(), against_context=(score - pl.col("context_mean")).mean()
        )
        .with_columns(
            share=pl.col("scores") / pl.col("scores").sum().over("dose"),
            against_context=pl.col("against_context").round(9),  # Threads may add in any order.
        )
        .sort("dose", "place", nulls_last=True)
    )
    names = {None: "unranked", settings.top_slice + 1: "sampled"}
    shown = scores.where(scores.n > 0)
    compared = shown.randomised()
    (by_arm,) = regress_on_dose(compared, [compared.mean], correction="clusters")
    return Balance(
        by_rank=tuple(
            Rank(rank=names.get(row["place"], str(row["place"])), **row) for row in by_rank.to_dicts()
        ),
        top_slice_gap=average(scores.where(ranked), gap[ranked], settings.alpha)
        if ranked.any()
        else Estimate(reason="no context has ranks both in the top slice and below it"),
        context_mean_by_arm=by_arm.contrast(1, alpha=settings.alpha),
        leniency=average(shown, shown.deviation, settings.alpha),
    )
