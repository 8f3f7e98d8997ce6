"""The starter study, and the recipes that the docs give for its figures and its power."""

import re
from collections import Counter

import pytest
from scipy import stats
from support import ROOT, events

from studyledger.analyses import analyse, write_report
from studyledger.analyses.power.simulation import simulate_plan
from studyledger.ledger import run_study

STARTER = (ROOT / "ledger/studies/starter.txt").read_text(encoding="utf-8")
ONLY_FIGURES = """
from studyledger.analyses import Figure, Result

class Drawn(Result):
    def figures(self):
        return [Figure("empty", "Nothing yet", "A caption.", forest_plot({}, "Words"))]

def analyse(db, plan):
    return Drawn()
"""


def recipe(page, word):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)
    return next(block for block in blocks if word in block)


def ran(folder, code=""):
    (study := folder / "brevity.py").write_text(f"{STARTER}\n{code}", encoding="utf-8")
    run_study(ledger := folder / "study.jsonl", study=study, sandbox=True)
    return ledger, study


def test_the_starter_has_balanced_arms_an_estimate_and_a_figure(tmp_path):
    ledger, study = ran(tmp_path)
    [assigned] = events(ledger, "arms.assigned")
    assert Counter(assigned["data"]["arms"].values()) == {"brief": 20, "plain": 20}
    scores = [event["data"] for event in events(ledger, "trial.scored")]
    words = [[score["words"] for score in scores if score["arm"] == arm] for arm in ("brief", "plain")]
    result = analyse(ledger, study=study)
    assert f"p = {stats.ttest_ind(*words, equal_var=False).pvalue:.2g})" in result.headline()
    [figure] = result.figures()
    assert "SIMULATED" in [text.get_text() for text in figure.drawing.texts]


@pytest.mark.parametrize(
    ("code", "name"), [(recipe("reference/report.md", ".hist("), "lengths"), (ONLY_FIGURES, "empty")]
)
def test_a_figure_of_your_own_reaches_the_report(tmp_path, code, name):
    ledger, study = ran(tmp_path, code)
    write_report(ledger, tmp_path / "report.html", study=study, files=tmp_path / "files")
    assert (tmp_path / "files" / f"study.simulated.{name}.svg").exists()


def test_the_documented_simulation_runs(tmp_path):
    (study := tmp_path / "brevity.py").write_text(
        STARTER + recipe("reference/power.md", "power_of"), encoding="utf-8"
    )
    (plan := tmp_path / "plan.toml").write_text("trials = 600")
    cases = simulate_plan(plan, study=study, studies=20).cases
    assert [(case.effect, round(case.fired)) for case in cases] == [(0, 0), (5, 1), (10, 1)]
