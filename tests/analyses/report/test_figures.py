import os
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support import events
from support.report_ledgers import contagion, peer_review
from support.runs import small_plan

from studyledger.analyses import analyse
from studyledger.analyses.contagion.grids import grids
from studyledger.analyses.display.markup import script_data
from studyledger.analyses.report.drawing import render
from studyledger.analyses.report.page import write_report
from studyledger.ledger.runner.runs import run_study
from studyledger.schemas.errors import InputError


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    return analyse(contagion(tmp_path_factory.mktemp("contagion")))


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    ledger = peer_review(tmp_path_factory.mktemp("reviews"))
    result = analyse(ledger)
    return ledger, result, {figure.name: figure.drawing.axes[0] for figure in result.figures()}


def axes_of(result, name):
    return next(figure for figure in result.figures() if figure.name == name).drawing.axes[0]


def lines(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


def test_the_area_under_each_drawn_roc_curve_is_the_reported_auc(spread):
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in axes_of(spread, "roc").lines[1:]]
    aucs = [spread.primary.auc_confidence, spread.primary.auc_correctness, spread.composite.fitness.estimate]
    assert areas == pytest.approx(aucs) and len(set(aucs)) == 3


def test_the_bootstrap_figure_holds_every_resample_and_the_interval(spread):
    axes = axes_of(spread, "bootstrap")
    assert axes.patches[0].get_data().values.sum() == len(spread.samples)
    assert list(spread.primary.ci) in [list(line.get_xdata()) for line in axes.lines]


def test_any_question_can_be_drawn_and_its_answers_are_no_formulas(spread):
    drawing = grids(spread, ["q3", "q5"]).drawing
    texts = list(ElementTree.fromstring(render(drawing, "svg")).itertext())
    assert {"q3", "q5", "Secret3 (true)", "SIMULATED"} <= set(texts) and "q0" not in texts
    assert any(text.startswith("</script><img") for text in texts)
    with pytest.raises(InputError, match="'q4' is not a completed question"):
        grids(spread, ["q4"])


def population(result, n, agents, generations, text):
    """The result with `n` questions on which no two agents ever agree."""
    questions = pl.DataFrame({"task_id": [f"q{i}" for i in range(n)], "question": text, "answer": text})
    turns = (
        questions.join(pl.DataFrame({"generation": range(generations)}), how="cross")
        .join(pl.DataFrame({"agent": range(agents)}), how="cross")
        .with_columns(claim_key=pl.format("{}/{}", "generation", "agent"), confidence=0.875, correct=False)
    )
    exposures = turns.filter(pl.col("generation") > 0).select(
        "task_id", "generation", "agent", shown=[0, 1, 2]
    )
    frames = {"questions": questions, "answers": turns, "claims": turns, "exposures": exposures}
    return grids(result.model_copy(update=frames)).explorer


def test_two_thousand_questions_of_long_rival_answers_all_fit_the_page(spread):
    explorer = population(spread, 2000, 7, 5, "A long answer. " * 30)
    assert len(explorer.data["questions"]) == 2000 and len(script_data(explorer.data).encode()) < 2_500_000
    assert "answers are cut at" in explorer.caption


def test_grids_that_cannot_fit_are_left_out_and_counted(spread):
    explorer = population(spread, 200, 30, 10, "<" * 50)
    assert len(script_data(explorer.data).encode()) < 2_500_000
    assert f"the first {len(explorer.data['questions'])} of 200 questions" in explorer.caption


def test_a_population_too_large_to_read_is_not_drawn(spread):
    assert population(spread, 1, 100, 30, "Rome") is None


@pytest.mark.skipif(os.environ.get("STUDYLEDGER_LONG") != "1", reason="70,000 calls: set STUDYLEDGER_LONG=1")
def test_the_page_of_two_thousand_questions_is_under_five_megabytes(tmp_path):
    plan = small_plan(tmp_path, 2000, agents=7, generations=5, exposure=3)
    run_study(tmp_path / "large.jsonl", plan, sandbox=True)
    assert write_report(tmp_path / "large.jsonl", tmp_path / "large.html")[1].n_questions == 2000
    assert (tmp_path / "large.html").stat().st_size < 5_000_000


@pytest.mark.parametrize("outcome", ["registered", "size_corrected"])
def test_each_dose_is_drawn_with_its_own_mean_and_benchmark(reviews, outcome):
    _, result, axes = reviews
    drawn = lines(axes[f"dose_{outcome}"])
    assert [[arm.dose, getattr(arm, f"{outcome}_benchmark")] for arm in result.arms] in drawn
    assert all([[arm.dose, getattr(arm, outcome).estimate]] in drawn for arm in result.arms)


def test_each_interval_of_the_forest_lies_under_its_own_name(reviews):
    _, result, axes = reviews
    forest = axes["forest_primary"]
    rows = {text.get_text(): round(text.get_position()[1]) for text in forest.texts}
    for label, test in (("Registered", result.primary), ("Size-corrected, r = 1", result.size_corrected)):
        assert [[end, rows[label]] for end in test.ci] in lines(forest)
    assert "not registered" in forest.get_xlabel()


def test_the_licence_flow_adds_up_to_the_events(reviews):
    ledger, result, axes = reviews
    texts = [text.get_text() for text in axes["licence_flow"].texts]
    left = len(events(ledger, "licence.requested"))
    for text in texts:
        if text.isdigit():
            left -= int(text)
        elif box := re.match(r"(\d+) (licences requested|reviews submitted|tested)", text):
            assert int(box[1]) == left
    assert left == result.exclusions.reviews_analysed and "content filter" in texts


def test_the_inflation_at_the_assumed_corpus_is_drawn(reviews):
    _, result, axes = reviews
    heights = [[y for _, y in line] for line in lines(axes["inflation"])]
    assert list(result.s5.assumed.inflation.ci) in heights
