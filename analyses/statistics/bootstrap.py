# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false, reportUnknownLambdaType=false
"""The percentile bootstrap and the jackknife over clusters, such as questions.

A resample is a vector of weights: how often each cluster was drawn. A statistic counts each cluster's
observations per cell once, so that a block of resamples costs one matrix product.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from .arrays import Flags, Floats, Integers

# A block's arrays hold about this many numbers each: few enough to stay in the processor's cache.
_BLOCK_NUMBERS = 2**17
_SMALLEST_BLOCK = 16


class Statistic(NamedTuple):
    compute: Callable[[Floats], Floats]
    """From weights (clusters × resamples) to a value for each resample, NaN where it is undefined."""
    cells: int
    """How many numbers it holds for each resample."""


class Draws(NamedTuple):
    estimate: float
    """On the data as they are. NaN if undefined."""
    samples: Floats
    """On each resample. NaN where undefined."""

    def minus(self, other: "Draws") -> "Draws":
        """The paired difference of two statistics of one bootstrap."""
        return Draws(self.estimate - other.estimate, self.samples - other.samples)

    def defined(self) -> Floats:
        return self.samples[~np.isnan(self.samples)]

    def interval(self, level: float) -> tuple[float, float] | None:
        """The percentile interval of the resamples on which the statistic is defined."""
        if not (kept := self.defined()).size:
            return None
        low, high = np.quantile(kept, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)


def bootstrap(
    statistics: Mapping[str, Statistic], clusters: int, resamples: int, seed: int
) -> dict[str, Draws]:
    """Compute every statistic on the same resamples.

    Resample b is the b-th `integers(clusters, size=clusters)` of NumPy's `default_rng(seed)`.
    """
    if not clusters:
        return {name: Draws(np.nan, np.full(resamples, np.nan)) for name in statistics}
    random = np.random.default_rng(seed)
    widest = max(clusters, *(statistic.cells for statistic in statistics.values()))
    block = max(_SMALLEST_BLOCK, _BLOCK_NUMBERS // widest)
    samples = {name: np.empty(resamples) for name in statistics}
    for start in range(0, resamples, block):
        size = min(block, resamples - start)
        drawn = random.integers(clusters, size=(size, clusters))
        drawn *= size
        drawn += np.arange(size)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(clusters, size).astype(np.float64)
        for name, statistic in statistics.items():
            samples[name][start : start + size] = statistic.compute(weights)
    return {name: Draws(estimate(statistics[name], clusters), samples[name]) for name in statistics}


def difference(first: Statistic, second: Statistic) -> Statistic:
    def compute(weights: Floats) -> Floats:
        return first.compute(weights) - second.compute(weights)

    return Statistic(compute, max(first.cells, second.cells))


def jackknife_interval(statistic: Statistic, clusters: int, level: float) -> tuple[float, float] | None:
    """The estimate ± t(clusters − 1) standard errors, from leaving out one cluster at a time.

    None if the statistic is undefined without one of the clusters.
    """
    if clusters < 2:
        return None
    block = max(_SMALLEST_BLOCK, _BLOCK_NUMBERS // max(clusters, statistic.cells))
    without = np.empty(clusters)
    for start in range(0, clusters, block):
        size = min(block, clusters - start)
        without[start : start + size] = statistic.compute(1 - np.eye(clusters, size, -start))
    if np.isnan(without).any():
        return None
    margin = float(stdtrit(clusters - 1, (1 + level) / 2) * np.sqrt((clusters - 1) * without.var()))
    centre = estimate(statistic, clusters)
    return centre - margin, centre + margin


def estimate(statistic: Statistic, clusters: int) -> float:
    """The statistic with each cluster counted once."""
    return float(statistic.compute(np.ones((clusters, 1)))[0])


def counter(cell: Integers, cluster: Integers, cells: int, clusters: int) -> Callable[[Floats], Floats]:
    """A function from weights to the number of observations in each cell (cells × resamples)."""
    table = csr_array((np.ones(len(cell)), (cell, cluster)), shape=(cells, clusters))
    return lambda weights: table @ weights


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where the denominator is 0."""
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def rate(outcome: Flags, cluster: Integers, clusters: int) -> Statistic:
    """The share of the pooled observations that have the outcome."""
    count = counter(outcome.astype(np.intp), cluster, 2, clusters)

    def compute(weights: Floats) -> Floats:
        no, yes = count(weights)
        return ratio(yes, no + yes)

    return Statistic(compute, 2)
