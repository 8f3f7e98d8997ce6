import pytest

from studyledger.schemas.contagion.plan import ContagionPlan, FirstContagionPlan
from studyledger.schemas.contagion.registration import departures, describe

BATTERY = {"file": "battery.jsonl", "n": 60, "sha256": "0" * 64}


def test_what_the_registration_leaves_open_is_no_departure():
    open_values = {
        "prompts": {"first": "$question"},
        "operations": {"retries": 1},
        "model": {"max_tokens": 99},
    }
    assert departures(ContagionPlan(battery=BATTERY, **open_values)) == []


def test_each_value_that_differs_from_the_registration_is_named():
    plan = ContagionPlan(
        battery=BATTERY | {"n": 5}, agents=4, model={"temperature": 0}, analysis={"level": 0.9}
    )
    assert departures(plan) == [
        "The plan's agents is 4, where the published registration has 7.",
        "The plan's battery.n is 5, where the published registration has 60.",
        "The plan's analysis.level is 0.9, where the published registration has 0.95.",
        "The plan's model.temperature is 0.0, where the published registration has 0.7.",
    ]


def test_the_description_explains_its_terms_before_it_uses_them():
    told = describe(ContagionPlan(battery=BATTERY, agents=4))
    assert "60 questions is put to 4 agents" in told.design
    assert not {"P-S3", "founder", "AUC"} & set(f"{told.question} {told.design}".split())
    assert "is called a founder" in told.reading


@pytest.mark.parametrize(("level", "fewest"), [(0.95, 200), (0.99, 1000)])
def test_too_few_resamples_are_refused_except_in_a_ledger_of_version_1(level, fewest):
    ContagionPlan(battery=BATTERY, analysis={"level": level, "resamples": fewest})
    with pytest.raises(ValueError, match=f"needs at least {fewest}"):
        ContagionPlan(battery=BATTERY, analysis={"level": level, "resamples": fewest - 1})
    assert FirstContagionPlan(battery=BATTERY, analysis={"resamples": 1}).analysis.resamples == 1
