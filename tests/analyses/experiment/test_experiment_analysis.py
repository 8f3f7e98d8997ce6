"""An experiment's estimates, verdicts, missing trials and figures."""

import json

import polars as pl
import pytest
from scipy import stats
from support import cli, shared
from support.calibration import CASES, calibrate
from support.experiments import H1, PLAN, run, scripted, trials

from studyledger.analyses import analyse, write_report
from studyledger.analyses.experiment.estimates import item_effects, registered_tests
from studyledger.schemas.experiment.plan import ExperimentPlan

FRAME, PERSONA = {"frame": ["loss", "gain"]}, {"persona": ["doctor", "none"]}
FACTORS = {
    "frame": PLAN["factors"]["frame"] | {"neutral": "Decide."},
    "persona": {"none": "", "doctor": "You are a doctor."},
}


def registered(loss, gain, **hypothesis):
    """The registered test, for items with these ratings."""
    plan = ExperimentPlan(
        **PLAN | {"items": {"file": "", "n": len(loss)}, "hypotheses": {"H1": H1 | hypothesis}}
    )
    rows = [
        {"item": f"i{i}", "frame": level, "rating": value, "status": "scored" if value else "cut"}
        for level, values in (("loss", loss), ("gain", gain))
        for i, value in enumerate(values)
    ]
    table = pl.DataFrame(rows, schema_overrides={"rating": pl.Float64})
    return registered_tests(plan, table, True)[0], item_effects(plan, table)


def test_a_run_gives_the_values_of_club_sandwich(tmp_path, provide):
    data = pl.read_csv(shared("statistics/factorial.csv"))
    said = {
        "{item}/{frame}/{persona}/{rep}/reply-1".format(**row): str(row["rating"]) for row in data.to_dicts()
    }
    provide(scripted(lambda call: said.get(call.key, "I cannot say."))[0])
    contrasts = [{}, {"where": {"persona": "doctor"}}, {"contrast": PERSONA}, {"contrast": FRAME | PERSONA}]
    ledger = run(
        tmp_path,
        [{"id": item, "scenario": item, "saved": 1} for item in data["item"].unique()],
        simulated=False,
        repeats=data["rep"].max(),
        system="$persona",
        factors=FACTORS,
        hypotheses={f"H{i}": H1 | values for i, values in enumerate(contrasts)},
    )
    found = analyse(ledger).model_dump(mode="json")["hypotheses"]
    expected = json.loads(shared("statistics/designs.json").read_text())["factorial"]["rows"][:4]
    for ours, row in zip(found, expected, strict=True):
        numbers = [ours["estimate"], ours["se"], ours["df"], *ours["ci"], ours["p"], ours["p_adjusted"]]
        assert numbers == pytest.approx(
            [row[k] for k in ("estimate", "se", "df", "low", "high", "p", "p_holm")]
        )
    assert [each["verdict"] for each in found] == [
        "not supported",
        "not supported",
        "supported",
        "not supported",
    ]


@pytest.mark.parametrize(
    ("loss", "hypothesis", "verdict", "smaller"),
    [
        ([6, 5, 6, 5, 6, 5], {}, "supported", None),
        ([6, 5, 6, 5, 6, 5], {"direction": "less"}, "contradicted", None),
        ([2, 3, 2, 3, 2, 3], {"direction": "different"}, "supported", None),
        ([6, 5, 6, 5, 6, 5], {"smallest_effect": 3}, "supported", True),
        ([4, 5, 3, 4, 4, 4], {"smallest_effect": 0.7}, "negligible", True),
        ([4, 5, 3, 4, 4, 4], {"smallest_effect": 0.6}, "not supported", False),
        ([4] * 6, {"smallest_effect": 1}, "undefined", None),
        ([None] * 6, {}, "undefined", None),
    ],
)
def test_a_verdict_follows_the_direction_and_the_smallest_effect(loss, hypothesis, verdict, smaller):
    found, _ = registered(loss, [4] * 6, **hypothesis)
    assert (found.verdict, found.smaller_than_smallest) == (verdict, smaller)


def test_missing_trials_are_tested_and_bounded():
    found, own = registered([6, 5, None, None], [4, 2, 3, 3])
    assert (found.estimate, found.missing.trials, found.missing.of) == (2.5, 2, 8)
    assert found.missing.bounds == (13 / 4 - 3, 25 / 4 - 3)
    assert found.missing.difference.estimate == 0.5
    assert found.missing.difference.p == pytest.approx(stats.ttest_1samp([0, 0, 1, 1], 0).pvalue)
    assert own.rows() == [("H1", "i0", 2), ("H1", "i1", 3)]


