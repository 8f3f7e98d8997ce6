"""Rational updating against herding: bounds on the pull, and which forms of it fit.

A reviewer who moves a share `pull` of the way to the mean of n reviews, and then rounds, has

    E[(deviation / sigma)^2] = (1 - pull)^2 * (r^2 + 1/n) + 1 / (12 sigma^2),    r = tau / sigma.

Every prediction contains the 1/n, so no form gains from the size artefact. Pull and r are not
identified apart, which is why there are only bounds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from scipy.special import fdtri, nctdtr  # pyright: ignore[reportUnknownVariableType]

from ...ledger.studies.peer_review.simulated_reviewer import rational_pull
from ...schemas.peer_review.analysis import Analysis
from ..statistics.arrays import Floats
from ..statistics.regression import Estimate, Fit, count, t_quantile, two_sided_p
from ..value import Value
from .scores import DEFAULT, HIGH, LOW, NO_INFLUENCE, ScoreRows, average, too_thin
from .secondary import Secondary

Bounds = tuple[float, float]


# The pull at context size n, given r and a strength b.
_PULLS: dict[str, Callable[[int, Floats, Floats], Floats]] = {
    "no_influence": lambda n, r, b: 0 * r,
    "rational": lambda n, r, b: rational_pull(n, r),
    "fixed_herding": lambda n, r, b: b,
    "proportional_herding": lambda n, r, b: b * min(n / HIGH, 1),
}
FORMS = tuple(_PULLS)
HERDING = (0.2, 0.5)
"""The pull at doses 5 and 20, on a straight line, against which the power of a sign is given."""


class PullBounds(Value):
    dose: int
    pull: Bounds
    """What the data allow, over the assumed range of r. A negative pull is a move away from the context."""
    rational: Bounds
    """lambda_B at the realized sizes, over that range."""


class ModelForm(Value):
    name: str
    p: float
    """Of the form's best parameters against the mean squared deviation of the two arms."""
    fits: bool
    noise_ratio: Bounds | None
    """The values of tau/sigma with which it fits."""


class Sign(Value):
    """One of the registration's four signs of herding."""

    name: Literal["fails_to_saturate", "ignores_dispersion", "asymmetric", "persists"]
    finding: Literal["seen", "not seen", "evidence against", "not ruled out", "undefined"] | None
    """Null unless the study ran to its end."""
    test: Estimate
    power: float | None = None
    """How often a test with this standard error would see the sign in reviewers whose pull is HERDING."""


class Models(Value):
    noise_ratios: Bounds
    """The assumed range of r."""
    bounds: tuple[PullBounds, ...] = ()
    forms: tuple[ModelForm, ...] = ()
    reason: str | None = None
    """Why there are no bounds and no forms."""
    signs: tuple[Sign, ...]


@dataclass(frozen=True)
class _Arm:
    dose: int
    log_square: float
    """The logarithm of the mean of (deviation / sigma)^2."""
    se: float
    rounding: float
    sizes: dict[int, float]
    """The share of rows at each realized size."""

    def predict(self, form: str, assumed: Bounds) -> Floats:
        squares = sum(share * _squares(form, assumed, n) for n, share in self.sizes.items())
        return np.log(np.asarray(squares) + self.rounding)


def compare_models(scores: ScoreRows, shape: Fit, tests: Secondary, settings: Analysis) -> Models:
    ratios = (settings.noise_ratio, *settings.noise_ratio_sweep)
    assumed, alpha = (min(ratios), max(ratios)), settings.alpha
    signs = _signs(shape, tests, assumed, alpha)
    rows = scores.randomised().with_unanimous()
    if reason := too_thin(rows, (LOW, HIGH)):
        return Models(noise_ratios=assumed, signs=signs, reason=reason)
    arms: list[_Arm] = []
    for dose in (LOW, HIGH):
        arm = rows.where(rows.dose == dose)
        square = average(arm, (arm.deviation / arm.pooled_sd) ** 2, alpha)
        if square.estimate is None or square.se is None:
            return Models(noise_ratios=assumed, signs=signs, reason=f"at dose {dose}, {square.reason}")
        sizes = {n: share for n, share in enumerate((np.bincount(arm.n) / len(arm.n)).tolist()) if share}
        rounding = float(np.mean(1 / (12 * arm.pooled_sd**2)))
        arms.append(_Arm(dose, math.log(square.estimate), square.se / square.estimate, rounding, sizes))
    df = min(count(rows.pair[rows.dose == dose]) for dose in (LOW, HIGH)) - 1
    return Models(
        noise_ratios=assumed,
        bounds=tuple(_bounds(arm, assumed, t_quantile(df, 1 - alpha / 2)) for arm in arms),
        forms=tuple(_test_form(form, arms, assumed, df, alpha) for form in FORMS),
        signs=signs,
    )


