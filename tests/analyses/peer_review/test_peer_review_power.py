"""Simulated studies through the real statistics. STUDYLEDGER_LONG=1 runs more, with tighter bounds."""

import json
import math
import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli

from studyledger.analyses.peer_review.findings import find
from studyledger.analyses.peer_review.power import SCENARIOS, count_rates, power
from studyledger.analyses.peer_review.scores import pool
from studyledger.analyses.peer_review.simulated_scores import Truth, simulate
from studyledger.analyses.power import commands
from studyledger.analyses.power.simulation import simulate_plan
from studyledger.schemas.errors import InputError
from studyledger.schemas.peer_review.plan import PeerReviewPlan

SCALE = 6 if os.environ.get("STUDYLEDGER_LONG") == "1" else 1
PLAN = PeerReviewPlan()
REGISTERED, CORRECTED = "H1 supported, registered", "H1 supported, size-corrected"
EXACT = "H1 supported, randomisation"
SECONDARIES = [
    "S1 signed deviation",
    "S2 curvature",
    "S3 dose by dispersion",
    "S4 correctness, variance",
    "S4 correctness, mean",
    "S4 thoroughness, variance",
    "S4 thoroughness, mean",
    "H2 asymmetry, either way",
]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def rates(scenario, size, studies):
    (found,) = power(PLAN, studies=studies * SCALE, seed=1, sizes=[size], scenarios=[scenario]).scenarios
    assert not found.undefined
    return found.rates


def about(rate, studies, slack=0.02):
    return pytest.approx(rate, abs=slack + 3 * math.sqrt(rate * (1 - rate) / (studies * SCALE)))


@pytest.mark.parametrize(
    ("scenario", "size", "studies", "test", "rate"),
    [
        ("null", 60, 300, REGISTERED, 0.39),
        ("null", 300, 100, REGISTERED, 0.97),
        ("null", 60, 300, CORRECTED, 0.03),
        ("null", 60, 300, EXACT, 0.025),
        ("quiet", 60, 150, EXACT, 0.025),
        ("harsh-top", 60, 150, EXACT, 0.025),
        ("pull", 60, 150, EXACT, 0.53),
        ("pull", 60, 150, CORRECTED, 0.92),
        ("quiet", 60, 150, CORRECTED, 0.19),
        ("harsh-top", 60, 150, CORRECTED, 0.18),
    ],
)
def test_the_primary_tests_have_their_documented_rates(scenario, size, studies, test, rate):
    assert rates(scenario, size, studies)[test] == about(rate, studies)


@pytest.mark.parametrize("test", [*SECONDARIES, "S5 inflation", "Form rejected: no influence"])
def test_with_nothing_planted_a_test_rejects_about_one_study_in_twenty(test):
    assert 0 < rates("null", 60, 300)[test] == about(0.05, 300)


@pytest.mark.parametrize("scenario", ["null", "lenient", "contested"])
def test_no_secondary_inherits_the_size_artefact(scenario):
    found = rates(scenario, 300, 100)
    assert found[REGISTERED] > 0.7
    for test in [*SECONDARIES, "S5 inflation", "Form rejected: no influence"]:
        assert found[test] == about(0.05, 100), test
    assert found["H3 supported"] <= 0.02


@pytest.mark.parametrize(
    ("scenario", "test"),
    [
        ("kinder", "S1 signed deviation"),
        ("saturating", "S2 curvature"),
        ("precise", "S3 dose by dispersion"),
        ("converging", "S4 correctness, variance"),
        ("converging", "S4 thoroughness, variance"),
        ("pull", "S5 inflation"),
        ("upward", "H2 supported"),
        ("pull", "H3 supported"),
        ("pull", "Form rejected: no influence"),
        ("pull", "Form rejected: rational"),
        ("rational", "Form rejected: proportional herding"),
    ],
)
def test_a_planted_effect_is_found(scenario, test):
    assert rates(scenario, 300, 20)[test] >= 0.7


def test_where_the_effect_differs_between_reviewers_only_two_way_clusters_hold_their_level():
    found = rates("varied", 300, 60)
    assert found["H0-equal rejected, size-corrected"] > 0.15
    assert found["H0-equal rejected, size-corrected, two-way"] == about(0.05, 60)


def test_the_rational_form_is_kept_when_it_is_true():
    assert rates("rational", 60, 100)["Form rejected: rational"] == about(0.05, 100)


