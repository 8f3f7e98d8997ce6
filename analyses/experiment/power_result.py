"""The result of `power` for an experiment, and its wording."""

from collections.abc import Sequence
from math import sqrt

import polars as pl
from scipy.special import chdtri

from ...schemas.wording import counted
from ..display.text import number
from ..results import Result, Section, Table
from ..value import Value
from .spreads import Spread

TARGET = 0.8
"""The power at which an effect counts as detectable."""

_ABOUT_THE_SAME = 0.05


class Design(Value):
    hypothesis: str
    items: int
    repeats: int
    trials: int
    usd: float
    effect: float
    power: float
    """The share of simulated studies that supported the hypothesis when that effect was true."""
    false_positives: float
    """The same share with no effect."""
    smallest_detectable: float
    """The effect for which the power is 80%."""


class Pilot(Value):
    trials: int
    repeats: int
    simulated: bool
    same_design: bool
    """Whether it had the plan's factors, levels and models."""


class ExperimentPower(Result):
    studies: int
    items: int
    repeats: int
    """Those of the plan."""
    alpha: float
    """The level of each test: the strictest that Holm's correction can ask for."""
    pilot: Pilot | None
    usd_is_most: bool
    """Whether the dollars are a worst case, for want of a pilot's token counts."""
    spreads: list[Spread]
    designs: list[Design]

    def headline(self) -> str:
        planned = self._design(self.spreads[0].hypothesis)
        cost = f"{'at most' if self.usd_is_most else 'about'} ${number(planned.usd, 2)}"
        source = (
            "the spreads in the pilot" if self.pilot else "assumed spreads, which --pilot LEDGER replaces"
        )
        opening = (
            f"The plan has {counted(self.items, 'item')} and {counted(self.repeats, 'repeat')}: "
            f"{counted(planned.trials, 'trial')}, which cost {cost}. These figures rest on {source}."
        )
        return "\n".join([opening, *(self._advice(spread.hypothesis) for spread in self.spreads)])

    def _design(self, name: str, items: int = 1, repeats: int = 1) -> Design:
        """The design with so many times the plan's items and repeats."""
        wanted = (name, items * self.items, repeats * self.repeats)
        return next(d for d in self.designs if (d.hypothesis, d.items, d.repeats) == wanted)

    def _advice(self, name: str) -> str:
        planned, by_repeats = self._design(name), self._design(name, repeats=2).smallest_detectable
        text = (
            f"{name} has a power of {planned.power:.0%} for an effect of {planned.effect:g}, and its "
            f"smallest detectable effect is {number(planned.smallest_detectable)}. "
        )
        if self.items == 1:
            return text + f"Twice the repeats would bring that to {number(by_repeats)}."
        by_items = self._design(name, items=2).smallest_detectable
        if self.pilot and self.pilot.repeats == 1:
            return text + (
                f"Twice the items would bring that to {number(by_items)}. The pilot had no repeats, so "
                "it cannot show what they would buy, and they are counted as buying nothing."
            )
        buy = "more items are the better buy"
        if by_repeats < by_items * (1 + _ABOUT_THE_SAME):
            buy = "more repeats are about as good a buy as more items"
        return text + (
            f"For the same money, twice the items would bring that to {number(by_items)} and twice the "
            f"repeats to {number(by_repeats)}, so {buy}."
        )

    def sections(self) -> Sequence[Section]:
        method = [
            f"Power and false positives are shares of {self.studies:,} simulated studies, with a "
            f"standard error of at most {0.5 / sqrt(self.studies):.3f}. The smallest detectable effect "
            f"has a power of {TARGET:.0%}. Each test is two-sided at {self.alpha:.3g}"
            + ", the strictest level that Holm's correction can ask for" * (len(self.spreads) > 1)
            + ". A hypothesis with a direction is supported in one tail only."
        ]
        tables = [
            Table(
                f"power_{place}",
                spread.hypothesis,
                pl.DataFrame(
                    [
                        d.model_dump(exclude={"hypothesis"})
                        for d in self.designs
                        if d.hypothesis == spread.hypothesis
                    ]
                ),
                "",
                computed=True,
            )
            for place, spread in enumerate(self.spreads, 1)
        ]
        spreads = pl.DataFrame([spread.model_dump(exclude_none=True) for spread in self.spreads])
        return [
            Section("Power", method, tables),
            Section(
                "Spreads",
                self._sources(),
                [Table("spreads", "Standard deviations", spreads, "", computed=True)],
            ),
        ]

    def _sources(self) -> list[str]:
        text = ["With n items and r repeats, an estimate has the variance (items² + noise² / r) / n."]
        if not self.pilot:
            return [
                *text,
                "They follow from the plan's tables [spreads.OUTCOME], or else from the outcome's range.",
            ]
        df = min(spread.df or 1 for spread in self.spreads)
        text.append(
            f"They were measured on the pilot's {counted(self.pilot.trials, 'trial')}, and allow for "
            "its share of missing ones. They are uncertain: one time in five, the true detectable effect "
            f"is more than {sqrt(df / float(chdtri(df, TARGET))):.2f} times that shown."
        )
        if not self.pilot.same_design:
            text.append(
                "The pilot had other models, factors or levels than the plan. Its spreads are used as "
                "they are."
            )
        if self.pilot.simulated:
            text.append("The pilot was SIMULATED, so its spreads say nothing about any real model.")
        return text
