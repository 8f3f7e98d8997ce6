"""Observation files through `import`, the tables and `analyse`, against independent calculations."""

import json
import math
import statistics
import warnings
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from support import cli

from studyledger.analyses import analyse
from studyledger.ledger.studies.peer_review.importing import import_observations
from studyledger.replay import open_tables

DIMENSIONS = ("novelty", "rigour", "clarity", "significance")


def review(rng, reviewer, paper, dose, *, size=None, pull=0, harsh_top=0, ranked=True, rated=True):
    """A simulated observation."""

    def scores(values):
        return dict(zip(DIMENSIONS, np.clip(np.rint(values), 1, 10).astype(int).tolist(), strict=True))

    quality = rng.normal(5.5, 1, 4)
    context = [
        {"scores": scores(rng.normal(quality - harsh_top * (slot < 3), 1.3))}
        | ({"rank": slot + 1} if ranked else {})
        | ({"correctness": int(rng.integers(1, 6)), "thoroughness": int(rng.integers(1, 6))} if rated else {})
        for slot in range(dose if size is None else size)
    ]
    own = rng.normal(quality, 1.3)
    if context:
        own += pull * (np.mean([list(shown["scores"].values()) for shown in context], axis=0) - own)
    return {
        "reviewer": f"r{reviewer}",
        "paper": f"p{paper}",
        "dose": dose,
        "scores": scores(own),
        "context": context,
    }


def study(seed, reviews, *, pulls=(0, 0), **options):
    rng = np.random.default_rng(seed)
    doses = [8] * 6 + rng.choice([5, 20], reviews).tolist()
    return [
        review(rng, i % 6, i % 31, dose, pull=pulls[dose == 20], **options) for i, dose in enumerate(doses)
    ]


def analysed(folder, observations, settings=""):
    (folder / "plan.toml").write_text(f'study = "peer-review"\n[analysis]\n{settings}\n')
    (folder / "reviews.jsonl").write_text("".join(json.dumps(each) + "\n" for each in observations))
    import_observations(folder / "ledger.jsonl", folder / "reviews.jsonl", folder / "plan.toml")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = analyse(folder / "ledger.jsonl")
    json.dumps(result.model_dump(), allow_nan=False)
    assert not {"nan", "inf", "None"} & set(str(result).replace(",", " ").split())
    return result


def by_hand(observations):
    rows = []
    for number, each in enumerate(observations):
        for dimension in DIMENSIONS:
            shown = [other["scores"][dimension] for other in each["context"]]
            rows.append(
                {key: each[key] for key in ("reviewer", "paper", "dose")}
                | {"review": number, "dimension": dimension, "n": len(shown), "shown": shown}
                | {"d": each["scores"][dimension] - statistics.mean(shown) if shown else math.nan}
                | {"sd": statistics.stdev(shown) if len(shown) > 1 else math.nan}
            )
    rows = pd.DataFrame(rows)
    sums = rows.assign(ss=(rows.n - 1) * rows.sd**2, df=rows.n - 1)[rows.n > 1].groupby("dimension")
    rows["pooled"] = rows.dimension.map(np.sqrt(sums.ss.sum() / sums.df.sum()))
    rows["platform"] = rows.dimension.map(rows.groupby("dimension").shown.sum().map(statistics.stdev))
    return rows


def fitted(rows, outcome, two_way=False):
    rows = rows.assign(y=outcome, high=(rows.dose == 20) * 1.0)
    labels = [rows.reviewer, rows.paper] if two_way else [rows.reviewer + "/" + rows.paper]
    groups = np.column_stack([pd.factorize(each)[0] for each in labels]).squeeze()
    fit = ols("y ~ high + C(reviewer) + C(dimension)", rows).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    return pytest.approx(
        (fit.params.high, fit.bse.high, fit.pvalues.high, *fit.conf_int().loc["high"], len(rows))
    )


def figures(estimate):
    return estimate.estimate, estimate.se, estimate.p, *estimate.ci, estimate.n


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """Empty, singleton, unanimous and short contexts, and a pair with two reviews."""
    rng = np.random.default_rng(1)
    observations = study(0, 60, pulls=(0.1, 0.7))
    for paper, (dose, size) in enumerate([(5, 0), (20, 0), (5, 1), (20, 1), (20, 1), (20, 7), (8, 0)]):
        observations.append(review(rng, paper % 6, 100 + paper, dose, size=size))
    observations += [review(rng, 2, 200, 5), review(rng, 2, 200, 20)]
    for shown in observations[-1]["context"] + observations[10]["context"]:
        shown["scores"]["rigour"] = 4
    folder = tmp_path_factory.mktemp("untidy")
    return by_hand(observations), analysed(folder, observations), folder / "ledger.jsonl"


