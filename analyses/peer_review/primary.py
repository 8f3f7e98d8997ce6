"""The primary contrast, dose 20 minus dose 5: as registered, size-corrected, and under other choices."""

import math
from dataclasses import replace

import numpy as np

from ...schemas.peer_review.analysis import Analysis
from ..statistics.arrays import Floats
from ..statistics.regression import Estimate, count, group_mean
from ..value import Value
from .scores import DEFAULT, ScoreRows, regress_on_dose


class Exclusions(Value):
    """Rows (a review on one dimension) from submitted to analysed. Each is counted under its first cause."""

    submitted: int
    not_randomised: int
    empty_context: int
    singleton_context: int
    unanimous_context: int
    analysed: int
    reviews_submitted: int
    reviews_not_randomised: int
    reviews_with_empty_context: int
    reviews_analysed: int
    described: int
    """Of the rows that are not randomised, those on which Y is defined. The figures by dose show them."""
    reviews_described: int


class Sensitivity(Value):
    two_way: Estimate
    """The registered contrast, clustered by reviewer and by paper."""
    platform_sd: Estimate
    """The registered contrast with singleton and unanimous contexts kept, on the platform-wide sd."""
    unanimous_kept: Estimate
    """The size-corrected contrast with unanimous contexts kept."""
    size_corrected_two_way: Estimate
    """The size-corrected contrast, clustered by reviewer and by paper."""


class Detectable(Value):
    """The minimum detectable effect, at the plan's alpha and power."""

    effect: float | None = None
    """In the units of the outcome."""
    within_review_sds: float | None = None
    """The same, over the outcome's sd among the dimensions of one review."""
    reason: str | None = None


def contrasts(scores: ScoreRows, settings: Analysis) -> tuple[Estimate, dict[float, Estimate]]:
    """The registered contrast, and on the same rows the size-corrected one for each r."""
    rows = scores.randomised().registered()
    ratios = sorted({settings.noise_ratio, *settings.noise_ratio_sweep})
    fits = regress_on_dose(rows, [rows.y(), *map(rows.z, ratios)], correction="rows")
    registered, *corrected = (fit.contrast(1, alpha=settings.alpha) for fit in fits)
    return registered, dict(zip(ratios, corrected, strict=True))


def exclusions(scores: ScoreRows) -> Exclusions:
    rows = scores.randomised()
    kept, described = rows.registered(), scores.where(scores.dose == DEFAULT).registered()
    return Exclusions(
        submitted=len(scores.n),
        not_randomised=len(scores.n) - len(rows.n),
        empty_context=int(np.sum(rows.n == 0)),
        singleton_context=int(np.sum(rows.n == 1)),
        unanimous_context=int(np.sum(rows.sd == 0)),
        analysed=len(kept.n),
        reviews_submitted=count(scores.review),
        reviews_not_randomised=count(scores.review) - count(rows.review),
        reviews_with_empty_context=count(rows.review) - count(rows.review[rows.n > 0]),
        reviews_analysed=count(kept.review),
        described=len(described.n),
        reviews_described=count(described.review),
    )


def sensitivity(scores: ScoreRows, settings: Analysis) -> Sensitivity:
    shown = scores.where(scores.n > 0)
    fallback = settings.platform_sd or _platform_sd(shown)
    filled = replace(shown, sd=np.where(shown.sd > 0, shown.sd, fallback)).randomised().registered()
    registered, wider = scores.randomised().registered(), scores.randomised().with_unanimous()
    return Sensitivity(
        two_way=_contrast(registered, registered.y(), settings, two_way=True),
        platform_sd=_contrast(filled, filled.y(), settings),
        unanimous_kept=_contrast(wider, wider.z(settings.noise_ratio), settings),
        size_corrected_two_way=size_corrected_two_way(scores, settings),
    )


def size_corrected_two_way(scores: ScoreRows, settings: Analysis) -> Estimate:
    rows = scores.randomised().registered()
    return _contrast(rows, rows.z(settings.noise_ratio), settings, two_way=True)


def _contrast(rows: ScoreRows, outcome: Floats, settings: Analysis, *, two_way: bool = False) -> Estimate:
    (fit,) = regress_on_dose(rows, [outcome], correction="rows", two_way=two_way)
    return fit.contrast(1, alpha=settings.alpha)


def _platform_sd(shown: ScoreRows) -> Floats:
    """For each row, the sample sd of all context scores shown on its dimension."""

    def total(values: Floats) -> Floats:
        return np.bincount(shown.dimension, values).astype(float)[shown.dimension]

    n = shown.n.astype(float)
    between = n * (shown.mean - total(n * shown.mean) / total(n)) ** 2
    within = (n - 1) * np.nan_to_num(shown.sd) ** 2
    return np.sqrt(total(between + within) / np.maximum(total(n) - 1, 1))


def detectable(contrast: Estimate, rows: ScoreRows, outcome: Floats, settings: Analysis) -> Detectable:
    effect = contrast.detectable(settings.alpha, settings.power)
    if effect is None:
        return Detectable(reason=contrast.reason)
    squares = float(np.sum((outcome - group_mean(outcome, rows.review)) ** 2))
    if squares < 1e-12:
        return Detectable(effect=effect, reason="the outcome does not vary within a review")
    within_sd = math.sqrt(squares / (len(outcome) - count(rows.review)))
    return Detectable(effect=effect, within_review_sds=effect / within_sd)
