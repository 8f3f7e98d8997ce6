import json

import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from support import shared

from studyledger.analyses.statistics.regression import mean, regress


def table(name):
    return np.genfromtxt(shared(f"statistics/{name}"), delimiter=",", names=True)


def codes(*columns):
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def dummies(labels):
    return (labels[:, None] == np.unique(labels)).astype(float)


@pytest.fixture
def expected():
    return json.loads(shared("statistics/expected.json").read_text())


@pytest.mark.parametrize("by", ["firm", "year", "twoway"])
def test_errors_match_petersens_and_rs(expected, by):
    rows = table("petersen.csv")
    firm, year = codes(rows["firm"]), codes(rows["year"])
    clusters = {"firm": firm, "year": year, "twoway": codes(firm, year)}[by]
    (fit,) = regress(
        [rows["y"]],
        [np.ones(len(rows)), rows["x"]],
        clusters=clusters,
        two_way=(firm, year) if by == "twoway" else None,
    )
    errors = [fit.contrast(*weights, alpha=0.05).se for weights in np.eye(2)]
    published = expected["published"]["petersen"]["se_firm_and_year" if by == "twoway" else f"se_{by}"]
    assert fit.coefficients == pytest.approx(expected["computed"]["petersen_full"]["coef"], rel=1e-9)
    assert errors == pytest.approx(expected["computed"]["petersen_full"][f"se_{by}"], rel=1e-9)
    assert errors == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize("by", ["review", "paper"])
def test_errors_with_fixed_effects_match_rs(expected, by):
    rows = table("petersen_fe_small.csv")
    effects = [codes(rows["reviewer"]), codes(rows["dimension"])]
    (fit,) = regress([rows["y"]], [rows["dose"]], effects=effects, clusters=codes(rows[by]))
    found, wanted = fit.contrast(1, alpha=0.05), expected["computed"]["fe_small"][f"by_{by}"]
    assert (found.estimate, found.se) == pytest.approx((wanted["estimate"], wanted["se_CR1S"]), rel=1e-9)
    assert (found.n, found.df) == (wanted["n"], wanted["clusters"] - 1)


def test_two_way_errors_with_fixed_effects_match_rs(expected):
    rows = table("petersen_fe_small.csv")
    reviewer, paper = codes(rows["reviewer"]), codes(rows["paper"])
    (fit,) = regress(
        [rows["y"]],
        [rows["dose"]],
        effects=[reviewer, codes(rows["dimension"])],
        clusters=codes(reviewer, paper),
        two_way=(reviewer, paper),
    )
    wanted = expected["computed"]["fe_small"]["twoway_reviewer_paper"]["se"]
    assert (fit.contrast(1, alpha=0.05).se, fit.df) == (pytest.approx(wanted, rel=1e-9), 9)


def panel(seed):
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(40), 4)
    x = rng.integers(2, size=40).astype(float)[cluster]
    return rng, rng.normal(size=160) + x, x, cluster % 7, np.tile(np.arange(4), 40), cluster


@pytest.mark.parametrize("seed", range(5))
def test_partialling_out_equals_the_regression_on_every_dummy(seed):
    rng, *columns = panel(seed)
    kept = rng.random(160) < 0.7
    y, x, group, dimension, cluster = (column[kept] for column in columns)
    full = OLS(y, np.column_stack([x, dummies(group), dummies(dimension)[:, 1:]])).fit(
        cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True
    )
    found = regress([y**2, y], [x], effects=[group, dimension], clusters=cluster)[1].contrast(1, alpha=0.1)
    assert (found.estimate, found.se, found.p) == pytest.approx(
        (full.params[0], full.bse[0], full.pvalues[0])
    )
    assert found.ci == pytest.approx(full.conf_int(0.1)[0])


def test_the_cluster_correction_is_hc1_on_cluster_means():
    _, y, x, group, dimension, cluster = panel(0)
    design = np.column_stack([x, dummies(group)])[::4]
    means = OLS(y.reshape(-1, 4).mean(axis=1), design).fit(cov_type="HC1", use_t=True)
    (fit,) = regress([y], [x], effects=[group, dimension], clusters=cluster, correction="clusters")
    found = fit.contrast(1, alpha=0.05)
    assert (found.se, found.p) == pytest.approx((means.bse[0], means.pvalues[0]))


def test_a_clustered_mean_equals_the_regression_on_a_constant():
    _, y, _, _, _, cluster = panel(0)
    full = OLS(y[3:], np.ones(157)).fit(cov_type="cluster", cov_kwds={"groups": cluster[3:]}, use_t=True)
    assert mean(y[3:], cluster[3:]).contrast(1, alpha=0.05).ci == pytest.approx(full.conf_int()[0])


def test_what_the_data_leave_undefined_has_a_reason_and_no_number():
    _, y, x, group, dimension, cluster = panel(0)

    def reason(y=y, x=x, cluster=cluster, **options):
        (fit,) = regress([y], [x], effects=[group, dimension], clusters=cluster, **options)
        found = fit.contrast(1, alpha=0.05)
        assert (found.estimate, found.se, found.p, found.ci) == (None,) * 4
        return found.reason

    assert "fixed effects" in reason(x=group / 3)
    assert "fixed effects" in reason(x=(dimension == 2) + group / 3)
    assert "no standard error" in reason(y=x / 3 + group / 7)
    assert "too few clusters" in reason(cluster=group)
    assert "each way" in reason(two_way=(cluster, cluster * 0))