def _bounds(arm: _Arm, assumed: Bounds, t: float) -> PullBounds:
    def pull(log_square: float, r: float) -> float:
        unpulled = sum(share * (r**2 + 1 / n) for n, share in arm.sizes.items())
        return 1 - math.sqrt(max(math.exp(min(log_square, 100)) - arm.rounding, 0) / unpulled)

    def rational(r: float) -> float:
        return sum(share * rational_pull(n, r) for n, share in arm.sizes.items())

    quiet, noisy = assumed
    return PullBounds(
        dose=arm.dose,
        pull=(pull(arm.log_square + t * arm.se, quiet), pull(arm.log_square - t * arm.se, noisy)),
        rational=(rational(quiet), rational(noisy)),
    )


def _test_form(form: str, arms: list[_Arm], assumed: Bounds, df: int, alpha: float) -> ModelForm:
    """Two means less one free parameter leave one degree of freedom. With two, the test is conservative."""
    low, high = ((arm.log_square - arm.predict(form, assumed)) / arm.se for arm in arms)
    distance = low**2 + high**2
    p = two_sided_p(df, math.sqrt(distance.min()))
    if p < alpha:
        return ModelForm(name=form, p=p, fits=False, noise_ratio=None)
    allowed = _grid(form, assumed)[0][distance <= 2 * fdtri(2, df, 1 - alpha)]
    return ModelForm(name=form, p=p, fits=True, noise_ratio=(float(allowed.min()), float(allowed.max())))


@lru_cache(maxsize=16)
def _grid(form: str, assumed: Bounds) -> tuple[Floats, Floats]:
    """The (r, b) that a form may take. Herding fits almost anything unless r stays in its assumed range."""
    if not form.endswith("herding"):
        return np.geomspace(0.05, 20, 3000), np.zeros(3000)
    r, b = np.meshgrid(np.geomspace(*assumed, 100), np.linspace(0.1, 1, 61))
    return r.ravel(), b.ravel()


@lru_cache(maxsize=512)
def _squares(form: str, assumed: Bounds, n: int) -> Floats:
    r, b = _grid(form, assumed)
    return (1 - _PULLS[form](n, r, b)) ** 2 * (r**2 + 1 / n)


def _signs(shape: Fit, tests: Secondary, assumed: Bounds, alpha: float) -> tuple[Sign, ...]:
    def finding(test: Estimate, holds: bool, yes: Any = "seen", no: Any = "not seen") -> Any:
        return "undefined" if test.reason else yes if holds else no

    # The least r gives the rational pull that saturates most slowly.
    low, default, high = (rational_pull(n, assumed[0]) for n in (LOW, DEFAULT, HIGH))
    early_share = (default - low) / (high - low)
    lag = shape.contrast(1, -early_share, alpha=alpha)
    late = shape.contrast(-1, 1, alpha=alpha)
    ratios = np.linspace(*assumed, 50)
    most_gain = float(np.max(rational_pull(HIGH, ratios) - rational_pull(DEFAULT, ratios)))
    dispersion, asymmetry = tests.s3_interaction, tests.h2_asymmetry
    # In herding reviewers, Z falls by this much from dose 5 to 20, and by this share of it up to dose 8.
    fall, linear_share = NO_INFLUENCE * (HERDING[1] - HERDING[0]), (DEFAULT - LOW) / (HIGH - LOW)
    return (
        Sign(
            name="fails_to_saturate",
            finding=finding(lag, lag.above()),
            test=lag,
            power=_power(lag, fall * (early_share - linear_share), alpha),
        ),
        Sign(
            name="ignores_dispersion",
            finding=finding(dispersion, dispersion.above(), "evidence against", "not ruled out"),
            test=dispersion,
        ),
        Sign(name="asymmetric", finding=finding(asymmetry, asymmetry.significant()), test=asymmetry),
        Sign(
            name="persists",
            finding=finding(late, late.below(-NO_INFLUENCE * most_gain)),
            test=late,
            power=_power(late, fall * (1 - linear_share) - NO_INFLUENCE * most_gain, alpha),
        ),
    )


def _power(test: Estimate, excess: float, alpha: float) -> float | None:
    """Of one tail of the test, if the truth lies `excess` beyond the value that it is tested against."""
    if test.se is None or test.df is None:
        return None
    shift = min(max(excess / test.se, -30), 30)  # Further out, SciPy gives NaN.
    return 1 - float(np.nan_to_num(nctdtr(test.df, shift, t_quantile(test.df, 1 - alpha / 2))))
