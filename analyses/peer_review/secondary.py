"""S1 to S4, and the asymmetry of H2. The registration names them; the estimators are chosen here.

Without influence each outcome has the same mean at every context size, so none inherits the size
artefact of Y. Each is regressed on dose like Y, with the degrees of freedom counted in clusters.
"""

import numpy as np

from ...schemas.peer_review.analysis import Analysis
from ..statistics.arrays import Floats
from ..statistics.regression import Estimate, Fit, group_mean
from ..value import Value
from .scores import DEFAULT, DOSES, HIGH, LOW, Ratings, ScoreRows, regress_on_dose


class Convergence(Value):
    spread: Estimate
    """The variance of the ratings given with one review. Negative: they converge with dose."""
    level: Estimate
    """Their mean."""


class Secondary(Value):
    """Each is dose 20 minus dose 5, unless it says otherwise."""

    s1_signed: Estimate
    """Signed deviation in pooled sds. Positive: scores rise against the context."""
    s2_curvature: Estimate
    """Z at dose 8 minus the straight line from 5 to 20. Negative: the pull saturates."""
    s3_interaction: Estimate
    """The covariance of Z with context dispersion. Positive: the added pull favours precise contexts."""
    s4_correctness: Convergence
    s4_thoroughness: Convergence
    h2_asymmetry: Estimate
    """Positive: deviations below the context shrink by a larger share than those above it."""


def secondary(scores: ScoreRows, ratings: Ratings, shape: Fit, settings: Analysis) -> Secondary:
    r, alpha = settings.noise_ratio, settings.alpha
    rows = scores.randomised().with_unanimous()
    below, above = _sides(rows, r)
    product = _relative(rows.z(r), rows) * _relative(rows.sd / rows.pooled_sd, rows)
    outcomes = [rows.deviation / rows.pooled_sd, product, _over_mean(above) - _over_mean(below)]
    s1, s3, h2 = (
        fit.contrast(1, alpha=alpha) for fit in regress_on_dose(rows, outcomes, correction="clusters")
    )
    if not h2.reason and not (below.any() and above.any()):
        h2 = Estimate(n=h2.n, clusters=h2.clusters, reason="no score lies on one side of its context mean")
    correctness, thoroughness = _convergence(scores, ratings, alpha)
    return Secondary(
        s1_signed=s1,
        s2_curvature=shape.contrast(1, -(DEFAULT - LOW) / (HIGH - LOW), alpha=alpha),
        s3_interaction=s3,
        s4_correctness=correctness,
        s4_thoroughness=thoroughness,
        h2_asymmetry=h2,
    )


def dose_shape(scores: ScoreRows, settings: Analysis) -> Fit:
    """Z at doses 8 and 20, each against dose 5."""
    rows = scores.where(np.isin(scores.dose, DOSES)).with_unanimous()
    outcome = rows.z(settings.noise_ratio)
    return regress_on_dose(rows, [outcome], doses=(DEFAULT, HIGH), correction="clusters")[0]


def _relative(values: Floats, rows: ScoreRows) -> Floats:
    """Each value over the mean of its arm, minus 1.

    S3 compares the covariance of two of these, not a slope. The sd of 5 scores is noisier than that of
    20, which flattens a slope in the small arm alone but leaves a covariance as it is.
    """
    mean = group_mean(values, rows.dose)
    return np.divide(values, mean, out=np.ones_like(values), where=mean > 0) - 1


def _sides(rows: ScoreRows, r: float) -> tuple[Floats, Floats]:
    """How far each score lies below, and above, its context mean.

    Only the scatter about a reviewer's leniency depends on context size, so only that is rescaled.
    """
    if not len(rows.n):
        return np.empty(0), np.empty(0)
    signed = rows.deviation / rows.pooled_sd
    leniency = group_mean(signed, rows.reviewer)
    scatter = np.sqrt(r**2 + 1 / rows.n)
    even = leniency + (signed - leniency) * scatter.mean() / scatter
    return np.maximum(-even, 0), np.maximum(even, 0)


def _over_mean(values: Floats) -> Floats:
    return values / values.mean() if values.any() else values


def _convergence(scores: ScoreRows, ratings: Ratings, alpha: float) -> list[Convergence]:
    """S4, for correctness and for thoroughness."""
    reviews = scores.where(np.unique(scores.review, return_index=True)[1])

    def tests(outcomes: list[Floats]) -> list[Estimate]:
        rated = ~np.isnan(outcomes[0])
        if not rated.any():
            return [Estimate(reason="no review rates two or more shown reviews of one slice")] * len(outcomes)
        kept = rated & ((reviews.dose == LOW) | (reviews.dose == HIGH))
        fits = regress_on_dose(reviews.where(kept), [each[kept] for each in outcomes], correction="clusters")
        return [fit.contrast(1, alpha=alpha) for fit in fits]

    one, other = (
        _variance_and_mean(ratings, scale, len(reviews.dose))
        for scale in (ratings.correctness, ratings.thoroughness)
    )
    same_reviews = np.array_equal(np.isnan(one[0]), np.isnan(other[0]))
    found = tests(one + other) if same_reviews else tests(one) + tests(other)
    return [Convergence(spread=found[0], level=found[1]), Convergence(spread=found[2], level=found[3])]


def _variance_and_mean(ratings: Ratings, scale: Floats, reviews: int) -> list[Floats]:
    """Of the ratings given with each review. NaN if no slice has two.

    The top slice and the sampled reviews count equally, whatever their shares of the context.
    """
    given = ~np.isnan(scale)
    rating, cell = scale[given], 2 * ratings.review[given] + ratings.top[given]
    n, total, squares = (
        np.bincount(cell, weights, minlength=2 * reviews).reshape(-1, 2)
        for weights in (None, rating, rating**2)
    )
    with np.errstate(invalid="ignore"):
        by_slice = (n * squares - total**2) / (n * (n - 1)), total / n
        return [np.where(n > 1, value, 0).sum(axis=1) / (n > 1).sum(axis=1) for value in by_slice]
