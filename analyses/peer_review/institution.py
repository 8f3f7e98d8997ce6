# Pyright does not see that a frozen pydantic model can be hashed.
# pyright: reportArgumentType=false, reportUnknownArgumentType=false
"""S5: what the fitted dose-response would do to the platform's rank_score, whose form is assumed.

Papers of a simulated corpus are reviewed one review after another, once with the fitted pull and once
with none, on the same random numbers.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ...schemas.peer_review.analysis import Analysis, Corpus
from ..statistics.arrays import Floats
from ..statistics.regression import Estimate
from ..value import Value
from .corpus import as_scores, correlated, qualities
from .scores import DEFAULT, HIGH, LOW, ScoreRows


class Range(Value):
    """A value under the fitted pull, and under the two ends of its interval."""

    estimate: float
    ci: tuple[float, float]

    @classmethod
    def of(cls, estimate: float, one_end: float, other_end: float) -> "Range":
        return cls(estimate=estimate, ci=(min(one_end, other_end), max(one_end, other_end)))

    def excludes_zero(self) -> bool:
        return self.ci[0] > 0 or self.ci[1] < 0


class Consequence(Value):
    """The fitted effect against zero effect, in one configuration. Changes are shares: 0.1 is 10%."""

    reviews: int
    """Of each paper."""
    context: int
    """The size that every reviewer asks for."""
    z: float
    c: float
    disagreement_zero: float
    """The mean of D under zero effect, in points."""
    disagreement_fitted: float
    inflation: Range
    """Of apparent agreement, 1/D."""
    narrowing: Range
    """Of the discount, S - rank_score."""
    unwarranted: Range
    """The narrowing of the discount per unit of the true error of S."""


class Institution(Value):
    added_pull: Range | None = None
    """1 - Z(20)/Z(5): the share of the deviation at dose 5 that is gone at dose 20."""
    assumed: Consequence | None = None
    """At the plan's constants, with a context of 20."""
    reason: str | None = None


class _Response(NamedTuple):
    """No pull up to `start` reviews, then a straight line to `pull` at `end`."""

    pull: float
    start: int
    end: int


_ZERO = _Response(0, 0, 1)


@dataclass(frozen=True)
class _Papers:
    disagreement: Floats
    effective_n: Floats
    error: float
    """The root mean squared distance of S from true quality."""

    def discount(self, z: float, c: float) -> float:
        """The mean of S - rank_score."""
        return float(np.mean((z * self.disagreement + c) / np.sqrt(self.effective_n)))


def institution(scores: ScoreRows, corrected: Estimate, settings: Analysis) -> Institution:
    if corrected.estimate is None or corrected.ci is None:
        return Institution(reason=corrected.reason)
    rows = scores.randomised().registered()
    start, end = _realized_sizes(rows)
    if end <= start:
        return Institution(
            reason="contexts were no larger at dose 20 than at dose 5, so there is no dose-response"
        )
    mean, high_share = float(rows.z(settings.noise_ratio).mean()), float(np.mean(rows.dose == HIGH))

    def added_pull(contrast: float) -> float:
        at_low = mean - high_share * contrast
        return min(-contrast / at_low, 1) if at_low > contrast else -1

    pull = Range.of(*map(added_pull, (corrected.estimate, *corrected.ci)))
    corpus, formula = settings.corpus, settings.rank_score
    assumed = _consequence(pull, (start, end), corpus, corpus.reviews, HIGH, formula.z, formula.c)
    return Institution(added_pull=pull, assumed=assumed)


def sweep(scores: ScoreRows, fitted: Institution, settings: Analysis) -> tuple[Consequence, ...]:
    """Every combination of the plan's panel sizes and constants, with contexts of 8 and of 20."""
    if fitted.added_pull is None:
        return ()
    corpus, formula = settings.corpus, settings.rank_score
    sizes = _realized_sizes(scores.randomised().registered())
    configurations = product(
        sorted({corpus.reviews, *corpus.reviews_sweep}),
        (DEFAULT, HIGH),
        sorted({formula.z, *formula.z_sweep}),
        sorted({formula.c, *formula.c_sweep}),
    )
    return tuple(_consequence(fitted.added_pull, sizes, corpus, *each) for each in configurations)


def _realized_sizes(rows: ScoreRows) -> tuple[int, int]:
    return round(float(rows.n[rows.dose == LOW].mean())), round(float(rows.n[rows.dose == HIGH].mean()))


def _consequence(
    pull: Range, sizes: tuple[int, int], corpus: Corpus, reviews: int, context: int, z: float, c: float
) -> Consequence:
    zero = _review(corpus, reviews, context, _ZERO)
    # A hundredth is far inside any interval, and lets `power` reuse the runs.
    responses = [_Response(round(value, 2), *sizes) for value in (pull.estimate, *pull.ci)]
    fitted = [_review(corpus, reviews, context, response) for response in responses]
    before, after = float(zero.disagreement.mean()), [float(run.disagreement.mean()) for run in fitted]
    left = [run.discount(z, c) / zero.discount(z, c) for run in fitted]
    return Consequence(
        reviews=reviews,
        context=context,
        z=z,
        c=c,
        disagreement_zero=before,
        disagreement_fitted=after[0],
        inflation=Range.of(*(before / value - 1 for value in after)),
        narrowing=Range.of(*(1 - share for share in left)),
        unwarranted=Range.of(
            *(1 - share * zero.error / run.error for share, run in zip(left, fitted, strict=True))
        ),
    )


@lru_cache(maxsize=256)
def _review(corpus: Corpus, reviews: int, context: int, response: _Response) -> _Papers:
    quality, private, weights, order = _draws(corpus, reviews)
    scores = as_scores(private)
    for k in range(1, reviews):
        n = min(k, context)
        if pull := float(np.interp(n, (response.start, response.end), (0, response.pull))):
            consensus = scores[np.argsort(order[k, :k])[:n]].mean(axis=0)
            scores[k] = as_scores(private[k] + pull * (consensus - private[k]))
    overall = scores.mean(axis=2)
    s = np.average(overall, axis=0, weights=weights)
    return _Papers(
        disagreement=np.sqrt(np.average((overall - s) ** 2, axis=0, weights=weights)),
        effective_n=1 / np.sum(weights**2, axis=0),
        error=float(np.sqrt(np.mean((s - quality.mean(axis=1)) ** 2))),
    )


@lru_cache(maxsize=1)
def _draws(corpus: Corpus, reviews: int) -> tuple[Floats, Floats, Floats, Floats]:
    """True qualities, private judgements, weights that sum to 1, and the order that fills contexts."""
    rng = np.random.default_rng(corpus.seed)
    quality = qualities(rng, corpus, corpus.papers)
    private = quality + corpus.within_sd * correlated(rng, corpus, reviews, corpus.papers)
    reputation = rng.lognormal(0, corpus.reputation_sd, (reviews, corpus.papers))
    return quality, private, reputation / reputation.sum(axis=0), rng.random((reviews, reviews))
