"""Contrasts and slopes, against clubSandwich, scipy and the textbook's matrices."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import shared

from studyledger.analyses import contrast, holm, slope
from studyledger.schemas import InputError

FRAME, PERSONA = {"frame": ["loss", "gain"]}, {"persona": ["doctor", "none"]}
BOTH = ["frame", "persona"]


@pytest.mark.parametrize("outcome", ["rating", "risky"])
def test_factorial_contrasts_equal_club_sandwich(outcome):
    expected = json.loads(shared("statistics/designs.json").read_text())["factorial"]["rows"]
    table = duckdb.read_csv(str(shared("statistics/factorial.csv")))
    asked = [(FRAME, {}), (FRAME, {"persona": "doctor"}), (PERSONA, {}), (FRAME | PERSONA, {})]
    found = [contrast(table, outcome, c, cluster="item", over=BOTH, where=where) for c, where in asked]
    rows = [row for row in expected if row["outcome"] == outcome]
    for effect, adjusted, row in zip(found, holm([each.p for each in found]), rows, strict=True):
        ours = [effect.estimate, effect.se, effect.df, *effect.ci, effect.p, adjusted]
        names = ("estimate", "se", "df", "low", "high", "p", "p_holm")
        assert ours == pytest.approx([row[name] for name in names], rel=1e-8)


def test_the_drinking_age_slope_equals_club_sandwich():
    expected = json.loads(shared("statistics/designs.json").read_text())["drinking_age"]
    table = pl.read_csv(shared("statistics/mlda.csv"), infer_schema_length=None)
    found = slope(table, "mrate", "legal", cluster="state", controls=["beertaxa"], fixed=["state", "year"])
    for name in ("estimate", "se", "df", "p"):
        assert getattr(found, name) == pytest.approx(expected[name], rel=1e-8)


def by_definition(x, y, clusters, weights):
    """CR2 and its degrees of freedom from the full matrices."""
    maker = np.eye(len(y)) - x @ np.linalg.pinv(x)
    columns = []
    for cluster in np.unique(clusters):
        rows = clusters == cluster
        values, vectors = np.linalg.eigh(maker[np.ix_(rows, rows)])
        root = vectors * np.where(values > 1e-9, np.abs(values), np.inf) ** -0.5 @ vectors.T
        columns.append(maker[:, rows] @ root @ (weights @ np.linalg.pinv(x))[rows])
    g = np.column_stack(columns)
    omega = g.T @ g
    return weights @ np.linalg.pinv(x) @ y, np.linalg.norm(y @ g), np.trace(omega) ** 2 / (omega**2).sum()


@pytest.mark.parametrize("between", [False, True])
def test_an_unbalanced_design_equals_the_definition(between):
    random = np.random.default_rng(3)
    item, other = random.integers(9, size=120), random.integers(3, size=120)
    arm = item % 2 if between else random.integers(2, size=120)
    y = random.normal(size=9)[item] + random.exponential(size=120)
    table = {"item": item, "arm": arm, "other": other, "y": y}

    found = contrast(table, "y", {"arm": [1, 0]}, cluster="item", over=["other"])
    expected = by_definition(np.eye(6)[arm * 3 + other], y, item, np.repeat([-1 / 3, 1 / 3], 3))
    assert (found.estimate, found.se, found.df) == pytest.approx(expected)

    found = slope(table, "y", "arm", cluster="item", fixed=["other"] if between else ["other", "item"])
    x = np.column_stack([arm, np.eye(3)[other], np.eye(9)[item] * (not between)])
    assert (found.estimate, found.se, found.df) == pytest.approx(by_definition(x, y, item, np.eye(13)[0]))


def test_independent_rows_get_welchs_test():
    a, b = [1.0, 4, 2, 8, 5], [3.0, 3.5, 2]
    table = {"arm": ["a"] * 6 + ["b"] * 4, "y": [*a, None, *b, float("nan")]}
    found, expected = (
        contrast(table, "y", {"arm": ["a", "b"]}, cluster=None),
        stats.ttest_ind(a, b, equal_var=False),
    )
    assert (found.p, found.df, *found.ci) == pytest.approx(
        (expected.pvalue, expected.df, *expected.confidence_interval())
    )
    assert found.p_within(found.ci[1]) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("y", "estimate", "reason"),
    [
        ([1, 2, None, None], None, "y has no value where arm = b"),
        ([1, 3, 5, None], -3, "only one item where arm = b"),
        ([0.1, 0.7, 0.2, 0.8], -0.1, "does not vary"),
        ([0, 0, 0, 0], 0, "does not vary"),
    ],
)
def test_data_that_give_no_test_give_the_reason(y, estimate, reason):
    table = {"item": [1, 2, 1, 2], "arm": list("aabb"), "y": y}
    found = contrast(table, "y", {"arm": ["a", "b"]}, cluster="item")
    assert (found.estimate, found.p, found.ci) == (pytest.approx(estimate), None, None)
    assert reason in found.reason
    assert reason in str(found)


def test_a_slope_that_the_fixed_effects_absorb_is_undefined():
    table = {"item": [1, 1, 1, 2, 2, 2], "x": [0.1] * 3 + [0.7] * 3, "y": [1, 2, 3, 5, 4, 9]}
    assert slope(table, "y", "x", cluster="item", fixed=["item"]).estimate is None


@pytest.mark.parametrize(
    ("outcome", "compare", "message"),
    [
        ("z", ["a", "b"], "no column 'z'"),
        ("arm", ["a", "b"], "must hold numbers"),
        ("y", "ab", "two different"),
    ],
)
def test_a_mistake_is_named(outcome, compare, message):
    with pytest.raises(InputError, match=message):
        contrast({"arm": ["a", "b"], "y": [1, 2]}, outcome, {"arm": compare}, cluster=None)


def test_an_undefined_test_still_counts_in_holms_family():
    assert holm([0.04, None, 0.01, 0.012]) == pytest.approx([0.08, None, 0.04, 0.04])
