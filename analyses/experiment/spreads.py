# pyright: reportUnknownMemberType=false
"""How much an experiment's estimate varies with its items and repeats: assumed, or measured in a pilot."""

from math import prod, sqrt

import polars as pl

from ...schemas.errors import InputError
from ...schemas.experiment.assumptions import assumed
from ...schemas.experiment.plan import ExperimentPlan
from ..value import Value
from .estimates import ENDED, effect, with_weights


class Spread(Value):
    """With n items and r repeats, a hypothesis's estimate has the variance (items² + noise² / r) / n."""

    hypothesis: str
    items: float
    """The standard deviation that comes from the choice of items. Repeats do not lessen it."""
    noise: float
    """The standard deviation that comes from asking an item once in each condition."""
    df: float | None = None
    """The degrees of freedom of the pilot that measured them."""

    def sd(self, repeats: int) -> float:
        return sqrt(self.items**2 + self.noise**2 / repeats)


def arms(plan: ExperimentPlan) -> int:
    """How many groups the items are split into."""
    return prod(len(plan.levels[factor]) for factor in set(plan.between))


def from_assumptions(plan: ExperimentPlan, name: str) -> Spread:
    hypothesis = plan.hypotheses[name]
    spreads = assumed(plan, hypothesis.outcome)
    squares = sum(plan.weight(hypothesis, condition) ** 2 for condition in plan.conditions())
    within = len(hypothesis.contrast.keys() - set(plan.between))
    own = spreads.effect_sd * sqrt(2) ** (within - 1) if within else spreads.item_sd
    items = own * sqrt(arms(plan) * sum(weight**2 for weight in arm_weights(plan, name)))
    return Spread(
        hypothesis=name,
        items=items * (plan.item_count > 1),
        noise=spreads.noise_sd * sqrt(arms(plan) * squares),
    )


def arm_weights(plan: ExperimentPlan, name: str) -> list[float]:
    """The weight in a hypothesis of each group of items that it uses."""
    weights = (plan.weight(plan.hypotheses[name], arm) for arm in plan.conditions(plan.between))
    return [weight for weight in weights if weight]


def from_pilot(plan: ExperimentPlan, name: str, pilot: ExperimentPlan, trials: pl.DataFrame) -> Spread:
    """The pilot's standard error, split into what repeats would lessen and what they would not."""
    hypothesis = plan.hypotheses[name]
    named = {**hypothesis.contrast, **{factor: (level,) for factor, level in hypothesis.where.items()}}
    lacking = [f"the outcome {hypothesis.outcome}"] * (hypothesis.outcome not in pilot.outcomes)
    lacking += [
        f"{f} = {each}"
        for f, levels in named.items()
        for each in levels
        if each not in pilot.levels.get(f, ())
    ]
    if lacking:
        raise InputError(f"The pilot lacks {lacking[0]}, which {name} needs.")
    if (set(pilot.between), arms(pilot), pilot.item_count > 1) != (
        set(plan.between),
        arms(plan),
        plan.item_count > 1,
    ):
        raise InputError(
            "The pilot must assign the same factors between items, and have several items if the plan does."
        )
    found = effect(pilot, trials, hypothesis)
    if found.se is None:
        raise InputError(f"The pilot gives {name} no standard error, because {found.reason}.")

    value = pl.col("value")
    rows = with_weights(pilot, trials, hypothesis).filter(ENDED)
    repeated = rows.drop_nulls("value").with_columns(
        squares=(value - value.mean().over("item", "condition")) ** 2
    )
    conditions = repeated.group_by("condition").agg(
        pl.col("weight").first(), pl.col("squares").sum(), n=pl.len(), df=pl.len() - pl.col("item").n_unique()
    )
    # Without repeats the noise cannot be told from the items' spread, and all is put down to the items.
    variance = pl.when(pl.col("df") > 0).then(pl.col("squares") / pl.col("df")).otherwise(0)
    noise: float = conditions.select((pl.col("weight") ** 2 * variance / pl.col("n")).sum()).item()
    used = sum(bool(pilot.weight(hypothesis, condition)) for condition in pilot.conditions())
    trials_per_condition = rows.height / used * arms(pilot)
    items = sqrt(max(0, found.se**2 - noise) * trials_per_condition / pilot.repeats)
    return Spread(
        hypothesis=name,
        items=items * (plan.item_count > 1),
        noise=sqrt(noise * trials_per_condition),
        df=found.df,
    )
