"""How often the contagion study's primary test supports P-S3, in simulated studies with a known truth."""

from collections.abc import Sequence
from functools import partial
from math import isnan
from typing import NamedTuple

import numpy as np
import polars as pl

from ...ledger.studies.contagion.respondent import DIFFICULTY_CONCENTRATION, MISTAKE_SHARES
from ...schemas.contagion.plan import ContagionPlan
from ...schemas.errors import InputError
from ..power.loop import rates
from ..results import Result, Section, Table
from ..statistics.arrays import Flags, Floats
from ..statistics.bootstrap import bootstrap, difference, estimate, jackknife_interval
from ..statistics.ranks import auc
from ..value import Value
from .analysis import verdict

_POOL = 20_000
_MOST_RESAMPLES = 1000
_EFFECTS = (0.1, 0.2)
_CONFIDENCE_STEPS = np.linspace(-1.5, 2.5, 9)
_LARGEST_SHIFT = 10.0
_TOLERANCE = 0.001


class Scenario(Value):
    questions: int
    effect: float
    """The true difference of the AUCs."""
    supported: float
    """The share of studies that supported P-S3: the power or, with no effect, the false-positive rate."""
    standard_error: float
    """Of that share, from the number of studies."""
    supported_by_jackknife: float
    """The same share, had the jackknife interval decided."""
    undefined: float
    """The share of studies with no verdict."""


class ContagionPower(Result):
    studies: int
    resamples: int
    level: float
    auc_correctness: float
    """In the simulated population."""
    scenarios: list[Scenario]

    def headline(self) -> str:
        size = self.scenarios[0].questions
        shares = [
            f"{row.supported:.1%} with "
            + (f"a true difference of {row.effect:+g}" if row.effect else "no difference")
            for row in self.scenarios
            if row.questions == size
        ]
        studies = f"{self.studies:,} simulated studies of {size} questions"
        return f"Of {studies}, P-S3 was supported in {', '.join(shares)}."

    def sections(self) -> Sequence[Section]:
        text = [
            "The effect is the true AUC of confidence minus that of correctness. With an effect of 0, the "
            f"share supported is the false-positive rate, nominally {(1 - self.level) / 2:.1%}.",
            "The populations follow the plan's agents and generations, and its sandbox's accuracy and "
            f"conformity, which give correctness an AUC of {self.auc_correctness:.3f}. An agent that "
            "conforms adopts any shown answer with equal chance, so the exposure k makes no difference. "
            "Confidence has ten levels, and is raised for survivors until the effect is reached. No question "
            "is dropped.",
            f"Each study's interval comes from {self.resamples:,} resamples.",
        ]
        rows = pl.DataFrame([row.model_dump() for row in self.scenarios])
        return [
            Section("Power of P-S3", text, [Table("power", "Simulated studies", rows, "", computed=True)])
        ]


class _Pool(NamedTuple):
    """A population of questions, as arrays of questions × answers. Answer 0 is the true one."""

    founded: Flags
    survived: Flags


