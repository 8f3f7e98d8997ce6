# pyright: reportUnknownMemberType=false
"""The estimates of an experiment, from its table `trials`."""

from typing import Literal

import polars as pl

from ...schemas.experiment.outcomes import Hypothesis
from ...schemas.experiment.plan import ExperimentPlan
from ..statistics.clustered import Effect, holm
from ..statistics.contrasts import contrast
from ..value import Value

Verdict = Literal["supported", "contradicted", "negligible", "not supported", "undefined"]

STATUSES = ("scored", "unreadable", "cut", "refused", "blocked", "dropped", "pending")
ENDED = pl.col("status") != "pending"


class Missing(Value):
    """The trials of one hypothesis's conditions that ended without a value of its outcome."""

    trials: int
    of: int
    difference: Effect
    """The hypothesis's contrast, applied to the share of trials that are missing."""
    bounds: tuple[float, float] | None
    """The least and the greatest that the estimate could be, whatever the missing values were."""
    extremes: tuple[float, float] | None
    """The values that those bounds fill in: the outcome's own extremes, or else the observed ones."""


class Tested(Effect):
    name: str
    p_adjusted: float | None
    """By Holm's method, over the registered hypotheses."""
    verdict: Verdict | None
    """None unless the study ran to its end."""
    p_smaller_adjusted: float | None
    """Against an effect as large as `smallest_effect`, by Holm's method over the hypotheses that give one."""
    smaller_than_smallest: bool | None
    missing: Missing


class Subgroup(Effect):
    """A hypothesis within one model or one paraphrase. It is exploratory."""

    name: str
    level: str


def effect(plan: ExperimentPlan, trials: pl.DataFrame, hypothesis: Hypothesis, **held: str) -> Effect:
    return contrast(
        trials,
        hypothesis.outcome,
        hypothesis.contrast,
        cluster=cluster(plan),
        over=list(plan.levels),
        where=hypothesis.where | held,
        alpha=plan.analysis.alpha,
    )


def cluster(plan: ExperimentPlan) -> str | None:
    return "item" if plan.item_count > 1 else None


def registered_tests(plan: ExperimentPlan, trials: pl.DataFrame, finished: bool) -> list[Tested]:
    alpha = plan.analysis.alpha
    effects = {name: effect(plan, trials, hypothesis) for name, hypothesis in plan.hypotheses.items()}
    within = {
        n: effects[n].p_within(h.smallest_effect) for n, h in plan.hypotheses.items() if h.smallest_effect
    }
    p_smaller = dict(zip(within, holm(list(within.values())), strict=True))
    tested: list[Tested] = []
    for (name, found), p in zip(effects.items(), holm([each.p for each in effects.values()]), strict=True):
        hypothesis, against_smallest = plan.hypotheses[name], p_smaller.get(name)
        smaller = against_smallest < alpha if finished and against_smallest is not None else None
        tested.append(
            Tested(
                **dict(found),
                name=name,
                p_adjusted=p,
                verdict=_verdict(hypothesis, found, p, alpha, smaller) if finished else None,
                p_smaller_adjusted=against_smallest,
                smaller_than_smallest=smaller,
                missing=_missing(plan, trials, hypothesis),
            )
        )
    return tested


def _verdict(
    hypothesis: Hypothesis, found: Effect, p: float | None, alpha: float, smaller: bool | None
) -> Verdict:
    if p is None or found.estimate is None:
        return "undefined"
    if p >= alpha:
        return "negligible" if smaller else "not supported"
    observed = "greater" if found.estimate > 0 else "less"
    return "supported" if hypothesis.direction in (observed, "different") else "contradicted"


def with_weights(plan: ExperimentPlan, trials: pl.DataFrame, hypothesis: Hypothesis) -> pl.DataFrame:
    """The trials of a hypothesis's conditions as item, status, value, condition (a number) and weight."""
    conditions = plan.conditions()
    weights = pl.Series([plan.weight(hypothesis, condition) for condition in conditions])
    place = pl.lit(0)
    for factor, levels in plan.levels.items():
        place = place * len(levels) + pl.col(factor).cast(pl.Enum(levels)).to_physical().cast(pl.Int64)
    rows = trials.select("item", "status", value=hypothesis.outcome, condition=place)
    return rows.with_columns(weight=weights.gather(rows["condition"])).filter(pl.col("weight") != 0)


