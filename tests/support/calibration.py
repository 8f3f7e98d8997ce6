"""The false-positive rate and the coverage of an experiment's test, by simulation.

`python tests/support/calibration.py` prints the table in docs/studies/experiment.md.
Each case gives items × 2 conditions × 3 repeats of an outcome, with NaN where a trial is missing or
not planned. The true difference of the two conditions, over all possible items, is `effect`.
"""

import numpy as np

from studyledger.analyses.power.loop import rates
from studyledger.analyses.statistics.clustered import CellContrast

SIGN = np.array([0.5, -0.5])[:, None]
ITEMS = (5, 10, 20, 50, 200)


def normal(random, n, effect):
    own = random.normal(effect, 0.7, (n, 1, 1))
    return random.normal(size=(n, 1, 1)) + SIGN * own + random.normal(size=(n, 2, 3))


def with_missing(random, n, effect):
    return np.where(random.random((n, 2, 3)) < 0.2, np.nan, normal(random, n, effect))


def binary(random, n, effect, rate=0.5):
    own = effect + random.uniform(-0.4, 0.4, (n, 1, 1))
    share = rate * random.uniform(0.5, 1.3, (n, 1, 1)) / 0.9 + rate * SIGN * own
    return (random.random((n, 2, 3)) < share) / rate


def rare(random, n, effect):
    return binary(random, n, effect, rate=0.1)


def skewed(random, n, effect):
    return (
        random.lognormal(-0.125, 0.5, (n, 1, 1)) * (1 + SIGN * effect) * random.lognormal(-0.5, 1, (n, 2, 3))
    )


def between(random, n, effect):
    return np.where(np.arange(n)[:, None, None] % 2 == (SIGN > 0), skewed(random, n, effect), np.nan)


def skewed_effects(random, n, effect):
    own = effect + 1.5 * (random.exponential(size=(n, 1, 1)) - 1)
    return SIGN * own + random.normal(size=(n, 2, 3))


CASES = {
    "Normal, effects vary by item": normal,
    "The same, 20% missing": with_missing,
    "Binary near 50%, effects vary": binary,
    "Binary near 10%, effects vary": rare,
    "Log-normal": skewed,
    "Log-normal, between items": between,
    "Skewed effects": skewed_effects,
}


def interval(values, layouts):
    counts = (~np.isnan(values)).sum(axis=2)
    item, cell = np.nonzero(counts)
    if np.bincount(cell, minlength=2).min() < 2:
        return None
    if counts.tobytes() not in layouts:
        layouts.clear()
        layouts[counts.tobytes()] = CellContrast(item, cell, counts[item, cell] * 1.0, np.array([1.0, -1.0]))
    return layouts[counts.tobytes()].test(np.nansum(values, axis=2)[item, cell] / counts[item, cell], 0.05).ci


def calibrate(case, items, studies):
    """The false-positive rate, and the coverage at an effect of 0.4 among the studies with an interval."""
    layouts = {}

    def one_study(random):
        found = {effect: interval(case(random, items, effect), layouts) for effect in (0, 0.4)}
        return {effect: ci and not ci[0] <= effect <= ci[1] for effect, ci in found.items()}

    missed = rates(one_study, studies, np.random.default_rng(items))
    return missed[0].share, 1 - missed[0.4].share / (1 - missed[0.4].undefined / studies)


if __name__ == "__main__":
    print("| Outcome | " + " | ".join(f"{n} items" for n in ITEMS) + " |\n|---|" + "---|" * len(ITEMS))
    for name, case in CASES.items():
        found = (calibrate(case, n, 20_000) for n in ITEMS)
        print(
            f"| {name} | " + " | ".join(f"{100 * a:.1f} / {100 * b:.1f}" for a, b in found) + " |", flush=True
        )
