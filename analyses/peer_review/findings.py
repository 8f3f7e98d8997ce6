"""Every test of the study and the verdicts on its hypotheses. `analyse` and `power` both start here."""

from typing import Literal

from ...schemas.peer_review.analysis import Analysis
from ..statistics.regression import Estimate
from ..value import Value
from .institution import Institution, institution
from .models import Models, compare_models
from .primary import contrasts
from .scores import Ratings, Scores
from .secondary import Secondary, dose_shape, secondary

Direction = Literal["supported", "contradicted", "not supported", "undefined"]
Equality = Literal["rejected", "not rejected", "undefined"]


class Verdicts(Value):
    h1: Direction
    """Y falls with dose, by the registered test."""
    h0_equal: Equality
    h1_size_corrected: Direction
    """Not registered."""
    h0_equal_size_corrected: Equality
    h2: Direction
    """The pull is stronger upward than downward."""
    h3: Literal["supported", "not supported", "not applicable", "undefined"]
    """Conditional on the assumed rank_score. Not applicable unless the size-corrected test supports H1."""


class AtRatio(Estimate):
    r: float


class Findings(Value):
    primary: Estimate
    """Y at dose 20 minus Y at dose 5, exactly as registered."""
    size_corrected: Estimate
    """Not registered: the same regression on Z, at the plan's r."""
    noise_ratios: tuple[AtRatio, ...]
    """The size-corrected contrast at each r."""
    secondary: Secondary
    s5: Institution
    models: Models
    verdicts: Verdicts


def find(scores: Scores, ratings: Ratings, settings: Analysis) -> Findings:
    primary, by_ratio = contrasts(scores, settings)
    corrected = by_ratio[settings.noise_ratio]
    shape = dose_shape(scores, settings)
    tests = secondary(scores, ratings, shape, settings)
    s5 = institution(scores, corrected, settings)
    return Findings(
        primary=primary,
        size_corrected=corrected,
        noise_ratios=tuple(AtRatio(r=r, **dict(estimate)) for r, estimate in by_ratio.items()),
        secondary=tests,
        s5=s5,
        models=compare_models(scores, shape, tests, settings),
        verdicts=Verdicts(
            h1=direction(primary, predicted=-1),
            h0_equal=_equality(primary),
            h1_size_corrected=direction(corrected, predicted=-1),
            h0_equal_size_corrected=_equality(corrected),
            h2=direction(tests.h2_asymmetry, predicted=1),
            h3=_h3(corrected, s5, settings),
        ),
    )


def direction(test: Estimate, *, predicted: Literal[-1, 1]) -> Direction:
    if test.reason:
        return "undefined"
    if not test.significant():
        return "not supported"
    return "supported" if test.above() == (predicted > 0) else "contradicted"


def _equality(test: Estimate) -> Equality:
    return "undefined" if test.reason else "rejected" if test.significant() else "not rejected"


def _h3(
    corrected: Estimate, s5: Institution, settings: Analysis
) -> Literal["supported", "not supported", "not applicable", "undefined"]:
    if s5.assumed is None:
        return "undefined"
    if not corrected.below():
        return "not applicable"
    return "supported" if s5.assumed.unwarranted.ci[0] > settings.material_narrowing else "not supported"
