"""The randomisation test of H1, which rests on the coin and on no model of the scores.

A score is compared with the mean of the top slice, which both doses show. So if the dose changes no
review, it changes no distance, and each reviewer's doses could as well have fallen on other reviews.
"""

import numpy as np

from ...schemas.peer_review.analysis import Analysis
from ...schemas.peer_review.events import DIMENSIONS
from ..statistics.arrays import Codes, Flags, Floats
from ..statistics.regression import count, group_mean
from ..value import Value
from .scores import HIGH, LOW, ScoreRows

PERMUTATIONS = 19_999
_VALUES_AT_ONCE = 2_000_000
_TIE = 1e-9


class Randomisation(Value):
    p: float | None = None
    """One-sided, towards H1: the share of permutations whose T is as low as the observed one."""
    n: int = 0
    """The reviews in the test."""
    statistic: float | None = None
    """T. Below 0, the reviews at dose 20 lie closer to the top slice."""
    without_top_slice: int = 0
    """Randomised reviews with a context that are left out, for lack of ranks or of a score."""
    permutations: int = 0
    reason: str | None = None


def randomisation(scores: ScoreRows, settings: Analysis, permutations: int = PERMUTATIONS) -> Randomisation:
    if settings.top_slice > LOW:
        return Randomisation(reason=f"dose {LOW} does not show a top slice of {settings.top_slice} reviews")
    rows = scores.randomised()
    with_context = count(rows.review[rows.n > 0])
    if not with_context:
        return Randomisation(reason="no randomised review has a context")
    rows = rows.where(~np.isnan(rows.top_mean))
    rows = rows.where(np.bincount(rows.review)[rows.review] == len(DIMENSIONS))
    rows = rows.where(np.lexsort((rows.dimension, rows.review)))
    n = count(rows.review)
    counts = Randomisation(n=n, without_top_slice=with_context - n)
    if not n:
        reason = "no context has the peer ranks, and the scores on all four dimensions, of its top slice"
        return counts.model_copy(update={"reason": reason})

    reviewer, high = rows.reviewer[:: len(DIMENSIONS)], rows.dose[:: len(DIMENSIONS)] == HIGH
    weight = high - group_mean(high.astype(float), reviewer)
    if not weight.any():
        return counts.model_copy(update={"reason": "no reviewer saw both doses, so none can be permuted"})
    u = _distances((rows.score - rows.top_mean).reshape(n, len(DIMENSIONS)))
    statistic = float(u @ weight)
    # With one fixed seed, every study would share the same Monte Carlo error, and the level would be off.
    rng = np.random.default_rng(np.bincount(rows.score.astype(int).clip(0, 10)))
    as_low = int(np.sum(_permuted(rng, u, high, reviewer, permutations) <= statistic + _TIE))
    p = (1 + as_low) / (1 + permutations)
    return counts.model_copy(update={"p": p, "statistic": statistic, "permutations": permutations})


def _distances(d: Floats) -> Floats:
    """u = sqrt(d' M^-1 d), where M is the mean of d d' over both arms, not centred."""
    inverse = np.linalg.pinv(d.T @ d / len(d), rcond=1e-10, hermitian=True)
    return np.sqrt(np.maximum(np.sum(d @ inverse * d, axis=1), 0))


def _permuted(rng: np.random.Generator, u: Floats, high: Flags, reviewer: Codes, permutations: int) -> Floats:
    """T under random permutations of each reviewer's doses, whatever the reviews' order and the names."""
    statistics = np.zeros(permutations)
    groups = [
        (np.sort(u[reviewer == each]), int(high[reviewer == each].sum())) for each in np.unique(reviewer)
    ]
    for own, at_high in sorted(groups, key=lambda group: (group[1], group[0].round(6).tolist())):
        for part in np.array_split(statistics, 1 + permutations * len(own) // _VALUES_AT_ONCE):
            shuffled = rng.permuted(np.tile(own - own.mean(), (len(part), 1)), axis=1)
            part += shuffled[:, :at_high].sum(axis=1)
    return statistics