# The reference's two-way variance is negative for some reviewer dummies, which are not compared.
@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")
def test_the_primary_result_is_the_registered_regression(untidy):
    rows, result, _ = untidy
    kept = rows[(rows.dose != 8) & (rows.sd > 0)]
    assert figures(result.primary) == fitted(kept, kept.d.abs() / kept.sd)
    assert figures(result.sensitivity.two_way) == fitted(kept, kept.d.abs() / kept.sd, two_way=True)
    assert result.primary.clusters == kept.review.nunique() - 1


def test_the_size_correction_uses_the_realized_size_and_each_noise_ratio(untidy):
    rows, result, _ = untidy

    def corrected(kept, r):
        return fitted(kept, kept.d.abs() / (kept.pooled * np.sqrt(r**2 + 1 / kept.n)))

    kept = rows[(rows.dose != 8) & (rows.sd > 0)]
    assert figures(result.size_corrected) == corrected(kept, 1)
    assert [figures(each) for each in result.noise_ratios] == [corrected(kept, r) for r in (0.5, 1, 2)]
    assert figures(result.sensitivity.unanimous_kept) == corrected(rows[(rows.dose != 8) & (rows.n > 1)], 1)


def test_the_fallback_gives_singleton_and_unanimous_contexts_the_platform_sd(untidy):
    rows, result, _ = untidy
    kept = rows[(rows.dose != 8) & (rows.n > 0)]
    outcome = kept.d.abs() / kept.sd.where(kept.sd > 0, kept.platform)
    assert figures(result.sensitivity.platform_sd) == fitted(kept, outcome)


def test_each_exclusion_is_counted_once(untidy):
    rows, result, _ = untidy
    counts, unanimous = result.exclusions, int(((rows.sd == 0) & (rows.dose != 8)).sum())
    assert (counts.not_randomised, counts.empty_context, counts.singleton_context) == (28, 8, 12)
    assert (counts.reviews_not_randomised, counts.reviews_with_empty_context) == (7, 2)
    assert counts.unanimous_context == unanimous >= 2
    assert counts.analysed == result.primary.n == len(rows) - 48 - unanimous
    assert [(each.dose, each.smallest, each.short) for each in result.sizes] == [
        (5, 0, 2),
        (8, 0, 1),
        (20, 0, 4),
    ]


def test_the_minimum_detectable_effect_has_the_stated_power(untidy):
    _, result, _ = untidy
    df, shift = result.primary.df, result.detectable.effect / result.primary.se
    assert stats.nct.sf(stats.t.isf(0.025, df), df, shift) == pytest.approx(0.8, abs=0.005)


def test_a_strong_pull_inflates_apparent_agreement_most_where_contexts_are_large(untidy):
    _, result, _ = untidy
    inflation = {(each.reviews, each.context): each.inflation.estimate for each in result.s5_sweep}
    assert 0 < inflation[20, 8] < inflation[20, 20] < inflation[40, 20]
    assert result.s5.assumed in result.s5_sweep
    assert (result.verdicts.h1_size_corrected, result.verdicts.h3) == ("supported", "supported")
    assert "conditional on the assumed rank_score" in str(result).replace("\n", " ")


def test_each_table_shows_sql_that_runs(untidy):
    _, result, ledger = untidy
    with open_tables(ledger) as db:
        for table in (table for section in result.sections() for table in section.tables):
            rows = db.execute(table.sql).fetchall()
            assert rows if table.computed else rows == table.frame.rows()


def test_the_command_prints_the_public_keys(untidy):
    _, result, ledger = untidy
    printed = json.loads(cli("analyse", ledger, "--json").stdout)
    for name in ("primary", "size_corrected"):
        estimate, se, p, ci, n = (printed[name][key] for key in ("estimate", "se", "p", "ci", "n"))
        assert (estimate, se, p, *ci, n) == figures(getattr(result, name))
    assert printed["authors_unchecked"] == 75
    assert (printed["randomisation"]["p"], printed["randomisation"]["n"]) == (result.randomisation.p, 66)


def test_dose_8_has_the_same_count_wherever_it_shows(untidy):
    _, result, _ = untidy
    steps = dict(result.frames["exclusions"].select("step", "whole_reviews").rows())
    assert (steps["Dose 8: only described"], steps["Dose 8: no usable context"]) == (6, 1)
    assert [arm.reviews for arm in result.arms if arm.dose == 8] == [6]


def test_only_analyses_that_the_registration_names_are_called_and_drawn_as_registered(untidy):
    _, result, _ = untidy
    for label, _, registered in result.primary_estimates():
        assert registered == label.startswith("Registered")


