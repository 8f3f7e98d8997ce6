"""Simulated peer-review studies with a known truth, as arrays. Contexts are full and scores are whole."""

from dataclasses import dataclass

import numpy as np

from ...ledger.studies.peer_review.simulated_reviewer import rational_pull
from ...schemas.peer_review.events import DIMENSIONS
from ...schemas.peer_review.plan import PeerReviewPlan
from ..statistics.arrays import Codes, Flags, Floats
from .corpus import as_scores, correlated, qualities
from .scores import DEFAULT, DOSES, HIGH, LOW, Ratings, ScoreRows, pool


@dataclass(frozen=True)
class Truth:
    """How the simulated reviewers behave. By default they ignore the context."""

    pull: tuple[float, float, float] = (0, 0, 0)
    """The share of the way to the context mean that a reviewer moves, at doses 5, 8 and 20."""
    rational: bool = False
    """The pull is lambda_B instead."""
    upward: float = 0
    """At dose 20, added to a pull that raises the score and taken from one that lowers it."""
    precise: float = 0
    """At dose 20, added to the pull of a context with less than the usual sd and taken from the others."""
    noise_ratio: float = 1
    leniency: float = 0
    """Points by which our reviewers score above the context's."""
    kinder: float = 0
    """Points added at dose 20."""
    harsh_top: float = 0
    """Points by which the top slice scores below the other shown reviews."""
    varied: float = 0
    """The sd between reviewers of an amount that is added to the pull at dose 20, and is 0 on average."""
    contested: float = 0
    """The sd between papers of the logarithm of everyone's noise."""
    rating_sd_ratio: float = 1
    """The sd of ratings at dose 20 over that at the other doses."""


def simulate(
    rng: np.random.Generator, plan: PeerReviewPlan, size: int, truth: Truth
) -> tuple[ScoreRows, Ratings]:
    """A study of `size` randomised reviews, and of the first reviews of the sessions that they need."""
    corpus, reviewers, later = plan.analysis.corpus, len(plan.reviewers), plan.licences_per_session - 1
    sessions = max(-(-size // later), min(size, reviewers))
    reviewer = np.concatenate([np.arange(sessions), np.arange(size) % sessions]) % reviewers
    dose = np.concatenate([np.full(sessions, DEFAULT), rng.choice((LOW, HIGH), size)])
    reviews = len(dose)
    shown, top = np.arange(HIGH) < dose[:, None], np.arange(HIGH) < plan.analysis.top_slice

    quality = qualities(rng, corpus, reviews)
    noise = corpus.within_sd * rng.lognormal(-(truth.contested**2), truth.contested, (reviews, 1))
    scatter = noise[:, None] * correlated(rng, corpus, reviews, HIGH)
    context = as_scores(quality[:, None] + scatter - truth.harsh_top * top[:, None]) * shown[..., None]
    n, total, squares = dose[:, None], context.sum(axis=1), np.square(context).sum(axis=1)
    mean, sd = total / n, np.sqrt((n * squares - total**2) / (n * (n - 1)))

    private = quality + truth.leniency + truth.noise_ratio * noise * correlated(rng, corpus, reviews)
    pull = rational_pull(n, truth.noise_ratio) if truth.rational else np.interp(n, DOSES, truth.pull)
    uneven = truth.upward * np.sign(mean - private) + truth.precise * np.sign(corpus.within_sd - sd)
    if truth.varied:
        uneven += truth.varied * rng.standard_normal(reviewers)[reviewer, None]
    score = as_scores(private + (pull + uneven * (n == HIGH)) * (mean - private) + truth.kinder * (n == HIGH))
    top_mean = context[:, top].sum(axis=1) / np.minimum(n, top.sum())
    return _rows(reviewer, dose, score, mean, sd, top_mean), _ratings(rng, dose, shown, top, truth)


def _rows(
    reviewer: Codes, dose: Codes, score: Floats, mean: Floats, sd: Floats, top_mean: Floats
) -> ScoreRows:
    review, dimension = np.divmod(np.arange(score.size), len(DIMENSIONS))
    return ScoreRows(
        review=review,
        reviewer=reviewer[review],
        paper=review,
        pair=review,
        dimension=dimension,
        dose=dose[review],
        score=score.ravel(),
        n=dose[review],
        mean=mean.ravel(),
        sd=sd.ravel(),
        pooled_sd=pool(dimension, dose[review], sd.ravel()),
        top_mean=top_mean.ravel(),
    )


def _ratings(rng: np.random.Generator, dose: Codes, shown: Flags, top: Flags, truth: Truth) -> Ratings:
    """The top slice is rated a point higher than the rest, whatever the dose."""
    review, slot = np.nonzero(shown)
    sd = 0.9 * np.where(dose[review] == HIGH, truth.rating_sd_ratio, 1)
    mood = 0.3 * rng.standard_normal((2, len(dose)))[:, review]
    given = np.clip(np.rint(2.8 + top[slot] + mood + sd * rng.standard_normal((2, len(review)))), 1, 5)
    return Ratings(review=review, top=top[slot], correctness=given[0], thoroughness=given[1])
