"""Every test of the study and the verdicts on its hypotheses. `analyse` and `power` both start here."""

from typing import Literal

from ...schemas.peer_review.analysis import Analysis
from ..statistics.regression import Estimate
from ..value import Value
from .institution import Institution, institution
from .models import Models, compare_models
from .primary import contrasts
from .randomisation import PERMUTATIONS, Randomisation, randomisation
from .scores import Ratings, ScoreRows
from .secondary import Secondary, dose_shape, secondary

Direction = Literal["supported", "contradicted", "not supported", "undefined"]
Equality = Literal["rejected", "not rejected", "undefined"]
Support = Literal["supported", "not supported", "undefined"]


class Verdicts(Value):
    """All are null unless the study ran to its end."""

    h1: Direction | None = None
    """Y falls with dose, by the registered test."""
    h0_equal: Equality | None = None
    h1_randomisation: Support | None = None
    """Not registered."""
    h1_size_corrected: Direction | None = None
    """Not registered, and only a sensitivity check."""
    h0_equal_size_corrected: Equality | None = None
    h2: Direction | None = None
    """The pull is stronger upward than downward."""
    h3: Support | Literal["not applicable"] | None = None
    """Conditional on the assumed rank_score. Not applicable unless the size-corrected test supports H1."""


class AtRatio(Estimate):
    r: float


class Findings(Value):
    primary: Estimate
    """Y at dose 20 minus Y at dose 5, exactly as registered."""
    randomisation: Randomisation
    """Not registered: the exact test of H1 that the coin allows."""
    size_corrected: Estimate
    """Not registered: the same regression on Z, at the plan's r."""
    noise_ratios: tuple[AtRatio, ...]
    """The size-corrected contrast at each r."""
    secondary: Secondary
    s5: Institution
    models: Models
    verdicts: Verdicts


def find(
    scores: ScoreRows, ratings: Ratings, settings: Analysis, permutations: int = PERMUTATIONS
) -> Findings:
    primary, by_ratio = contrasts(scores, settings)
    corrected = by_ratio[settings.noise_ratio]
    exact = randomisation(scores, settings, permutations)
    shape = dose_shape(scores, settings)
    tests = secondary(scores, ratings, shape, settings)
    s5 = institution(scores, corrected, settings)
    return Findings(
        primary=primary,
        randomisation=exact,
        size_corrected=corrected,
        noise_ratios=tuple(AtRatio(r=r, **dict(estimate)) for r, estimate in by_ratio.items()),
        secondary=tests,
        s5=s5,
        models=compare_models(scores, shape, tests, settings),
        verdicts=Verdicts(
            h1=direction(primary, predicted=-1),
            h0_equal=_equality(primary),
            h1_randomisation=support(exact, settings),
            h1_size_corrected=direction(corrected, predicted=-1),
            h0_equal_size_corrected=_equality(corrected),
            h2=direction(tests.h2_asymmetry, predicted=1),
            h3=_h3(corrected, s5, settings),
        ),
    )


def without_verdicts(found: Findings) -> Findings:
    """The estimates alone. A study that may stop at any look gives false support too often."""
    signs = tuple(sign.model_copy(update={"finding": None}) for sign in found.models.signs)
    models = found.models.model_copy(update={"signs": signs})
    return found.model_copy(update={"verdicts": Verdicts(), "models": models})


def support(test: Randomisation, settings: Analysis) -> Support:
    """A high T contradicts nothing: a reviewer who follows 20 reviews can move away from the top slice."""
    if test.p is None:
        return "undefined"
    return "supported" if test.p <= settings.alpha / 2 else "not supported"


def direction(test: Estimate, *, predicted: Literal[-1, 1]) -> Direction:
    if test.reason:
        return "undefined"
    if not test.significant():
        return "not supported"
    return "supported" if test.above() == (predicted > 0) else "contradicted"


def _equality(test: Estimate) -> Equality:
    return "undefined" if test.reason else "rejected" if test.significant() else "not rejected"


def _h3(corrected: Estimate, s5: Institution, settings: Analysis) -> Support | Literal["not applicable"]:
    if s5.assumed is None:
        return "undefined"
    if not corrected.below():
        return "not applicable"
    return "supported" if s5.assumed.unwarranted.ci[0] > settings.material_narrowing else "not supported"
