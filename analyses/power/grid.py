"""Power over a grid of sizes and effects, from a function that simulates one study."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ...schemas.wording import plural
from ..results import Result, Section, Table
from ..value import Value
from .loop import rates

MAX_SIZE = 100_000


class Case(Value):
    test: str
    size: int
    effect: float
    fired: float
    """The share of studies in which the test fired."""
    standard_error: float
    undefined: int


class GridPower(Result):
    studies: int
    unit: str
    cases: tuple[Case, ...]

    def headline(self) -> str:
        return (
            f"The share of {self.studies:,} simulated studies in which each test fires. With an effect of 0 "
            f"that is its false-positive rate, and otherwise its power. A size counts {plural(self.unit)}."
        )

    def sections(self) -> Sequence[Section]:
        rows = pl.DataFrame([case.model_dump() for case in self.cases])
        return [Section("Power", tables=[Table("power", "Simulated studies", rows, "", computed=True)])]


def power_of(
    one_study: Callable[[Any, int, float, np.random.Generator], Mapping[str, bool | None]],
    effects: Sequence[float],
) -> Callable[..., GridPower]:
    """Make the `power` of a `Study`. `effects` are those to plant when the user names none.

    `one_study(plan, size, effect, random)` simulates and analyses one study of `size` units. It returns,
    for each test by name, whether the test fired, or None if it was undefined.
    """

    def power(
        plan: Plan, *, studies: int, seed: int, sizes: Sequence[int] = (), effects: Sequence[float] = effects
    ) -> GridPower:
        if not all(1 <= size <= MAX_SIZE for size in sizes):
            raise InputError(f"--size must be from 1 to {MAX_SIZE:,}")
        cases = [
            Case(
                test=test,
                size=size,
                effect=effect,
                fired=rate.share,
                standard_error=rate.standard_error,
                undefined=rate.undefined,
            )
            for size in dict.fromkeys(sizes or [plan.size().units])
            for effect in dict.fromkeys([0.0, *effects])
            for test, rate in rates(
                partial(one_study, plan, size, effect), studies, np.random.default_rng([seed, size])
            ).items()
        ]
        return GridPower(simulated=True, studies=studies, unit=plan.size().unit, cases=tuple(cases))

    return power
