"""The one simulation loop. A study supplies its simulated truth and its tests, and this counts."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from math import sqrt
from typing import NamedTuple, TypeVar

import numpy as np

from ...schemas.errors import InputError

Test = TypeVar("Test", bound=Hashable)


class Rate(NamedTuple):
    share: float
    """Of the studies in which a test fired: its power or, with nothing planted, its false-positive rate."""
    standard_error: float
    """Of that share, from the number of studies."""
    undefined: int
    """The studies in which the test was undefined. They count as not firing."""


def rates(
    one_study: Callable[[np.random.Generator], Mapping[Test, bool | None]],
    studies: int,
    random: np.random.Generator,
) -> dict[Test, Rate]:
    """`one_study` simulates and analyses a study, and says whether each test fired (None if undefined)."""
    if studies < 1:
        raise InputError("--studies must be at least 1")
    fired, undefined = Counter[Test](), Counter[Test]()
    for _ in range(studies):
        for test, outcome in one_study(random).items():
            fired[test] += bool(outcome)
            undefined[test] += outcome is None
    shares = {test: times / studies for test, times in fired.items()}
    return {
        test: Rate(share, sqrt(share * (1 - share) / studies), undefined[test])
        for test, share in shares.items()
    }
