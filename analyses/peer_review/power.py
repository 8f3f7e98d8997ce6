"""How often each test of the peer-review study fires, in simulated studies with a known truth."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from ...schemas.errors import InputError
from ...schemas.peer_review.plan import PeerReviewPlan
from ..power.loop import rates
from ..results import Result, Section, Table
from ..statistics.regression import Estimate
from ..value import Value
from .findings import Findings, find
from .models import FORMS
from .primary import size_corrected_two_way
from .scores import DOSES, HIGH, LOW
from .simulated_scores import Truth, simulate

BASE_PULL = 0.2
DEFAULT_EFFECT = 0.3
MAX_SIZE = 100_000
PERMUTATIONS = 999
"""For each simulated study. The randomisation test holds its level with any number."""
DEFAULT_SCENARIOS = ("null", "pull", "quiet", "harsh-top")

_NO_INFLUENCE = {
    "null": ("reviewers ignore the context", Truth()),
    "quiet": ("no influence, and r is truly 0.5", Truth(noise_ratio=0.5)),
    "harsh-top": (
        "no influence; the top slice is 1 point harsher and our reviewers 0.5 kinder",
        Truth(harsh_top=1, leniency=0.5),
    ),
    "lenient": ("no influence; our reviewers are 1 point kinder", Truth(leniency=1)),
    "contested": ("no influence; some papers divide reviewers more than others", Truth(contested=0.4)),
}
_PLANTED = {
    "kinder": ("scores are 1 point higher at dose 20 (S1)", Truth(kinder=1)),
    "saturating": ("the pull is 0.2, 0.6 and 0.6 at the three doses (S2)", Truth(pull=(0.2, 0.6, 0.6))),
    "precise": (
        "at dose 20 the pull is 0.8 for precise contexts and 0 for others; 0.2 at dose 5 (S3)",
        Truth(pull=(0.2, 0.24, 0.4), precise=0.4),
    ),
    "converging": ("the sd of ratings falls by 30% at dose 20 (S4)", Truth(rating_sd_ratio=0.7)),
    "upward": (
        "at dose 20 the pull is 0.8 upward and 0 downward; 0.2 at dose 5 (H2)",
        Truth(pull=(0.2, 0.24, 0.4), upward=0.4),
    ),
    "varied": (
        "at dose 20 the pull differs between reviewers, with sd 0.3, and is 0 on average",
        Truth(varied=0.3),
    ),
    "rational": ("the pull is the rational benchmark", Truth(rational=True)),
}
SCENARIOS = ("pull", *_NO_INFLUENCE, *_PLANTED)


class Rates(Value):
    scenario: str
    truth: str
    size: int
    """Randomised reviews in each study."""
    effect: float | None
    """For `pull`: the pull at dose 20 minus that at dose 5."""
    rates: dict[str, float]
    """For each test, the share of studies in which it fired."""
    undefined: dict[str, int]
    """The studies in which a test was undefined. They count as not firing."""

    @property
    def name(self) -> str:
        return self.scenario if self.effect is None else f"{self.scenario} {self.effect:+g}"


class PeerReviewPower(Result):
    studies: int
    seed: int
    alpha: float
    scenarios: tuple[Rates, ...]

    def headline(self) -> str:
        return (
            f"The share of simulated studies in which each test fires, at alpha {self.alpha:g}: "
            f"{self.studies:,} for each scenario and size, so a share has a standard error of at most "
            f"{0.5 / math.sqrt(self.studies):.3f}. Where nothing is planted for a test, the share is its "
            "false-positive rate; otherwise it is its power."
        )

    def sections(self) -> Sequence[Section]:
        sections = [
            Section("Scenarios", list(dict.fromkeys(f"{s.name}: {s.truth}." for s in self.scenarios)))
        ]
        for size in dict.fromkeys(each.size for each in self.scenarios):
            cells = [each for each in self.scenarios if each.size == size]
            frame = pl.DataFrame(
                {"test": list(cells[0].rates), **{c.name: list(c.rates.values()) for c in cells}}
            )
            notes = [
                f"{each.name}: some tests were undefined in up to {max(each.undefined.values())} studies, "
                "which count as not firing."
                for each in cells
                if each.undefined
            ]
            table = Table(f"rates_{size}", "Share of studies", frame, "", computed=True)
            sections.append(Section(f"{size:,} randomised reviews", notes, [table]))
        return sections


def power(
    plan: PeerReviewPlan,
    *,
    studies: int = 1000,
    seed: int = 0,
    sizes: Sequence[int] = (),
    effects: Sequence[float] = (),
    scenarios: Sequence[str] = (),
) -> PeerReviewPower:
    """Simulate `studies` studies for each scenario and size, and analyse each as `analyse` would.

    A size counts randomised reviews; the default is the plan's, if every licence gives a review.
    An effect is the rise in pull from dose 5 to dose 20 in the `pull` scenario.
    """
    if plan.licences_per_session < 2:
        raise InputError("licences_per_session is 1, so no dose is randomised. Give each session at least 2.")
    sizes = sizes or [len(plan.reviewers) * plan.sessions * (plan.licences_per_session - 1)]
    if not all(1 <= size <= MAX_SIZE for size in sizes):
        raise InputError(f"--size must be from 1 to {MAX_SIZE:,} randomised reviews")
    cases = _cases(scenarios or DEFAULT_SCENARIOS, effects)
    results: list[Rates] = []
    for size in dict.fromkeys(sizes):
        for name, effect, text, truth in cases:
            shares, undefined = count_rates(plan, size, truth, studies, seed)
            results.append(
                Rates(scenario=name, truth=text, size=size, effect=effect, rates=shares, undefined=undefined)
            )
    return PeerReviewPower(
        simulated=True, studies=studies, seed=seed, alpha=plan.analysis.alpha, scenarios=tuple(results)
    )


def _cases(scenarios: Sequence[str], effects: Sequence[float]) -> list[tuple[str, float | None, str, Truth]]:
    if unknown := [name for name in scenarios if name not in (*SCENARIOS, "all")]:
        raise InputError(f"there is no scenario {unknown[0]!r}. Choose from {', '.join(SCENARIOS)} or all.")
    if not all(-BASE_PULL <= effect <= 1 - BASE_PULL for effect in effects):
        raise InputError(f"--effect is added to a pull of {BASE_PULL}, so it must be from -0.2 to 0.8")
    cases: list[tuple[str, float | None, str, Truth]] = []
    names: list[str] = [*(SCENARIOS if "all" in scenarios else scenarios), *(["pull"] if effects else [])]
    for name in dict.fromkeys(names):
        if name != "pull":
            cases.append((name, None, *(_NO_INFLUENCE | _PLANTED)[name]))
            continue
        for effect in {f"{each:g}": each for each in effects or [DEFAULT_EFFECT]}.values():
            low, default, high = np.interp(DOSES, (LOW, HIGH), (BASE_PULL, BASE_PULL + effect)).tolist()
            text = f"the pull goes in a straight line from {low:g} at dose 5 to {high:g} at dose 20"
            cases.append((name, effect, text, Truth(pull=(low, default, high))))
    return cases


def count_rates(
    plan: PeerReviewPlan, size: int, truth: Truth, studies: int, seed: int
) -> tuple[dict[str, float], dict[str, int]]:
    """How often each test fired, and how often it was undefined. No other scenario or size changes them."""
    settings = plan.analysis

    def one_study(rng: np.random.Generator) -> dict[str, bool | None]:
        scores, ratings = simulate(rng, plan, size, truth)
        found = find(scores, ratings, settings, PERMUTATIONS)
        return _fired(found, size_corrected_two_way(scores, settings), settings.noise_ratio)

    counted = rates(one_study, studies, np.random.default_rng([seed, size])).items()
    return {test: r.share for test, r in counted}, {test: r.undefined for test, r in counted if r.undefined}


def _fired(found: Findings, two_way: Estimate, planned_r: float) -> dict[str, bool | None]:
    """Whether each test fired. None if it was undefined."""

    def supported(verdict: str | None) -> bool | None:
        return None if verdict == "undefined" else verdict == "supported"

    def rejects(test: Estimate) -> bool | None:
        return None if test.reason else test.significant()

    verdicts, tests = found.verdicts, found.secondary
    fits = {form.name: form.fits for form in found.models.forms}
    return {
        "H1 supported, registered": supported(verdicts.h1),
        "H1 supported, randomisation": supported(verdicts.h1_randomisation),
        "H1 supported, size-corrected": supported(verdicts.h1_size_corrected),
        **{
            f"H1 supported, assuming r = {each.r}": None if each.reason else each.below()
            for each in found.noise_ratios
            if each.r != planned_r
        },
        "H0-equal rejected, registered": rejects(found.primary),
        "H0-equal rejected, size-corrected": rejects(found.size_corrected),
        "H0-equal rejected, size-corrected, two-way": rejects(two_way),
        "S1 signed deviation": rejects(tests.s1_signed),
        "S2 curvature": rejects(tests.s2_curvature),
        "S3 dose by dispersion": rejects(tests.s3_interaction),
        "S4 correctness, variance": rejects(tests.s4_correctness.spread),
        "S4 correctness, mean": rejects(tests.s4_correctness.level),
        "S4 thoroughness, variance": rejects(tests.s4_thoroughness.spread),
        "S4 thoroughness, mean": rejects(tests.s4_thoroughness.level),
        "S5 inflation": None if found.s5.assumed is None else found.s5.assumed.inflation.excludes_zero(),
        "H2 asymmetry, either way": rejects(tests.h2_asymmetry),
        "H2 supported": supported(verdicts.h2),
        "H3 supported": supported(verdicts.h3),
        **{f"Form rejected: {name.replace('_', ' ')}": not fits[name] if fits else None for name in FORMS},
        **{
            f"Sign seen: {sign.name.replace('_', ' ')}": None if sign.test.reason else sign.finding == "seen"
            for sign in found.models.signs
            if sign.name in ("fails_to_saturate", "persists")
        },
    }