def test_one_item_gets_welchs_test_and_says_so(tmp_path):
    ledger = run(
        tmp_path, items=None, repeats=8, prompt="$frame", factors={"frame": {"gain": "G", "loss": "L"}}
    )
    table, result = trials(ledger), analyse(ledger)
    expected = stats.ttest_ind(*(table.filter(frame=f)["rating"] for f in ("loss", "gain")), equal_var=False)
    assert (result.hypotheses[0].p, result.hypotheses[0].df) == pytest.approx((expected.pvalue, expected.df))
    assert "about that one prompt" in result.headline()


def test_models_and_paraphrases_are_explored_and_drawn(tmp_path):
    ledger = run(
        tmp_path,
        5,
        prompt=None,
        paraphrases={"short": "$scenario $frame", "$long$ <b>": "Consider: $scenario $frame"},
        models={"one": {"name": "a"}, "_two": {"name": "b", "api": "gemini"}},
    )
    table, result = trials(ledger), analyse(ledger)
    for factor, found in (("model", result.by_model), ("paraphrase", result.by_paraphrase)):
        assert len(found) == 2
        for each in found:
            rows = table.filter(**{factor: each.level})
            difference = (
                rows.filter(frame="loss")["rating"].mean() - rows.filter(frame="gain")["rating"].mean()
            )
            assert each.estimate == pytest.approx(difference)
    assert "By model (NOT REGISTERED)" in str(result)
    assert result.item_effects["effect"].mean() == pytest.approx(result.hypotheses[0].estimate)
    write_report(ledger, page := tmp_path / "report.html")
    for title in ("Mean rating in each condition", "the effect for each item", "Paraphrase $long$ &lt;b&gt;"):
        assert title in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("case", ["Normal, effects vary by item", "Binary near 50%, effects vary"])
def test_the_test_holds_its_level_with_ten_items(case):
    assert calibrate(CASES[case], 10, 3000) == pytest.approx((0.05, 0.95), abs=0.013)


ODD = ['it\'s "so"', "é *.$"]
MODELS = {"one": {"name": "a"}, "two": {"name": "b"}}


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ({"prompt": "$scenario", "factors": None, "hypotheses": None}, 4),
        (
            {
                "models": MODELS,
                "between": ["model"],
                "hypotheses": {"H1": H1 | {"contrast": {"model": list(MODELS)}}},
            },
            8,
        ),
        (
            {
                "prompt": "$scenario $levels $value",
                "factors": {"levels": dict(zip(ODD, "ab", strict=True)), "value": {"1": "c", "2": "d"}},
                "between": ["levels"],
                "outcomes": {"result": PLAN["outcomes"]["rating"], "cause": {"kind": "length"}},
                "hypotheses": {
                    "a/b": {"outcome": "result", "contrast": {"levels": ODD}, "where": {"value": 2}}
                },
            },
            8,
        ),
    ],
)
def test_unusual_designs_and_names_are_analysed(tmp_path, values, rows):
    ledger = run(tmp_path, **values)
    result = analyse(ledger)
    assert trials(ledger)["status"].to_list() == ["scored"] * rows
    assert sum(cell.trials["scored"] for cell in result.counts) == rows
    assert all(each.estimate is not None for each in result.hypotheses)
    assert result.figures() and "Conditions" in str(result)


def test_a_study_whose_every_reply_is_refused_says_so(tmp_path):
    result = analyse(run(tmp_path, sandbox={"refuse": ["Case"]}))
    assert "H1 could not be tested" in result.headline()
    assert "8 of its 8 trials gave no value" in result.headline()
    assert result.frames["statuses"]["refused"].to_list() == [4, 4]
    assert len(result.figures()) == 2


def test_a_copy_without_its_text_has_the_same_trials(tmp_path):
    options = {
        "prompt": "$scenario $frame $options",
        "options": {"s": "Stay", "g": "Go"},
        "shuffle_options": True,
    }
    choice = {"rating": {"kind": "choice", "options": {"s": 0, "g": 1}}}
    ledger = run(tmp_path, between=["frame"], **options, outcomes=choice)
    cli("publish", ledger, "-o", tmp_path / "copy", "--withhold-text", "--reason", "The items are licensed.")
    copy = tmp_path / "copy" / ledger.name
    assert "Case 1." not in copy.read_text(encoding="utf-8")
    assert trials(copy).equals(trials(ledger))
