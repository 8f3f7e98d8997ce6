# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false, reportUnknownArgumentType=false
"""Linear regression with fixed effects and cluster-robust errors, on statsmodels.

The fixed effects are partialled out first (Frisch-Waugh-Lovell). The estimates and errors equal those
of the regression on every dummy, and the cost stays linear however many groups there are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.sandwich_covariance import cov_cluster

from ..value import Value
from .arrays import Codes, Flags, Floats

Correction = Literal["rows", "clusters"]

_NOISE = 1e-9


class Estimate(Value):
    """An estimate with its two-sided t test, or the reason why the data give none."""

    estimate: float | None = None
    se: float | None = None
    p: float | None = None
    ci: tuple[float, float] | None = None
    n: int = 0
    """The rows of the regression."""
    clusters: int = 0
    df: int | None = None
    reason: str | None = None

    def below(self, value: float = 0) -> bool:
        """Whether the whole interval lies below `value`."""
        return self.ci is not None and self.ci[1] < value

    def above(self, value: float = 0) -> bool:
        return self.ci is not None and self.ci[0] > value

    def significant(self) -> bool:
        return self.below() or self.above()

    def detectable(self, alpha: float, power: float) -> float | None:
        """The least true effect that a test with this standard error finds with the given power."""
        if self.se is None or self.df is None:
            return None
        return (t_quantile(self.df, 1 - alpha / 2) + t_quantile(self.df, power)) * self.se


@dataclass(frozen=True)
class Fit:
    """The coefficients of the terms of one regression."""

    coefficients: Floats
    covariance: Floats
    n: int
    clusters: int
    df: int
    reason: str | None = None

    @classmethod
    def undefined(cls, reason: str, n: int = 0, clusters: int = 0) -> "Fit":
        return cls(np.empty(0), np.empty((0, 0)), n, clusters, 0, reason)

    def contrast(self, *weights: float, alpha: float) -> Estimate:
        """Test a weighted sum of the coefficients against zero."""
        if self.reason:
            return Estimate(n=self.n, clusters=self.clusters, reason=self.reason)
        w = np.array(weights)
        estimate, variance = float(w @ self.coefficients), float(w @ self.covariance @ w)
        if variance <= _NOISE**2:
            reason = "the clustered variance is zero or negative, so there is no standard error"
            return Estimate(n=self.n, clusters=self.clusters, reason=reason)
        se = math.sqrt(variance)
        margin = t_quantile(self.df, 1 - alpha / 2) * se
        return Estimate(
            estimate=estimate,
            se=se,
            p=two_sided_p(self.df, estimate / se),
            ci=(estimate - margin, estimate + margin),
            n=self.n,
            clusters=self.clusters,
            df=self.df,
        )


def t_quantile(df: int, share: float) -> float:
    return float(stdtrit(df, share))


def two_sided_p(df: int, t: float) -> float:
    return float(2 * stdtr(df, -abs(t)))


def count(labels: Codes) -> int:
    """How many distinct labels there are."""
    return int(np.count_nonzero(np.bincount(labels)))


def group_mean(values: Floats, groups: Codes) -> Floats:
    """For each row, the mean of its group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def mean(values: Floats, clusters: Codes) -> Fit:
    """The regression on a constant alone."""
    n, groups = len(values), count(clusters)
    if groups < 2:
        return Fit.undefined(f"too few clusters ({groups}) for an interval", n, groups)
    centre = values.mean(keepdims=True)
    covariance = cov_cluster(((values - centre)[:, None], np.array([[1 / n]])), clusters)
    return Fit(centre, covariance, n, groups, groups - 1)


def regress(
    outcomes: Sequence[Floats],
    terms: Sequence[Floats | Flags],
    *,
    clusters: Codes,
    effects: Sequence[Codes] = (),
    correction: Correction = "rows",
    two_way: tuple[Codes, Codes] | None = None,
) -> list[Fit]:
    """Regress each outcome on `terms` and the fixed `effects`. With no effects there is no intercept.

    The first of `effects` may have any number of levels, and the others should have few.

    With G clusters, N rows and K coefficients, dummies included, the sandwich is scaled by:
    - "rows": G/(G-1) * (N-1)/(N-K), with t on G-1, as Stata and statsmodels do.
    - "clusters": G/(G-L), with t on G-L, where L counts the terms and the levels of the first effect.
      For terms that are constant in a cluster this is HC1 on the cluster means.

    `two_way` names the two labels whose pairs are `clusters`. The covariance is then V1 + V2 - V12,
    with t on the smaller number of clusters - 1.
    """
    n, k, groups = len(clusters), len(terms), count(clusters)
    levels = count(effects[0]) if effects else 0

    def undefined(reason: str) -> list[Fit]:
        return [Fit.undefined(reason, n, groups)] * len(outcomes)

    if groups <= levels + k:
        return undefined(f"too few clusters ({groups}) for the coefficients between them ({levels + k})")
    columns, dummies = _partial_out(np.array([*terms, *outcomes], dtype=float), effects)
    x, y = columns[:, :k], columns[:, k:]
    if np.linalg.svdvals(x).min() < _NOISE:
        return undefined("the contrast cannot be told apart from the fixed effects")
    if n <= k + dummies:
        return undefined(f"too few rows ({n}) for the coefficients ({k + dummies})")
    df = groups - 1 if correction == "rows" else groups - levels - k
    ways = [(clusters, 1)]
    if two_way:
        df = min(map(count, two_way)) - 1
        ways = [(two_way[0], 1), (two_way[1], 1), (clusters, -1)]
        if df < 1:
            return undefined("two-way clustering needs at least two clusters each way")

    fitted = OLS(y, x, hasconst=False).fit()
    coefficients = np.reshape(fitted.params, (k, -1))
    residuals = y - x @ coefficients
    bread = fitted.normalized_cov_params

    def covariance(residual: Floats, labels: Codes) -> Floats:
        g = count(labels)
        scale = g / (g - 1) * (n - 1) / (n - k - dummies) if correction == "rows" else g / (g - levels - k)
        return scale * cov_cluster((x * residual[:, None], bread), labels, use_correction=False)

    return [
        Fit(b, np.add.reduce([sign * covariance(e, labels) for labels, sign in ways]), n, groups, df)
        for b, e in zip(coefficients.T, residuals.T, strict=True)
    ]


def _partial_out(variables: Floats, effects: Sequence[Codes]) -> tuple[Floats, int]:
    """What the fixed effects leave of each variable, as columns, and how many dummies that took."""
    if not effects:
        return variables.T, 0
    first, *others = effects
    dummies = [labels == level for labels in others for level in np.flatnonzero(np.bincount(labels))[1:]]
    columns = np.array([*dummies, *variables], dtype=float)
    sums = np.array([np.bincount(first, column) for column in columns])
    within = (columns - (sums / np.maximum(np.bincount(first), 1))[:, first]).T
    controls, rest = within[:, : len(dummies)], within[:, len(dummies) :]
    weights, _, rank, _ = np.linalg.lstsq(controls, rest)
    return rest - controls @ weights, count(first) + int(rank)