def test_an_even_pull_on_harsh_reviewers_is_not_taken_for_asymmetry():
    found, _ = count_rates(PLAN, 300, Truth(pull=(0.2, 0.26, 0.5), leniency=-1), 60 * SCALE, 1)
    assert found["S1 signed deviation"] > 0.6
    assert found["H2 asymmetry, either way"] == about(0.05, 60)


def test_a_large_study_recovers_the_pull_and_shows_the_signs_of_herding():
    found = find(*simulate(np.random.default_rng(0), PLAN, 7000, Truth(pull=(0.2, 0.26, 0.5))), PLAN.analysis)
    low, high = found.models.bounds
    assert low.pull[0] < 0.2 < low.pull[1] and high.pull[0] < 0.5 < high.pull[1]
    assert high.rational == pytest.approx((5 / 6, 80 / 81))
    assert found.s5.added_pull.estimate == pytest.approx(1 - 0.5 / 0.8, abs=0.06)
    assert [form.name for form in found.models.forms if form.fits] == ["proportional_herding"]
    assert [sign.finding for sign in found.models.signs] == ["seen", "not ruled out", "not seen", "seen"]


@settings(max_examples=60 * SCALE)
@given(
    st.integers(0, 2**32),
    st.integers(1, 14),
    st.integers(1, 4),
    st.sampled_from([Truth(), Truth(pull=(1, 1, 1)), Truth(leniency=20), Truth(pull=(1, 0, -3))]),
    st.sampled_from([0, 0.5, 0.9, 1]),
    st.booleans(),
)
def test_tiny_and_degenerate_studies_give_finite_numbers_or_reasons(
    seed, size, reviewers, truth, unanimous, copied
):
    rng = np.random.default_rng(seed)
    plan = PeerReviewPlan(reviewers=tuple(f"r{i}" for i in range(reviewers)))
    scores, ratings = simulate(rng, plan, size, truth)
    sd = np.where(rng.random(len(scores.sd)) < unanimous, 0, scores.sd)
    scores = replace(scores, sd=sd, pooled_sd=pool(scores.dimension, scores.n, sd))
    found = find(replace(scores, score=scores.mean) if copied else scores, ratings, plan.analysis)
    json.dumps(found.model_dump(), allow_nan=False)
    for test in (found.primary, found.size_corrected, found.secondary.h2_asymmetry):
        assert (test.estimate is None) == (test.reason is not None)
    assert found.primary.reason or not copied


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plan.toml").write_text('study = "peer-review"\n')
    return tmp_path / "plan.toml"


def test_the_command_gives_the_librarys_rates_whatever_else_is_asked_for(plan):
    printed = json.loads(cli("power", plan, "--studies", 8, "--seed", 3, "--effect", 0.1, "--json").stdout)
    alone = simulate_plan(plan, studies=8, seed=3, sizes=[60], scenarios=["harsh-top"])
    assert printed["simulated"]
    assert [(each["scenario"], each["effect"]) for each in printed["scenarios"]] == [
        ("null", None),
        ("pull", 0.1),
        ("quiet", None),
        ("harsh-top", None),
    ]
    assert printed["scenarios"][-1]["rates"] == alone.scenarios[0].rates


def test_a_contagion_plan_is_simulated_too(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        f'study = "contagion"\n[battery]\nfile = "questions.jsonl"\nn = 20\nsha256 = "{"0" * 64}"\n'
    )
    assert "P-S3" in str(simulate_plan(plan, studies=3))
    with pytest.raises(InputError, match="no use for --scenario"):
        simulate_plan(plan, scenarios=["null"])


def test_studies_too_small_to_analyse_are_counted(plan):
    result = simulate_plan(plan, studies=3, sizes=[4], scenarios=["all"])
    assert {each.undefined[REGISTERED] for each in result.scenarios} == {3}
    assert "undefined in up to 3 studies" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [0]}, "--size"),
        ({"studies": 0}, "--studies"),
        ({"effects": [0.9]}, "--effect"),
        ({"effects": [math.nan]}, "--effect"),
        ({"scenarios": ["nul"]}, "no scenario 'nul'"),
    ],
)
def test_a_wrong_option_is_named(plan, options, message):
    with pytest.raises(InputError, match=message):
        simulate_plan(plan, **options)


def test_the_help_names_every_scenario():
    (option,) = (each for each in commands.power.params if each.name == "scenarios")
    assert set(SCENARIOS) <= set(option.help.replace(",", " ").split())
