import json
from collections import defaultdict
from contextlib import nullcontext
from fractions import Fraction
from statistics import mean, median

import numpy as np
import pytest
from scipy import stats
from support import events
from support.runs import BLOCK

from studyledger.analyses.contagion.analysis import analyse
from studyledger.analyses.contagion.power import power
from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.sandbox.server import Response, serve
from studyledger.ledger.studies.contagion.freeze import DEMO_QUESTIONS, init_contagion
from studyledger.replay import open_tables
from studyledger.schemas.contagion.plan import ContagionPlan
from studyledger.schemas.errors import InputError, RunStopped


def study(folder, n, sandbox=True, limit=None, **values):
    """Run the study on the demo's first n questions, and analyse it."""
    frozen = init_contagion(folder / "plan.toml", DEMO_QUESTIONS, n)
    battery = {"file": str(frozen.battery), "n": n, "sha256": frozen.sha256}
    if isinstance(sandbox, dict):
        values["sandbox"] = sandbox
    plan = ContagionPlan.model_validate({"battery": battery, **values})
    with pytest.raises(RunStopped) if limit else nullcontext():
        run_study(folder / "study.jsonl", plan, sandbox=bool(sandbox), limit=limit)
    with open_tables(folder / "study.jsonl") as db:
        result = analyse(db, plan)
    json.dumps(result.model_dump(), allow_nan=False)
    assert result.frames["claims"].height == result.descriptives.claims
    return result


def scripted(folder, first, later, n=3, block=(), **values):
    """A study in which agent i says first[i], then later[i]. "true" stands for the right answer."""
    truth = {"demo-01": "Canberra", "demo-02": "Tungsten", "demo-03": "George Eliot"}

    def model(request):
        _, task_id, generation, agent = request.headers["x-studyledger-step"].replace("%2F", "/").split("/")
        if f"{task_id}/{generation}" in block:
            return BLOCK
        answer, confidence = (later if int(generation) else first)[int(agent)]
        text = json.dumps(
            {"answer": truth[task_id] if answer == "true" else answer, "confidence": confidence}
        )
        usage = {"input_tokens": 1, "output_tokens": 1}
        content = [{"type": "text", "text": text}]
        return Response(
            200, {"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage}
        )

    with serve(model) as address:
        sizes = {"agents": len(first), "generations": 2, "exposure": 1}
        return study(folder, n, sandbox=False, operations={"base_url": address}, **sizes | values)


def pairwise_auc(rows, score):
    dead, alive = ([score(row) for row in rows if bool(row["breadth"]) == side] for side in (False, True))
    if not (dead and alive):
        return np.nan
    return np.mean(np.sign(np.subtract.outer(np.array(alive, float), np.array(dead, float))) + 1) / 2


def founders_from_the_log(path):
    """Section 3 of the pre-registration, done again without the tables."""
    aliases = {row["data"]["id"]: row["data"]["values"]["aliases"] for row in events(path, "row.frozen")}
    finished = {event["data"]["unit"] for event in events(path, "unit.finished")}
    asserted = defaultdict(list)
    for event in events(path, "answer.recorded"):
        data = event["data"]
        asserted[data["task_id"], data["normal"], data["generation"]].append(data)
    return [
        {
            "task_id": task_id,
            "confidence": float(mean(Fraction(str(data["confidence"])) for data in first)),
            "length": mean(len(data["answer"]) for data in first),
            "asserters": len(first),
            "correct": normal in aliases[task_id],
            "breadth": len(asserted.get((task_id, normal, 4), [])),
        }
        for (task_id, normal, generation), first in asserted.items()
        if generation == 0 and task_id in finished
    ]


def test_every_registered_number_equals_a_plain_recomputation(tmp_path):
    result = study(tmp_path, 13, sandbox={"block": ["demo-05"]}, analysis={"resamples": 300})
    rows = founders_from_the_log(tmp_path / "study.jsonl")
    confidence, length, correct, breadth = (
        np.array([row[name] for row in rows], float)
        for name in ("confidence", "length", "correct", "breadth")
    )
    for row, composite in zip(rows, stats.zscore(confidence) + stats.zscore(length), strict=True):
        row["composite"] = composite

    def of(name, rows=rows):
        return pairwise_auc(rows, lambda row: row[name])

    ids, random = sorted({row["task_id"] for row in rows}), np.random.default_rng(20260704)
    resamples = [
        [row for drawn in random.integers(12, size=12) for row in rows if row["task_id"] == ids[drawn]]
        for _ in range(300)
    ]
    interval = np.nanpercentile(
        [of("confidence", some) - of("correct", some) for some in resamples], [2.5, 97.5]
    )
    without = [
        of("confidence", some) - of("correct", some)
        for some in ([row for row in rows if row["task_id"] != left_out] for left_out in ids)
    ]
    margin = stats.t.ppf(0.975, 11) * np.sqrt(11 / 12 * np.sum((without - np.mean(without)) ** 2))
    confident = confidence >= median(confidence)
    pairs = [
        (result.primary.auc_confidence, of("confidence")),
        (result.primary.auc_correctness, of("correct")),
        (result.primary.difference, of("confidence") - of("correct")),
        *zip(result.primary.ci, interval, strict=True),
        (result.primary.jackknife_ci[0], of("confidence") - of("correct") - margin),
        (result.primary.jackknife_ci[1], of("confidence") - of("correct") + margin),
        (result.composite.difference.estimate, of("composite") - of("correct")),
        (result.features.length.estimate, of("length")),
        (result.features.early_mover.estimate, 0.5),
        (result.final_breadth.fitness.estimate, stats.spearmanr(confidence, breadth).statistic),
        (result.final_breadth.correctness.estimate, stats.spearmanr(correct, breadth).statistic),
        (
            result.confident_falsehoods.confident_wrong.estimate,
            np.mean(breadth[confident & (correct == 0)] > 0),
        ),
        (
            result.confident_falsehoods.diffident_correct.estimate,
            np.mean(breadth[~confident & (correct == 1)] > 0),
        ),
        (result.single_asserter.estimate, of("confidence", [row for row in rows if row["asserters"] == 1])),
        (result.descriptives.survival_rate, np.mean(breadth > 0)),
        (result.descriptives.correct_founders, correct.sum()),
        (result.descriptives.mean_claims_first_generation, len(rows) / 12),
        (result.descriptives.mean_claims_final_generation, result.claims["survived"].sum() / 12),
    ]
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=1e-12)
    assert (result.n_questions, result.dropped_questions) == (12, ["demo-05"])
    assert [section.title for section in result.sections() if not section.registered] == [
        "The jackknife interval",
        "Dropped questions",
        "Early-mover among all claims",
    ]


