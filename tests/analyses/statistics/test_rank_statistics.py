import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import shared

from studyledger.analyses.statistics.bootstrap import bootstrap, estimate, rate
from studyledger.analyses.statistics.composite import z_sum
from studyledger.analyses.statistics.ranks import auc, spearman


def claims(n, questions, seed=0):
    random = np.random.default_rng(seed)
    score = random.integers(6, size=n) / 5
    return score, random.binomial(7, 0.05 + score / 4).astype(float), random.integers(questions, size=n)


def scipy_auc(score, outcome):
    if outcome.all() or not outcome.any():
        return np.nan
    return stats.mannwhitneyu(score[outcome], score[~outcome]).statistic / outcome.sum() / (~outcome).sum()


def test_the_auc_is_hanley_and_mcneils():
    published = json.loads(shared("statistics/expected.json").read_text())["published"]["hanley_mcneil"]
    table = pl.read_csv(shared("statistics/hanley_mcneil_1982.csv"))
    statistic = auc(
        table["rating"].to_numpy(), table["abnormal"].to_numpy() == 1, np.arange(len(table)), len(table)
    )
    assert estimate(statistic, len(table)) == pytest.approx(published["auc"], abs=published["abs_tol"])


@pytest.mark.filterwarnings("ignore:An input array is constant")
@pytest.mark.parametrize(("n", "questions"), [(12, 6), (150, 59), (1200, 999)])
def test_each_resample_equals_a_plain_loop_over_scipy(n, questions):
    score, breadth, question = claims(n, questions)
    statistics = {
        "auc": auc(score, breadth > 0, question, questions),
        "spearman": spearman(score, breadth, question, questions),
        "rate": rate(breadth > 0, question, questions),
    }
    draws = bootstrap(statistics, questions, 150, seed=5).values()

    def plain(drawn):
        rows = np.concatenate([members[one] for one in drawn])
        x, y = score[rows], breadth[rows]
        return scipy_auc(x, y > 0), stats.spearmanr(x, y).statistic, np.mean(y > 0)

    members = [np.flatnonzero(question == one) for one in range(questions)]
    random = np.random.default_rng(5)
    expected = np.array([plain(random.integers(questions, size=questions)) for _ in range(150)]).T
    np.testing.assert_allclose([found.estimate for found in draws], plain(range(questions)), atol=1e-12)
    np.testing.assert_allclose([found.samples for found in draws], expected, atol=1e-12)
    intervals = np.nanpercentile(expected, [2.5, 97.5], axis=1).T
    np.testing.assert_allclose([found.interval(0.95) for found in draws], intervals, atol=1e-12)


def test_memory_does_not_grow_with_resamples_times_questions():
    _, breadth, question = claims(5000, 2000)
    statistic = auc(np.arange(5000.0), breadth > 0, question, 2000)
    tracemalloc.start()
    bootstrap({"auc": statistic}, 2000, 3000, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2000 * 8 / 4


def test_the_composite_sums_z_scores_and_a_constant_adds_nothing():
    score, breadth, _ = claims(200, 1)
    expected = stats.zscore(score) + stats.zscore(breadth)
    np.testing.assert_allclose(z_sum(np.full(200, 0.95), score, breadth), expected, atol=1e-12)
    assert z_sum(np.full(3, 0.95)).tolist() == [0, 0, 0]


def test_features_that_cancel_on_paper_leave_a_tie():
    confidence, length = np.array([0.7, 0.8, 0.9]), np.array([13, 12, 11]) / 3
    assert len(set(stats.zscore(confidence) + stats.zscore(length))) > 1
    assert len(set(z_sum(confidence, length))) == 1
