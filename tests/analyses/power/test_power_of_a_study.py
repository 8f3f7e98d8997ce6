"""`power --study FILE`, and the loop that every study's simulation runs in."""

import numpy as np
import pytest
from scipy.stats import norm

from studyledger.analyses.power.loop import rates
from studyledger.analyses.power.simulation import simulate_plan
from studyledger.schemas import InputError

STUDY = """
from studyledger.analyses import power_of
from studyledger.ledger import Plan, Size, Study

class Mean(Plan):
    trials: int = 25
    def size(self):
        return Size(unit="trial", units=self.trials, calls=self.trials)

async def protocol(run, plan): ...

def one_study(plan, size, effect, random):
    return {"z": abs(random.normal(effect, 1, size).sum()) > 1.96 * size**0.5}

study = Study("mean", Mean, protocol, power=power_of(one_study, effects=[0.4]))
"""


def simulate(folder, code=STUDY, **options):
    (folder / "mean.py").write_text(code)
    (folder / "plan.toml").write_text("")
    return simulate_plan(folder / "plan.toml", study=folder / "mean.py", **options)


def test_a_users_study_gets_its_false_positive_rate_and_its_power(tmp_path):
    result = simulate(tmp_path, studies=4000)
    assert result.simulated
    assert [(case.size, case.effect) for case in result.cases] == [(25, 0), (25, 0.4)]
    for case, true in zip(result.cases, (0.05, norm.sf(1.96 - 0.4 * 5)), strict=True):
        assert case.fired == pytest.approx(true, abs=3 * case.standard_error)


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        (STUDY, {"scenarios": ["null"]}, "no use for --scenario"),
        (STUDY, {"sizes": [0]}, "--size must be"),
        (STUDY.replace(", power=power_of(one_study, effects=[0.4])", ""), {}, "has no simulation"),
        (STUDY.replace("size**0.5", "sise"), {}, "raised NameError"),
    ],
)
def test_what_cannot_be_simulated_is_named(tmp_path, code, options, message):
    with pytest.raises(InputError, match=message):
        simulate(tmp_path, code, **options)


def test_an_undefined_test_counts_as_not_firing():
    outcomes = iter([True, None, False, True])
    found = rates(lambda random: {"test": next(outcomes)}, 4, np.random.default_rng(0))
    assert found == {"test": (0.5, 0.25, 1)}