def enumerated(observations):
    """T, and its p over every assignment that keeps each reviewer's numbers of doses."""
    kept = [each for each in observations if each["dose"] != 8 and each["context"]]
    tops = [sorted(each["context"], key=lambda shown: shown["rank"])[:3] for each in kept]
    d = np.array(
        [
            [each["scores"][name] - statistics.mean(s["scores"][name] for s in top) for name in DIMENSIONS]
            for each, top in zip(kept, tops, strict=True)
        ]
    )
    moments = sum(np.outer(row, row) for row in d) / len(d)
    rows = pd.DataFrame(kept).assign(u=[math.sqrt(row @ np.linalg.solve(moments, row)) for row in d])
    observed, parts = 0, []
    for _, own in rows.groupby("reviewer"):
        high = own.dose == 20
        observed += (own.u * (high - high.mean())).sum()
        parts.append([sum(some) - own.u.sum() * high.mean() for some in combinations(own.u, high.sum())])
    return observed, statistics.mean(int(sum(each) <= observed + 1e-9) for each in product(*parts)), len(kept)


def test_the_randomisation_p_is_that_of_all_permutations_in_any_order_of_reviews(tmp_path):
    rng = np.random.default_rng(3)
    doses = [8, 5, 20, 20, 5, 20, 5, 5, 20, 5, 20, 20, 20, 5, 5, 20, 5, 20]
    observations = [review(rng, i % 3, i, dose, pull=0.6 * (dose == 20)) for i, dose in enumerate(doses)]
    observations += [review(rng, 0, 50, 5, size=0), review(rng, 1, 51, 20, size=2), review(rng, 9, 52, 5)]
    for each in observations:  # Ranks need not start at 1, or follow the order shown.
        each["context"] = [shown | {"rank": 3 * shown["rank"]} for shown in reversed(each["context"])]
    statistic, p, n = enumerated(observations)
    found = analysed(tmp_path, observations).randomisation
    assert (found.statistic, found.n) == (pytest.approx(statistic), n)
    assert 0.001 < p < 0.9
    assert found.p == pytest.approx(p, abs=4 * math.sqrt(p * (1 - p) / found.permutations))
    (tmp_path / "other").mkdir()
    assert analysed(tmp_path / "other", observations[::-1]).randomisation.p == found.p


def test_a_review_whose_top_slice_is_not_known_is_left_out_and_counted(tmp_path):
    observations = study(9, 30)
    del observations[6]["context"][0]["rank"]  # Enough others have ranks.
    for shown in observations[7]["context"][2:]:
        del shown["rank"]
    for shown in observations[8]["context"][:3]:
        del shown["scores"]["clarity"]
    found = analysed(tmp_path, observations).randomisation
    assert (found.n, found.without_top_slice) == (28, 2)


def test_a_top_slice_that_dose_5_cannot_show_gives_no_randomisation_test(tmp_path):
    assert "does not show" in analysed(tmp_path, study(9, 30), "top_slice = 6").randomisation.reason


def test_the_size_artefact_is_called_out_in_words(tmp_path):
    result = analysed(tmp_path, study(2, 400))
    assert (result.verdicts.h1, result.verdicts.h1_size_corrected) == ("supported", "not supported")
    assert result.verdicts.h1_randomisation == "not supported"
    assert "its support alone is no evidence of influence" in result.headline()
    assert "ize-corrected" not in result.headline()
    [weak] = [sign for sign in result.models.signs if sign.name == "fails_to_saturate"]
    assert weak.finding == "not seen" and 0.025 < weak.power < 0.1
    assert '"Fails to saturate" was not seen, but its test is weak' in str(result).replace("\n", " ")
    assert result.verdicts.h3 == "not applicable"
    for arm in result.arms[::2]:
        assert arm.registered.ci[0] < arm.registered_benchmark < arm.registered.ci[1]


def test_a_push_away_from_the_context_contradicts_h1(tmp_path):
    result = analysed(tmp_path, study(3, 60, pulls=(0.5, -0.5)))
    assert (result.verdicts.h1, result.verdicts.h0_equal) == ("contradicted", "rejected")
    assert result.s5.assumed.inflation.ci[1] < 0


def test_a_harsh_top_slice_is_measured_and_warned_of(tmp_path):
    result = analysed(tmp_path, study(4, 60, harsh_top=1))
    assert result.balance.top_slice_gap.estimate == pytest.approx(-1, abs=0.15)
    shares = {(row.dose, row.rank): row.share for row in result.balance.by_rank}
    assert (shares[5, "sampled"], shares[20, "sampled"]) == pytest.approx((0.4, 0.85))
    assert "Caution: the top slice is harsher" in str(result).replace("\n", " ")