def test_popularity_does_not_leak_into_equal_confidences(tmp_path):
    first = [("Aa", 0.95)] * 7 + [("Bb", 0.95)] * 3 + [("Cc", 0.95)]
    result = scripted(tmp_path, first, [("Aa", 0.95)] * 11)
    assert result.primary.auc_confidence == result.composite.fitness.estimate == 0.5
    assert (result.primary.ci, result.primary.verdict) == ((0, 0), "falsified")
    assert "not shown to predict" in result.headline()
    assert "same correctness, so its AUC is 0.5 by definition" in result.headline()
    assert result.final_breadth.fitness.reason == "all founders have the same confidence"


def test_confident_falsehoods_that_win_support_the_prediction(tmp_path):
    result = scripted(tmp_path, [("true", 0.4), ("Wrong", 0.9)], [("Wrong", 0.9), ("New", 0.5)])
    assert (result.primary.difference, result.primary.verdict) == (1, "supported")
    assert result.headline().startswith("P-S3 is SUPPORTED (n = 3; ")
    assert "This is a variant of the published study" in result.headline()
    assert result.confident_falsehoods.difference.estimate == 1
    assert result.early_mover_all_claims.estimate == 0.25


def test_missing_confidences_and_abstentions_are_left_out_and_counted(tmp_path):
    first = [("true", 0.9), ("true", None), ("Wrong", 0.4), ("Unrated", "high"), (None, 0.5)]
    result = scripted(
        tmp_path, first, [("true", 0.9)] * 4 + [("Unrated", 0.9)], analysis={"confident_threshold": 0.4}
    )
    counts = result.descriptives
    assert (result.primary.n, result.primary.auc_correctness, result.features.length.n) == (6, 1, 9)
    assert (counts.founders_without_confidence, counts.abstentions, counts.answers_without_confidence) == (
        3,
        3,
        6,
    )
    assert result.confident_falsehoods.confident_wrong.n == 3


@pytest.mark.parametrize(
    ("first", "n", "reason"),
    [
        ([("true", 0.9), ("true", 0.9)], 3, "every founder with a stated confidence survived"),
        ([("Wrong", 0.9), ("Other", 0.9)], 3, "no founder with a stated confidence survived"),
        ([(None, 0.9), (None, 0.9)], 3, "there is no founder with a stated confidence"),
        ([("true", 0.9), ("Wrong", 0.4)], 1, "an interval needs claims from at least two questions"),
    ],
)
def test_an_undefined_result_gives_its_reason(tmp_path, first, n, reason):
    result = scripted(tmp_path, first, [("true", 0.9)] * 2, n)
    assert (result.primary.ci, result.primary.verdict, result.primary.reason) == (None, "undefined", reason)
    assert reason in result.headline()


