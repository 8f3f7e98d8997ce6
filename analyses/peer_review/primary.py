"""The primary contrast, dose 20 minus dose 5: as registered, size-corrected, and under other choices."""

import math
from dataclasses import replace

import numpy as np

from ...schemas.peer_review.analysis import Analysis
from ..statistics.arrays import Floats
from ..statistics.regression import Estimate, count, group_mean, t_quantile
from ..value import Value
from .scores import Scores, regress_on_dose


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


class Sensitivity(Value):
    two_way: Estimate
    """The registered contrast, clustered by reviewer and by paper."""
    platform_sd: Estimate
    """The registered contrast with singleton and unanimous contexts kept, on the platform-wide sd."""
    unanimous_kept: Estimate
    """The size-corrected contrast with unanimous contexts kept."""


class Detectable(Value):
    """The minimum detectable effect, at the plan's alpha and power."""

    effect: float | None = None
    """In the units of the outcome."""
    within_review_sds: float | None = None
    """The same, over the outcome's sd among the dimensions of one review."""
    reason: str | None = None


def contrasts(scores: Scores, settings: Analysis) -> tuple[Estimate, dict[float, Estimate]]:
    """The registered contrast, and on the same rows the size-corrected one for each r."""
    rows = scores.randomised().registered()
    ratios = sorted({settings.noise_ratio, *settings.noise_ratio_sweep})
    fits = regress_on_dose(rows, [rows.y(), *map(rows.z, ratios)], correction="rows")
    registered, *corrected = (fit.contrast(1, alpha=settings.alpha) for fit in fits)
    return registered, dict(zip(ratios, corrected, strict=True))


def exclusions(scores: Scores) -> Exclusions:
    rows = scores.randomised()
    kept = rows.registered()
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
    )


def sensitivity(scores: Scores, settings: Analysis) -> Sensitivity:
    def contrast(rows: Scores, outcome: Floats, two_way: bool = False) -> Estimate:
        (fit,) = regress_on_dose(rows, [outcome], correction="rows", two_way=two_way)
        return fit.contrast(1, alpha=settings.alpha)

    shown = scores.where(scores.n > 0)
    fallback = settings.platform_sd or _platform_sd(shown)
    filled = replace(shown, sd=np.where(shown.sd > 0, shown.sd, fallback)).randomised().registered()
    registered, wider = scores.randomised().registered(), scores.randomised().with_unanimous()
    return Sensitivity(
        two_way=contrast(registered, registered.y(), two_way=True),
        platform_sd=contrast(filled, filled.y()),
        unanimous_kept=contrast(wider, wider.z(settings.noise_ratio)),
    )


def _platform_sd(shown: Scores) -> Floats:
    """For each row, the sample sd of all context scores shown on its dimension."""

    def total(values: Floats) -> Floats:
        return np.bincount(shown.dimension, values).astype(float)[shown.dimension]

    n = shown.n.astype(float)
    between = n * (shown.mean - total(n * shown.mean) / total(n)) ** 2
    within = (n - 1) * np.nan_to_num(shown.sd) ** 2
    return np.sqrt(total(between + within) / np.maximum(total(n) - 1, 1))


def detectable(contrast: Estimate, rows: Scores, outcome: Floats, settings: Analysis) -> Detectable:
    if contrast.se is None or contrast.df is None:
        return Detectable(reason=contrast.reason)
    quantiles = t_quantile(contrast.df, 1 - settings.alpha / 2) + t_quantile(contrast.df, settings.power)
    effect = quantiles * contrast.se
    squares = float(np.sum((outcome - group_mean(outcome, rows.review)) ** 2))
    if squares < 1e-12:
        return Detectable(effect=effect, reason="the outcome does not vary within a review")
    within_sd = math.sqrt(squares / (len(outcome) - count(rows.review)))
    return Detectable(effect=effect, within_review_sds=effect / within_sd)
