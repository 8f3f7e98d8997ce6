"""Rank statistics of pooled observations, in the form that the bootstrap takes. Ties share their rank."""

import numpy as np

from .arrays import Flags, Floats, Integers
from .bootstrap import Statistic, counter, ratio


def auc(score: Floats, outcome: Flags, cluster: Integers, clusters: int) -> Statistic:
    """The Mann-Whitney AUC: how often a positive outscores a negative, with a tie counting half.

    It is undefined where only one class is present. Its sums are exact, so equal AUCs differ by exactly 0.
    """
    level, levels = _levels(score)
    count = counter(level + levels * outcome, cluster, 2 * levels, clusters)

    def compute(weights: Floats) -> Floats:
        negatives, positives = np.split(count(weights), 2)
        wins = _dot(positives, negatives.cumsum(axis=0)) - _dot(positives, negatives) / 2
        return ratio(wins, positives.sum(axis=0) * negatives.sum(axis=0))

    return Statistic(compute, 2 * levels)


def spearman(x: Floats, y: Floats, cluster: Integers, clusters: int) -> Statistic:
    """The correlation of the ranks, taken afresh in each resample. Undefined where x or y is constant."""
    (x_level, x_levels), (y_level, y_levels) = _levels(x), _levels(y)
    pairs, pair = np.unique(x_level * y_levels + y_level, return_inverse=True)
    pair_x, pair_y = np.divmod(pairs, y_levels)
    count_x = counter(x_level, cluster, x_levels, clusters)
    count_y = counter(y_level, cluster, y_levels, clusters)
    count_pairs = counter(pair, cluster, len(pairs), clusters)

    def compute(weights: Floats) -> Floats:
        x_rank, x_spread = _centred_ranks(count_x(weights))
        y_rank, y_spread = _centred_ranks(count_y(weights))
        return ratio(_dot(count_pairs(weights), x_rank[pair_x], y_rank[pair_y]), np.sqrt(x_spread * y_spread))

    return Statistic(compute, len(pairs))


def _levels(values: Floats) -> tuple[Integers, int]:
    """Each value's place among the distinct values, and how many of those there are."""
    distinct, level = np.unique(values, return_inverse=True)
    return level, len(distinct)


def _centred_ranks(counts: Floats) -> tuple[Floats, Floats]:
    """Each level's mid-rank less the mean rank, and the sum of their squares over all observations."""
    rank = counts.cumsum(axis=0) - (counts + counts.sum(axis=0)) / 2
    return rank, _dot(counts, rank, rank)


def _dot(*factors: Floats) -> Floats:
    """The column sums of the factors' product."""
    return np.einsum(",".join(["ij"] * len(factors)) + "->j", *factors)
