import re
import shutil

import pytest
from support import ROOT, events
from support.runs import Provider, message, small_plan

from studyledger.analyses import analyse, audit
from studyledger.ledger import run_study
from studyledger.ledger.sandbox.server import serve
from studyledger.ledger.steps.draws import draw
from studyledger.ledger.studies.contagion.freeze import DEMO_QUESTIONS, init_contagion
from studyledger.schemas.errors import InputError


def logged(ledger, kind, field):
    return {event["key"]: event["data"][field] for event in events(ledger, kind)}


def test_a_cut_reply_is_an_abstention_that_changes_no_other_draw(tmp_path):
    cut = message("ANSWER: Sunset Bou", stop_reason="model_context_window_exceeded")
    with serve(Provider(lambda step, n: cut if step.endswith("/0/1") else None)) as address:
        plan = small_plan(tmp_path, 2, agents=7, exposure=3, operations={"base_url": address})
        run_study(ledger := tmp_path / "study.jsonl", plan)
    assert logged(ledger, "answer.recorded", "answer")["answer/q0/0/1"] is None
    exposures = logged(ledger, "exposure.drawn", "shown")
    assert len(exposures) == 14
    for key, shown in exposures.items():
        assert shown == [other for other in draw("20260704", key, range(7), 4) if other != 1][:3]
    assert audit(ledger).ok


def test_a_ledger_of_version_1_is_resumed_by_its_own_rules(tmp_path):
    for file in (ROOT / "tests" / "format1").glob("contagion.*"):
        shutil.copy(file, tmp_path)
    ledger = tmp_path / "contagion.jsonl"
    whole = logged(ledger, "exposure.drawn", "shown")
    ledger.write_bytes(b"".join(ledger.read_bytes().splitlines(keepends=True)[:300]))
    run_study(ledger, sandbox=True)
    found = audit(ledger)
    assert (found.ok, found.state) == (True, "finished")
    assert events(ledger, "study.registered")[0]["data"]["versions"]["protocol"] == 1
    assert logged(ledger, "exposure.drawn", "shown") == whole


def test_a_battery_is_refused_under_another_rule_than_it_was_frozen_with(tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nHow cold?,-273\n")
    init_contagion(plan := tmp_path / "plan.toml", tmp_path / "q.csv", 1)
    plan.write_text(plan.read_text().replace('matching = "symbols"', 'matching = "triviaqa"'))
    with pytest.raises(InputError, match="--matching triviaqa"):
        run_study(tmp_path / "study.jsonl", plan, sandbox=True)


def test_the_documented_ring_reuses_the_tables_and_the_analysis(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/studies/contagion.md").read_text("utf-8"), re.S)
    (study := tmp_path / "ring.py").write_text(code)
    init_contagion(plan := tmp_path / "plan.toml", DEMO_QUESTIONS, 4)
    plan.write_text(plan.read_text().replace('study = "contagion"', 'study = "ring"'))
    run_study(ledger := tmp_path / "ring.jsonl", plan, study=study, sandbox=True)
    result = analyse(ledger, study=study)
    assert (result.sound, result.n_questions, result.descriptives.replies) == (True, 4, 140)
    assert result.exposures.filter(agent=0)["shown"].to_list() == [[6, 0, 1]] * 16
    assert "The plan's study is ring" in result.departures[0]
    assert len(code.splitlines()) <= 40
