# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false, reportUnknownArgumentType=false
"""Tests with CR2 errors and Satterthwaite degrees of freedom, and with Welch's, on arrays.

An estimate is a weighted sum of the rows. CR2 (Bell and McCaffrey) multiplies the weights of cluster g by
(I - H_gg)^(-1/2), where H is the hat matrix. The variance is the sum, over clusters, of the squared product
of these adjusted weights and the residuals. The values are those of R's clubSandwich.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from ..value import Value
from .arrays import Codes, Floats

_ROUNDING = 1e-10


class Effect(Value):
    """An estimate with its two-sided t test. If the data give no test, `reason` says why."""

    estimate: float | None = None
    se: float | None = None
    df: float | None = None
    ci: tuple[float, float] | None = None
    p: float | None = None
    reason: str | None = None

    def p_within(self, bound: float) -> float | None:
        """The p against an effect of `bound` or more in size: two one-sided tests, doubled to match `p`."""
        if self.estimate is None or self.se is None:
            return None
        return min(1.0, float(2 * stdtr(self.df, (abs(self.estimate) - bound) / self.se)))

    def __str__(self) -> str:
        if self.estimate is None:
            return f"undefined, because {self.reason}"
        if self.ci is None:
            return f"{self.estimate:z.3g}, with no interval because {self.reason}"
        return f"{self.estimate:z.3g} (interval {self.ci[0]:z.3g} to {self.ci[1]:z.3g}, p = {self.p:.2g})"


def t_test(estimate: float, variance: float, df: float, alpha: float, scale: float) -> Effect:
    """`scale` is the size of the data, against which a standard error may be mere rounding."""
    se = sqrt(variance)
    if se <= _ROUNDING * scale:
        exact = 0.0 if abs(estimate) <= _ROUNDING * scale else estimate
        return Effect(estimate=exact, reason="it does not vary in these data")
    margin = float(stdtrit(df, 1 - alpha / 2)) * se
    p = float(2 * stdtr(df, -abs(estimate) / se))
    return Effect(estimate=estimate, se=se, df=df, ci=(estimate - margin, estimate + margin), p=p)


def satterthwaite(lengths: Floats, projections: csr_array) -> float:
    """For each cluster: the squared length of its adjusted weights, and their coordinates in the design.

    The matrix whose traces give the degrees of freedom is diag(lengths) - projections @ projections.T.
    It has a row for each cluster, so it is never formed.
    """
    projected = projections.power(2).sum(axis=1)
    squares = lengths @ lengths - 2 * lengths @ projected + (projections.T @ projections).power(2).sum()
    return float((lengths - projected).sum() ** 2 / squares)


class CellContrast:
    """A weighted sum of cell means, for a layout in which every cell occurs in two clusters or more.

    `cluster`, `cell` and `count` have one entry for each pair of a cluster and a cell that has rows. For
    cell means the CR2 adjustment of a pair is one number, so the cost is linear in the pairs.
    """

    def __init__(self, cluster: Codes, cell: Codes, count: Floats, weights: Floats) -> None:
        self._cluster, self._cell, self._count, self._weights = cluster, cell, count, weights
        self._sizes = np.bincount(cell, count)
        size = self._sizes[cell]
        self._adjusted = weights[cell] / size / np.sqrt(1 - count / size)
        projections = csr_array((self._adjusted * count / np.sqrt(size), (cluster, cell)))
        self.df = satterthwaite(np.bincount(cluster, self._adjusted**2 * count).astype(float), projections)

    def test(self, means: Floats, alpha: float) -> Effect:
        """`means` holds the mean outcome of each pair."""
        cell_means = np.bincount(self._cell, means * self._count) / self._sizes
        scores = np.bincount(self._cluster, self._adjusted * self._count * (means - cell_means[self._cell]))
        estimate = float(self._weights @ cell_means)
        return t_test(estimate, float(np.square(scores).sum()), self.df, alpha, float(np.abs(means).max()))


def welch(count: Floats, means: Floats, variances: Floats, weights: Floats, alpha: float) -> Effect:
    """A weighted sum of the means of cells whose rows are all independent."""
    parts = weights**2 * variances / count
    variance = float(parts.sum())
    df = float(1 / ((parts / variance) ** 2 / (count - 1)).sum()) if variance else 0
    return t_test(float(weights @ means), variance, df, alpha, float(np.abs(means).max()))


def coefficient(outcome: Floats, term: Floats, controls: Floats, clusters: Codes, alpha: float) -> Effect:
    """The coefficient of `term` in a regression with the columns of `controls`, which may be collinear."""
    vectors, values, _ = np.linalg.svd(controls, full_matrices=False)
    basis = vectors[:, values > _ROUNDING * values.max(initial=0)]
    own = term - basis @ (basis.T @ term)
    length = float(np.linalg.norm(own))
    if length <= _ROUNDING * np.linalg.norm(term):
        return Effect(reason="the term cannot be told apart from the controls")
    basis, weights = np.column_stack([basis, own / length]), own / length**2
    residuals = outcome - basis @ (basis.T @ outcome)
    variance, lengths, projections = 0.0, list[float](), list[Floats]()
    for rows in np.split(np.argsort(clusters), np.cumsum(np.bincount(clusters))[:-1]):
        directions, roots, _ = np.linalg.svd(basis[rows], full_matrices=False)
        free = 1 - roots**2
        stretch = np.where(free > _ROUNDING, 1 / np.sqrt(np.maximum(free, _ROUNDING)), 0)
        adjusted = weights[rows] + directions @ ((stretch - 1) * (directions.T @ weights[rows]))
        variance += float(adjusted @ residuals[rows]) ** 2
        lengths.append(float(adjusted @ adjusted))
        projections.append(adjusted @ basis[rows])
    estimate = float(weights @ outcome)
    if sum(lengths) <= _ROUNDING / length**2:
        return Effect(estimate=estimate, reason="the term varies in only one cluster")
    df = satterthwaite(np.array(lengths), csr_array(np.array(projections)))
    return t_test(estimate, variance, df, alpha, float(np.linalg.norm(outcome)) / length)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p values. A test that is undefined stays so, and still counts in the family."""
    adjusted: list[float | None] = [None] * len(p_values)
    largest = 0.0
    for rank, (p, place) in enumerate(sorted((p, i) for i, p in enumerate(p_values) if p is not None)):
        adjusted[place] = largest = min(1.0, max(largest, (len(p_values) - rank) * p))
    return adjusted
