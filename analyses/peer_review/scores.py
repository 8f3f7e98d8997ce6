"""The arrays that every test reads, from a ledger or from `power`, and the regression on dose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..statistics.arrays import Codes, Flags, Floats
from ..statistics.regression import Correction, Estimate, Fit, count, group_mean, mean, regress

LOW, DEFAULT, HIGH = DOSES = 5, 8, 20
NO_INFLUENCE = math.sqrt(2 / math.pi)
"""The mean size-corrected deviation of reviewers who ignore a normal context."""


@dataclass(frozen=True)
class ScoreRows:
    """A row for each review and dimension."""

    review: Codes
    reviewer: Codes
    paper: Codes
    pair: Codes
    """The (reviewer, paper) pair: the cluster."""
    dimension: Codes
    dose: Codes
    """As assigned."""
    score: Floats
    n: Codes
    """The realized context size."""
    mean: Floats
    """Of the context. NaN if it is empty."""
    sd: Floats
    """The context's sample sd. NaN for fewer than two scores."""
    pooled_sd: Floats
    """The pooled within-context sd of the row's dimension."""
    top_mean: Floats
    """The mean score of the top slice, the best-ranked shown reviews. NaN if it is not known."""

    def where(self, rows: Flags | Codes) -> "ScoreRows":
        return ScoreRows(*(column[rows] for column in vars(self).values()))

    def randomised(self) -> "ScoreRows":
        return self.where((self.dose == LOW) | (self.dose == HIGH))

    def registered(self) -> "ScoreRows":
        """The rows on which Y is defined: not an empty, singleton or unanimous context."""
        return self.where(self.sd > 0)

    def with_unanimous(self) -> "ScoreRows":
        """The registered rows and the unanimous ones, for outcomes that divide by the pooled sd."""
        return self.where((self.n > 1) & (self.pooled_sd > 0))

    @property
    def deviation(self) -> Floats:
        return self.score - self.mean

    def y(self) -> Floats:
        """The registered outcome."""
        return np.abs(self.deviation) / self.sd

    def expected_sd(self, r: float) -> Floats:
        """The sd of the deviation if the reviewer ignores the context, and is r times as noisy as it."""
        return self.pooled_sd * np.sqrt(r**2 + 1 / self.n)

    def z(self, r: float) -> Floats:
        """The size-corrected outcome."""
        return np.abs(self.deviation) / self.expected_sd(r)


@dataclass(frozen=True)
class Ratings:
    """A row for each shown review that was rated."""

    review: Codes
    """The review with which the rating was submitted, coded as in `Scores`."""
    top: Flags
    """The rated review is in the top slice. False if it has no rank."""
    correctness: Floats
    """NaN if not given."""
    thoroughness: Floats


def pool(dimension: Codes, n: Codes, sd: Floats) -> Floats:
    """For each row, sqrt(sum((n-1) sd^2) / sum(n-1)) over its dimension. 0 if no context has two."""
    df = np.maximum(n - 1, 0)
    squares = np.bincount(dimension, df * np.where(df > 0, sd, 0) ** 2)
    return np.sqrt(squares / np.maximum(np.bincount(dimension, df), 1))[dimension]


def regress_on_dose(
    rows: ScoreRows,
    outcomes: Sequence[Floats],
    *,
    correction: Correction,
    doses: Sequence[int] = (HIGH,),
    two_way: bool = False,
) -> list[Fit]:
    """Each of `doses` against dose 5, with reviewer and dimension fixed effects, clustered by pair.

    Under the "clusters" correction, t has fewer degrees of freedom than the smallest arm has clusters.
    """
    if reason := too_thin(rows, (LOW, *doses)):
        return [Fit.undefined(reason, len(rows.dose), count(rows.pair))] * len(outcomes)
    fits = regress(
        outcomes,
        [rows.dose == dose for dose in doses],
        effects=[rows.reviewer, rows.dimension],
        clusters=rows.pair,
        correction=correction,
        two_way=(rows.reviewer, rows.paper) if two_way else None,
    )
    if correction == "rows":
        return fits
    smallest = min(count(rows.pair[rows.dose == dose]) for dose in (LOW, *doses))
    return [replace(fit, df=min(fit.df, smallest - 1)) for fit in fits]


def too_thin(rows: ScoreRows, doses: Sequence[int]) -> str | None:
    """Why `doses` cannot be compared within reviewers, or None. One review gives an arm no variance."""
    dose = rows.dose.astype(float)
    compared = group_mean(np.abs(dose - group_mean(dose, rows.reviewer)), rows.reviewer) > 0
    if missing := [str(arm) for arm in doses if not np.any(dose == arm)]:
        return f"there is no usable review at dose {' or '.join(missing)}"
    if not compared.any():
        return "no reviewer saw more than one dose, so dose cannot be told apart from reviewer"
    for arm in doses:
        if count(rows.pair[compared & (dose == arm)]) < 2:
            return f"dose {arm} has fewer than two usable reviews by reviewers who also saw another dose"
    return None


def average(rows: ScoreRows, outcome: Floats, alpha: float) -> Estimate:
    """The mean of an outcome, with errors clustered by pair."""
    return mean(outcome, rows.pair).contrast(1, alpha=alpha)