def power(
    plan: ContagionPlan, *, studies: int, seed: int, sizes: Sequence[int] = (), effects: Sequence[float] = ()
) -> ContagionPower:
    """Simulate `studies` studies for each size and effect, and always for an effect of 0.

    A size is a number of questions; the default is the plan's. An effect is the true difference
    AUC(survived ~ confidence) − AUC(survived ~ correctness) among founders; the defaults are 0.1 and 0.2.
    """
    sizes = sizes or (plan.size().units or 60,)
    if studies < 1 or not all(2 <= size <= 100_000 for size in sizes):
        raise InputError("Give at least one study, and sizes from 2 to 100,000 questions.")
    random = np.random.default_rng(seed)
    pool = _populations(plan, random)
    correct = np.zeros(pool.founded.shape)
    correct[:, 0] = 1
    if isnan(baseline := _true_auc(pool, correct)):
        raise InputError(
            "Under this plan every founder survives, so no AUC is defined. Give it more agents or "
            "generations, or a sandbox.accuracy below 1."
        )
    # A part of the noise is shared by a question's claims, as a model is surer of some questions than others.
    noise = 0.6 * random.normal(size=(_POOL, 1)) + 0.8 * random.normal(size=correct.shape)
    confidence = {
        effect: _confidence(pool, noise, baseline, effect) for effect in (0.0, *(effects or _EFFECTS))
    }
    resamples = min(plan.analysis.resamples, _MOST_RESAMPLES)

    def one_study(size: int, random: np.random.Generator) -> dict[tuple[str, float], bool | None]:
        """Whether each interval supports P-S3 with each effect, on the same questions and resamples."""
        drawn = random.integers(_POOL, size=size)
        question, answer = np.nonzero(pool.founded[drawn])
        claim = drawn[question], answer
        scores = {"correctness": correct, **{str(effect): score for effect, score in confidence.items()}}
        aucs = {
            name: auc(score[claim], pool.survived[claim], question, size) for name, score in scores.items()
        }
        draws = bootstrap(aucs, size, resamples, int(random.integers(2**63)))
        supported: dict[tuple[str, float], bool | None] = {}
        for effect in confidence:
            contrast = difference(aucs[str(effect)], aucs["correctness"])
            intervals = {
                "percentile": draws[str(effect)].minus(draws["correctness"]).interval(plan.analysis.level),
                "jackknife": jackknife_interval(contrast, size, plan.analysis.level),
            }
            for kind, ci in intervals.items():
                supported[kind, effect] = verdict(ci) == "supported" if ci else None
        return supported

    scenarios: list[Scenario] = []
    for size in dict.fromkeys(sizes):
        found = rates(partial(one_study, size), studies, random)
        scenarios += [
            Scenario(
                questions=size,
                effect=effect,
                supported=rate.share,
                standard_error=rate.standard_error,
                supported_by_jackknife=found["jackknife", effect].share,
                undefined=rate.undefined / studies,
            )
            for (kind, effect), rate in found.items()
            if kind == "percentile"
        ]
    return ContagionPower(
        simulated=True,
        studies=studies,
        resamples=resamples,
        level=plan.analysis.level,
        auc_correctness=baseline,
        scenarios=scenarios,
    )


def _populations(plan: ContagionPlan, random: np.random.Generator) -> _Pool:
    """Run the generations with agents that behave as the sandbox's stand-in does."""
    accuracy, conformity = plan.sandbox.accuracy, plan.sandbox.conformity
    known = np.full(_POOL, accuracy)
    if 0 < accuracy < 1:
        known = random.beta(
            DIFFICULTY_CONCENTRATION * accuracy, DIFFICULTY_CONCENTRATION * (1 - accuracy), _POOL
        )
    unaided = np.column_stack([known, np.outer(1 - known, MISTAKE_SHARES)])
    first = breadth = random.multinomial(plan.agents, unaided)
    for _ in range(1, plan.generations):
        breadth = random.multinomial(
            plan.agents, conformity * breadth / plan.agents + (1 - conformity) * unaided
        )
    return _Pool(founded=first > 0, survived=breadth > 0)


def _true_auc(pool: _Pool, score: Floats) -> float:
    """The survival AUC over the whole population, from which the studies draw their questions."""
    survived = pool.survived[pool.founded]
    return estimate(auc(score[pool.founded], survived, np.zeros(len(survived), np.intp), 1), 1)


def _confidence(pool: _Pool, noise: Floats, baseline: float, effect: float) -> Floats:
    """Confidence levels whose true AUC is `effect` above the baseline, found by bisection."""
    if not 0 <= baseline + effect <= 1:
        raise InputError(
            f"An effect of {effect:g} is out of reach: correctness has an AUC of {baseline:.3f} under this "
            f"plan. Give one from {-baseline + 0.005:.2f} to {0.995 - baseline:.2f}."
        )
    low, high = -_LARGEST_SHIFT, _LARGEST_SHIFT
    while True:
        shift = (low + high) / 2
        levels = np.digitize(noise + shift * (pool.survived - 0.5), _CONFIDENCE_STEPS).astype(np.float64)
        if high - low < _TOLERANCE:
            return levels
        low, high = (shift, high) if _true_auc(pool, levels) < baseline + effect else (low, shift)
