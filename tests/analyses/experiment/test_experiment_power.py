"""An experiment's power, from assumed spreads and from a pilot."""

from math import sqrt

import polars as pl
import pytest
from statsmodels.stats.power import TTestIndPower, TTestPower
from support import events
from support.experiments import H1, first_hypothesis, run, trials, write

from studyledger.analyses.power.simulation import simulate_plan
from studyledger.schemas import InputError

SPREADS = {"rating": {"item_sd": 1.0, "effect_sd": 0.5, "noise_sd": 1.2}}
ONE_ITEM = {"items": None, "prompt": "$frame", "factors": {"frame": {"gain": "G", "loss": "L"}}}


def planned(result):
    return next(d for d in result.designs if (d.items, d.repeats) == (result.items, result.repeats))


@pytest.mark.parametrize(
    ("values", "textbook", "sd", "n"),
    [
        ({"repeats": 2}, TTestPower(), sqrt(0.5**2 + 2 * 1.2**2 / 2), 30),
        ({"repeats": 2, "between": ["frame"]}, TTestIndPower(), sqrt(1 + 1.2**2 / 2), 15),
        ({"repeats": 25, **ONE_ITEM}, TTestIndPower(), 1.2, 25),
    ],
)
def test_power_is_that_of_the_matching_t_test(tmp_path, values, textbook, sd, n):
    plan = write(tmp_path, 30, spreads=SPREADS, **values)
    few = {"repeats": [25]} if "items" in values else {"sizes": [30], "repeats": [2]}
    found = planned(simulate_plan(plan, effects=[0.7], studies=1500, **few))
    assert found.power == pytest.approx(textbook.power(0.7 / sd, n, 0.05), abs=0.04)
    assert found.false_positives == pytest.approx(0.025, abs=0.012)
    assert textbook.power(found.smallest_detectable / sd, n, 0.05) == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize(
    ("effect_sd", "advice"), [(2, "more items are the better buy"), (0, "about as good a buy")]
)
def test_it_says_which_is_the_better_buy(tmp_path, effect_sd, advice):
    assert (
        advice
        in simulate_plan(
            write(tmp_path, 40, spreads={"rating": {"effect_sd": effect_sd}}), studies=1
        ).headline()
    )


def test_a_pilot_supplies_the_spreads_and_the_cost(tmp_path):
    pilot = run(tmp_path / "pilot", 20, repeats=3, spreads={"rating": {"effect_sd": 1.2, "noise_sd": 0.5}})
    result = simulate_plan(write(tmp_path, 200, repeats=2), pilot=pilot, studies=1)
    [spread] = result.spreads
    assert spread.sd(3) / sqrt(20) == pytest.approx(first_hypothesis(pilot).se)
    variances = trials(pilot).group_by("item", "frame").agg(pl.col("rating").var())["rating"]
    assert spread.noise == pytest.approx(sqrt(2 * variances.mean()))
    spent = sum(event["data"]["cost_usd"] for event in events(pilot, "model.responded"))
    assert (planned(result).trials, planned(result).usd) == (800, pytest.approx(spent / 120 * 800))
    assert "The pilot was SIMULATED" in str(result)

    with pytest.raises(InputError, match="same factors between items"):
        simulate_plan(write(tmp_path, between=["frame"]), pilot=pilot)
    other = {"outcomes": {"words": {"kind": "length"}}, "hypotheses": {"H1": H1 | {"outcome": "words"}}}
    with pytest.raises(InputError, match="lacks the outcome words"):
        simulate_plan(write(tmp_path, **other), pilot=pilot)
