# pyright: reportUnknownMemberType=false
"""The power and the smallest detectable effect of an experiment, against items, repeats and dollars."""

from collections.abc import Iterator, Sequence
from math import isfinite, sqrt
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from ...replay.frames import frame
from ...schemas.errors import InputError
from ...schemas.experiment.assumptions import assumed
from ...schemas.experiment.plan import ExperimentPlan
from ...schemas.models import Model
from ..analysis import Examination
from ..power.grid import MAX_SIZE
from ..power.loop import rates
from ..statistics.arrays import Floats
from ..statistics.clustered import CellContrast, Effect, welch
from .power_result import TARGET, Design, ExperimentPower, Pilot
from .spreads import Spread, arm_weights, arms, from_assumptions, from_pilot

_DEFAULT_EFFECT = 0.1
"""As a share of the outcome's range."""

_REAL_PILOT = "SIMULATED: the studies below are simulated, with the spreads of a real pilot."
_TOKENS = """
SELECT requested_model, avg(input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0)),
    avg(output_tokens)
FROM model_calls WHERE outcome = 'responded' AND input_tokens + output_tokens IS NOT NULL GROUP BY ALL
"""


def power(
    plan: ExperimentPlan,
    *,
    studies: int,
    seed: int,
    sizes: Sequence[int] = (),
    repeats: Sequence[int] = (),
    effects: Sequence[float] = (),
    pilot: Examination | None = None,
) -> ExperimentPower:
    """A size is a number of items. An effect is the size of a contrast, in its outcome's units."""
    if not plan.hypotheses:
        raise InputError("The plan has no hypothesis, so there is no power to compute.")
    if not all(isfinite(effect) for effect in effects):
        raise InputError("--effect must be a number")
    sizes, repeats = _grid(plan, sizes, repeats)
    spreads = [from_assumptions(plan, name) for name in plan.hypotheses]
    tokens: dict[str, tuple[float, float]] = {}
    about: Pilot | None = None
    if pilot:
        if not isinstance(earlier := pilot.plan, ExperimentPlan):
            raise InputError("The pilot must be a ledger of the study `experiment`.")
        trials = frame(pilot.db, "SELECT * EXCLUDE (option_order, unit, seq) FROM trials")
        spreads = [from_pilot(plan, name, earlier, trials) for name in plan.hypotheses]
        tokens = {name: (read, written) for name, read, written in pilot.db.execute(_TOKENS).fetchall()}
        about = Pilot(
            trials=int((trials["status"] != "pending").sum()),
            repeats=earlier.repeats,
            simulated=pilot.audit.simulated,
            same_design=(earlier.levels, _names(earlier)) == (plan.levels, _names(plan)),
        )
    usd = _usd_per_trial(plan, tokens)
    return ExperimentPower(
        simulated=True,
        disclosure=_REAL_PILOT if about and not about.simulated else "",
        studies=studies,
        items=plan.item_count,
        repeats=plan.repeats,
        alpha=plan.analysis.alpha / len(plan.hypotheses),
        pilot=about,
        usd_is_most=not set(_names(plan)) <= tokens.keys(),
        spreads=spreads,
        designs=[
            design
            for spread in spreads
            for size in sizes
            for count in repeats
            for design in _simulate(plan, spread, size, count, effects, usd, studies, seed)
        ],
    )


def _grid(plan: ExperimentPlan, sizes: Sequence[int], repeats: Sequence[int]) -> tuple[list[int], list[int]]:
    """The plan's own design is always there, and twice its items and its repeats, which cost the same."""
    n, r, fewest = plan.item_count, plan.repeats, 2 * arms(plan)
    if not all(1 + (n == 1) <= count <= MAX_SIZE for count in (*repeats, r)):
        raise InputError(f"--repeats must be from {1 + (n == 1)} to {MAX_SIZE:,}")
    if n == 1:
        if sizes:
            raise InputError("The plan has one item, so only its repeats can grow. Use --repeats.")
        return [1], sorted({r, 2 * r, *(repeats or [4 * r, 8 * r])})
    if not all(fewest <= size <= MAX_SIZE for size in sizes):
        raise InputError(f"--size must be from {fewest} to {MAX_SIZE:,} items")
    return sorted({n, 2 * n, *(sizes or [max(fewest, n // 2), 4 * n])}), sorted({r, 2 * r, *(repeats or [1])})


def _names(plan: ExperimentPlan) -> list[str]:
    return [model.name for model in plan.called_models()]


def _usd_per_trial(plan: ExperimentPlan, tokens: dict[str, tuple[float, float]]) -> float:
    """At the plan's prices, with the pilot's mean tokens for a model that it called, and else the most."""

    def call(model: Model) -> float:
        read, written = tokens.get(model.name, (plan.size().prompt_tokens, model.max_tokens))
        return (read * model.input_usd_per_million + written * model.output_usd_per_million) / 1e6

    asked = fmean(map(call, plan.models.values() or [plan.model]))
    return plan.replies_per_trial * asked + sum(map(call, plan.judges))


def _default_effect(plan: ExperimentPlan, name: str) -> float:
    """Never a pilot's own estimate, which is too uncertain to plan by."""
    hypothesis = plan.hypotheses[name]
    low, high, *_ = assumed(plan, hypothesis.outcome)
    return hypothesis.smallest_effect or plan.sandbox.effects.get(name) or _DEFAULT_EFFECT * (high - low)


def _simulate(
    plan: ExperimentPlan,
    spread: Spread,
    items: int,
    repeats: int,
    effects: Sequence[float],
    usd_per_trial: float,
    studies: int,
    seed: int,
) -> Iterator[Design]:
    """Each item contributes one normal value, its own contrast. With one item, each trial does."""
    hypothesis = plan.hypotheses[spread.hypothesis]
    alpha = plan.analysis.alpha / len(plan.hypotheses)
    sizes = list(dict.fromkeys(map(abs, effects or [_default_effect(plan, spread.hypothesis)])))
    if items > 1:
        weights, each = np.array(arm_weights(plan, spread.hypothesis)), items // arms(plan)
        se = spread.sd(repeats) / sqrt(each * arms(plan))
    else:
        weights, each = np.array([w for c in plan.conditions() if (w := plan.weight(hypothesis, c))]), repeats
        se = spread.noise / sqrt(repeats)
    sd, cell = se * sqrt(each / (weights @ weights)), np.repeat(np.arange(len(weights)), each)
    layout = CellContrast(np.arange(len(cell)), cell, np.ones(len(cell)), weights)

    def test(values: Floats) -> Effect:
        if items > 1:
            return layout.test(values.ravel(), alpha)
        return welch(
            np.full(len(weights), each), values.mean(axis=1), values.var(axis=1, ddof=1), weights, alpha
        )

    def one_study(random: np.random.Generator) -> dict[float, bool | None]:
        """A true effect in the expected direction moves the whole interval, and changes nothing else."""
        ci = test(random.normal(0, sd, (len(weights), each))).ci
        either = hypothesis.direction == "different"
        return {size: ci and (ci[0] + size > 0 or (either and ci[1] + size < 0)) for size in (0.0, *sizes)}

    found = rates(one_study, studies, np.random.default_rng([seed, items]))
    trials = items * plan.conditions_per_item * repeats
    for size in sizes:
        yield Design(
            hypothesis=spread.hypothesis,
            items=items,
            repeats=repeats,
            trials=trials,
            usd=trials * usd_per_trial,
            effect=size,
            power=found[size].share,
            false_positives=found[0.0].share,
            smallest_detectable=se * float(stdtrit(layout.df, 1 - alpha / 2) + stdtrit(layout.df, TARGET)),
        )