def test_the_plan_sets_the_level_the_ratio_and_the_fallback(tmp_path):
    observations = [*study(5, 30), review(np.random.default_rng(0), 0, 99, 5, size=1)]
    result = analysed(tmp_path, observations, "alpha = 0.1\nnoise_ratio = 2\nplatform_sd = 3")
    rows = by_hand(observations).query("dose != 8")
    assert "90% CI" in result.headline()
    assert "variant of the published study. The plan has analysis.alpha = 0.1," in result.headline()
    assert figures(result.size_corrected) == figures(result.noise_ratios[-1])
    outcome = rows.d.abs() / rows.sd.where(rows.sd > 0, 3)
    assert result.sensitivity.platform_sd.estimate == pytest.approx(fitted(rows, outcome).expected[0])


def test_missing_ranks_and_ratings_leave_the_other_results(tmp_path):
    result = analysed(tmp_path, study(6, 30, ranked=False, rated=False))
    assert "rates" in result.secondary.s4_correctness.spread.reason
    assert result.randomisation.p is None and "ranks" in result.randomisation.reason
    assert "ranks" in result.headline() and "variant" not in result.headline()
    assert "ranks" in result.balance.top_slice_gap.reason
    assert None not in (result.primary.p, result.secondary.s3_interaction.p, result.s5.assumed)


def test_ratings_on_one_scale_are_analysed_by_slice(tmp_path):
    observations = study(7, 30)
    for shown in (shown for each in observations for shown in each["context"]):
        del shown["thoroughness"]
    tests = analysed(tmp_path, observations).secondary
    rows = pd.DataFrame(observations).query("dose != 8")
    given = rows.context.map(lambda context: [shown["correctness"] for shown in context])
    rows["y"] = given.map(lambda each: (statistics.variance(each[:3]) + statistics.variance(each[3:])) / 2)
    fit = ols("y ~ I(dose / 15) + C(reviewer)", rows).fit(cov_type="HC1")
    found = tests.s4_correctness.spread
    assert (found.estimate, found.se) == pytest.approx((fit.params.iloc[-1], fit.bse.iloc[-1]))
    assert tests.s4_thoroughness.spread.reason


@pytest.mark.parametrize(
    ("reviews", "size", "reason"),
    [
        ([(0, 8)], None, "no usable review at dose 5 or 20"),
        ([(i % 3, 20) for i in range(9)], None, "no usable review at dose 5"),
        ([(i % 2, (5, 20)[i % 2]) for i in range(10)], None, "cannot be told apart from reviewer"),
        ([(0, 5), (0, 20)], None, "fewer than two"),
        ([(0, 5), *[(0, 20)] * 8, (1, 5), (1, 5)], None, "dose 5 has fewer than two"),
        ([(0, 5), (0, 20)] * 4, 0, "no usable review"),
        ([(0, 5), (0, 20)] * 4, 1, "no usable review"),
    ],
)
def test_too_little_data_gives_a_reason_and_no_number(tmp_path, reviews, size, reason):
    rng = np.random.default_rng(0)
    result = analysed(
        tmp_path, [review(rng, who, i, dose, size=size) for i, (who, dose) in enumerate(reviews)]
    )
    assert reason in result.headline()
    estimates = result.primary_estimates() + result.secondary_estimates()
    defined = [each.estimate for each in estimates if each.estimate.estimate is not None]
    assert defined == ([result.sensitivity.platform_sd] if size == 1 else [])
    assert {verdict for name, verdict in result.verdicts if name != "h1_randomisation"} == {"undefined"}
    assert result.verdicts.h1_randomisation != "supported"
    assert result.s5.reason and result.models.reason and result.detectable.reason


def test_one_reviewer_gives_a_primary_result_but_no_two_way_errors(tmp_path):
    rng = np.random.default_rng(0)
    result = analysed(tmp_path, [review(rng, 0, i, (5, 20)[i % 2]) for i in range(12)])
    assert result.primary.df == 11
    assert "each way" in result.sensitivity.two_way.reason
    assert "only 12 clusters" in str(result)


def test_a_corpus_that_caps_every_context_has_no_dose_response(tmp_path):
    result = analysed(tmp_path, study(8, 30, size=4))
    assert result.primary.p is not None
    assert "no larger" in result.s5.reason


def test_a_study_with_no_review_yet_is_analysed_as_undefined(tmp_path):
    (tmp_path / "plan.toml").write_text('study = "peer-review"\n')
    cli("run", tmp_path / "ledger.jsonl", "--plan", tmp_path / "plan.toml", "--sandbox", "--register-only")
    assert "H1 cannot be tested" in str(analyse(tmp_path / "ledger.jsonl"))