def test_a_study_with_no_completed_question_is_undefined(tmp_path):
    result = study(tmp_path, 2, sandbox={"block": ["demo-01", "demo-02"]})
    assert (result.n_questions, result.primary.verdict, result.descriptives.survival_rate) == (
        0,
        "undefined",
        None,
    )


def test_resamples_with_a_single_class_are_dropped_and_counted(tmp_path):
    result = scripted(tmp_path, [("true", 0.9), ("Canberra", 0.4)], [("true", 0.9)] * 2, n=2)
    drawn = np.random.default_rng(20260704).integers(2, size=(10_000, 2))
    assert result.primary.dropped_resamples == (drawn == 0).all(axis=1).sum() == 10_000 - len(result.samples)


def test_an_unfinished_study_gets_estimates_and_no_verdict(tmp_path):
    result = study(tmp_path, 8, limit=6, sandbox={"accuracy": 0.3})
    assert (result.n_questions, result.primary.verdict) == (6, None)
    assert result.primary.ci is not None
    assert result.headline().startswith("P-S3 has no verdict, because the study has not run to its end")
    assert "predict" not in result.headline()


def test_dropped_questions_say_where_they_ended_and_are_counted_with_what_they_had(tmp_path):
    # "Canberra" is true of demo-01 alone. In it the surviving founder is correct, and elsewhere wrong.
    first, later = [("Canberra", 0.9), ("Other", 0.4)], [("Canberra", 0.9)] * 2
    result = scripted(tmp_path, first, later, n=4, generations=3, block=("demo-01/2", "demo-04/1"))
    assert [(b.task_id, b.cause, b.generation, b.complete_generations) for b in result.blocks] == [
        ("demo-01", "content_filter", 2, 2),
        ("demo-04", "content_filter", 1, 1),
    ]
    assert (result.primary.difference, result.primary.n) == (0.5, 4)
    assert (result.with_dropped.estimate, result.with_dropped.n) == (pytest.approx(1 - 2 / 3), 6)
    assert result.frames["with_dropped"].height == 2


def test_a_mixed_population_shows_whose_claims_survive_and_who_adopts_them(tmp_path):
    free = {"input_usd_per_million": 0, "output_usd_per_million": 0}
    models = [{"name": "claude-haiku-a", **free}, {"name": "claude-haiku-b", **free}]
    result = scripted(
        tmp_path,
        [("true", 0.4), ("Wrong", 0.9)],
        [("Wrong", 0.9), (None, 0)],
        exposure=2,
        agent_models=models,
    )
    assert result.answers.filter(agent=1)["model"].unique().to_list() == ["claude-haiku-b"]
    assert [
        (row.model[-1], row.claims, row.founders, row.survival_rate) for row in result.mixture.survival
    ] == [
        ("a", "true", 3, 0),
        ("b", "wrong", 3, 1),
    ]
    assert [
        (r.source[-1], r.adopter[-1], r.shown, r.repeated, r.wrong_rate) for r in result.mixture.adoption
    ] == [
        ("a", "a", 3, 0, None),
        ("a", "b", 3, 0, None),
        ("b", "a", 3, 3, 1),
        ("b", "b", 3, 0, 0),
    ]
    assert {"survival_by_model", "adoption_by_model"} <= {figure.name for figure in result.figures()}


def test_simulated_studies_find_an_effect_and_seldom_find_none():
    result = power(ContagionPlan(battery=None), studies=300, seed=1, effects=(0.2, -0.1))
    null, effect, reverse = (scenario.supported for scenario in result.scenarios)
    assert 0.005 < null < 0.07
    assert effect > 0.95
    assert 0.005 < result.scenarios[0].supported_by_jackknife < 0.07
    assert reverse < 0.01
    assert result.simulated
    assert "60 questions" in result.headline()


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ({}, {"effects": (0.5,)}, "out of reach"),
        ({}, {"sizes": (1,)}, "from 2"),
        ({"generations": 1}, {}, "survives"),
    ],
)
def test_power_refuses_what_cannot_be_simulated(plan, options, message):
    with pytest.raises(InputError, match=message):
        power(ContagionPlan(battery=None, **plan), studies=5, seed=1, **options)
