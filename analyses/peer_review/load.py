"""From the tables to the arrays that the tests read."""

import numpy as np
import polars as pl

from ..statistics.arrays import Codes, Floats
from .scores import Ratings, ScoreRows, pool

SCORES = """SELECT seq, reviewer, paper, dose, dimension, score, context_n, context_mean, context_sd
FROM review_scores
WHERE score IS NOT NULL AND reviewer IS NOT NULL AND paper IS NOT NULL AND dose IS NOT NULL
ORDER BY seq, dimension"""
CONTEXT = "SELECT seq, slot, rank, dimension, score FROM context_reviews ORDER BY seq, slot, dimension"
RATINGS = "SELECT seq, slot, correctness, thoroughness FROM ratings ORDER BY seq, slot"


def read_scores(scores: pl.DataFrame, context: pl.DataFrame, top_slice: int) -> ScoreRows:
    """`scores` and `context` hold the rows of SCORES and CONTEXT."""

    def codes(*columns: str) -> Codes:
        return scores.select(pl.struct(columns).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()

    dimension, n = codes("dimension"), scores["context_n"].cast(pl.Int64).to_numpy()
    sd = _floats(scores["context_sd"])
    return ScoreRows(
        review=codes("seq"),
        reviewer=codes("reviewer"),
        paper=codes("paper"),
        pair=codes("reviewer", "paper"),
        dimension=dimension,
        dose=scores["dose"].cast(pl.Int64).to_numpy(),
        score=_floats(scores["score"]),
        n=n,
        mean=_floats(scores["context_mean"]),
        sd=sd,
        pooled_sd=pool(dimension, n, sd),
        top_mean=_top_means(scores, context, top_slice),
    )


def _top_means(scores: pl.DataFrame, context: pl.DataFrame, top_slice: int) -> Floats:
    """For each row, the mean score of the best-ranked shown reviews, if all of those have ranks."""
    shown = context.select("seq", "slot", "rank").unique().sort("rank", "slot", nulls_last=True)
    top = shown.group_by("seq").head(top_slice).filter(pl.col("rank").is_not_null().all().over("seq"))
    cell = ["seq", "dimension"]
    means = context.join(top, on=["seq", "slot"]).group_by(cell).agg(top_mean=pl.col("score").mean())
    return _floats(scores.join(means, on=cell, how="left", maintain_order="left")["top_mean"])


def read_ratings(
    ratings: pl.DataFrame, scores: pl.DataFrame, context: pl.DataFrame, top_slice: int
) -> Ratings:
    reviews = scores.select(pl.col("seq").unique().sort()).with_row_index("review")
    ranks = context.select("seq", "slot", "rank").unique(["seq", "slot"])
    rated = ratings.join(reviews, on="seq").join(ranks, on=["seq", "slot"], how="left").sort("seq", "slot")
    return Ratings(
        review=rated["review"].cast(pl.Int64).to_numpy(),
        top=(rated["rank"] <= top_slice).fill_null(False).to_numpy(),
        correctness=_floats(rated["correctness"]),
        thoroughness=_floats(rated["thoroughness"]),
    )


def _floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).fill_null(np.nan).to_numpy()