def _missing(plan: ExperimentPlan, trials: pl.DataFrame, hypothesis: Hypothesis) -> Missing:
    outcome = pl.col(hypothesis.outcome)
    rows = with_weights(plan, trials, hypothesis).filter(ENDED)
    observed = trials.select(low=outcome.min(), high=outcome.max()).drop_nulls().rows()
    extremes = plan.outcomes[hypothesis.outcome].extremes or (observed[0] if observed else None)
    shares = trials.with_columns(pl.when(ENDED).then(outcome.is_null()).alias(hypothesis.outcome))
    difference = effect(plan, shares, hypothesis)

    def bound(raising: float, lowering: float) -> float:
        filled = pl.col("value").fill_null(pl.when(pl.col("weight") > 0).then(raising).otherwise(lowering))
        return rows.select((filled * pl.col("weight") / pl.len().over("condition")).sum()).item()

    known = extremes and difference.estimate is not None
    return Missing(
        trials=rows["value"].null_count(),
        of=rows.height,
        difference=difference,
        bounds=(bound(*extremes), bound(*extremes[::-1])) if extremes and known else None,
        extremes=extremes,
    )


def subgroups(plan: ExperimentPlan, trials: pl.DataFrame, factor: str) -> list[Subgroup]:
    """Each hypothesis at each level of a factor that it averages over."""
    levels = plan.levels.get(factor, [])
    return [
        Subgroup(**dict(effect(plan, trials, hypothesis, **{factor: level})), name=name, level=level)
        for name, hypothesis in plan.hypotheses.items()
        if len(levels) > 1 and factor not in {*hypothesis.contrast, *hypothesis.where}
        for level in levels
    ]


class CellMean(Effect):
    outcome: str
    condition: dict[str, str]
    n: int
    """The trials with a value."""


class CellCount(Value):
    condition: dict[str, str]
    trials: dict[str, int]
    """By status."""


def cells(plan: ExperimentPlan, trials: pl.DataFrame) -> tuple[list[CellMean], list[CellCount]]:
    """The mean of each outcome in each condition, and what became of the condition's trials."""
    parts: dict[tuple[str, ...], pl.DataFrame] = (
        trials.partition_by(list(plan.levels), as_dict=True) if plan.levels else {(): trials}
    )
    found = [(each, parts.get(tuple(each.values()), trials.clear())) for each in plan.conditions()]
    means = [
        CellMean(
            **dict(contrast(rows, outcome, {}, cluster=cluster(plan), alpha=plan.analysis.alpha)),
            outcome=outcome,
            condition=condition,
            n=rows[outcome].count(),
        )
        for outcome in plan.outcomes
        for condition, rows in found
    ]
    counts = [
        CellCount(condition=condition, trials={s: int((rows["status"] == s).sum()) for s in STATUSES})
        for condition, rows in found
    ]
    return means, counts


def item_effects(plan: ExperimentPlan, trials: pl.DataFrame) -> pl.DataFrame:
    """Each item's own contrast, where it has a value in every condition that the hypothesis uses.

    An item meets one level of a factor in `between`, so such a factor is not averaged over, and a
    hypothesis that compares its levels has no effect for an item.
    """
    frames = [pl.DataFrame(schema={"hypothesis": pl.String, "item": pl.String, "effect": pl.Float64})]
    for name, hypothesis in plan.hypotheses.items():
        if hypothesis.contrast.keys() & set(plan.between):
            continue
        value, weight = pl.col("value"), pl.col("weight")
        rows = with_weights(plan, trials, hypothesis)
        means = rows.group_by("item", "condition", maintain_order=True).agg(value.mean(), weight.first())
        # An item's own weights sum in size to 2 for a difference, and to 4 for an interaction.
        scale = 2 ** len(hypothesis.contrast) / weight.abs().sum()
        own = means.filter(value.null_count().over("item") == 0).group_by("item", maintain_order=True)
        frames.append(
            own.agg(effect=(value * weight).sum() * scale).select(pl.lit(name).alias("hypothesis"), pl.all())
        )
    return pl.concat(frames)
