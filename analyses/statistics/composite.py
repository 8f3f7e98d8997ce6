"""An equal-weight sum of z-scores in which sums that are equal on paper stay tied."""

from collections import Counter
from fractions import Fraction
from math import isqrt, sqrt

import numpy as np

from .arrays import Floats

_PRECISION = 10**30


def z_sum(*features: Floats) -> Floats:
    """Sum each observation's z-scores, by the population sd. A constant feature adds 0."""
    total = [Fraction(0)] * len(features[0])
    unit: Fraction | None = None
    for feature in features:
        values: list[float] = feature.tolist()
        counts = Counter(values)
        if len(counts) < 2:
            continue
        # A mean of a few short decimals, such as 2.75 / 3, is recovered from the float nearest to it.
        exact = {value: Fraction(value).limit_denominator(10**8) for value in counts}
        mean = sum(exact[value] * n for value, n in counts.items()) / Fraction(len(values))
        variance = sum((exact[value] - mean) ** 2 * n for value, n in counts.items()) / Fraction(len(values))
        if not variance:
            continue
        # Two features can only cancel if their sds have a rational ratio, which is exact in these units.
        unit = unit or variance
        weight = _root(unit / variance)
        scaled = {value: (exact[value] - mean) * weight for value in counts}
        total = [so_far + scaled[value] for so_far, value in zip(total, values, strict=True)]
    return np.array([float(value) for value in total]) / sqrt(unit or 1)


def _root(square: Fraction) -> Fraction:
    """The square root: exact if it is rational, and otherwise good to 30 digits."""
    top, bottom = square.as_integer_ratio()
    return Fraction(isqrt(top * bottom * _PRECISION**2), bottom * _PRECISION)
