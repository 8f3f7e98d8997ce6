"""What the disclosure says of ledgers that break no rule, and what it counts."""

import json

import pytest
from support import cli, events
from support.runs import rewrite, small_plan

from studyledger.analyses import analyse, audit
from studyledger.ledger import checkpoint, run_study


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    plan = small_plan(folder, n=12, sandbox={"fault_rate": 0.2}, operations={"max_calls": 500})
    run_study(folder / "study.jsonl", plan, sandbox=True)
    return folder / "study.jsonl"


def stopped(logged):
    ended = sum(event["type"] == "unit.finished" for event in logged)
    return [
        *logged[:-1],
        {**logged[-1], "type": "study.stopped", "data": {"reason": "r", "units_ended": ended}},
    ]


@pytest.mark.parametrize("types", [["unit.finished"], ["unit.finished", "answer.recorded"]])
def test_a_unit_whose_calls_are_all_in_the_log_counts_as_finished(honest, tmp_path, types):
    def is_hidden(event):
        data = event["data"]
        ours = (data.get("unit") or data.get("task_id")) in ("q1", "q2", "q5")
        return event["type"] in types and ours and data.get("generation", 1) == 1

    forged = rewrite(tmp_path / "forged.jsonl", stopped([e for e in events(honest) if not is_hidden(e)]))
    found = audit(forged)
    assert (found.realized, "completed" in [deviation.kind for deviation in found.deviations]) == (12, True)
    assert (
        analyse(forged)
        .frames["claims"]
        .drop("seq", strict=False)
        .equals(analyse(honest).frames["claims"].drop("seq", strict=False))
    )


def test_a_derived_event_cannot_be_missing_from_the_middle_of_an_unfinished_unit(honest, tmp_path):
    hidden = [("unit.finished", "unit/q1"), ("answer.recorded", "answer/q1/0/0")]
    logged = [event for event in events(honest) if (event["type"], event["key"]) not in hidden]
    assert not audit(rewrite(tmp_path / "forged.jsonl", stopped(logged))).ok


def test_it_says_how_far_each_unfinished_unit_got(honest, tmp_path):
    logged = [
        e
        for e in events(honest)
        if e["key"] != "answer/q1/1/2" and (e["type"], e["key"]) != ("unit.finished", "unit/q1")
    ]
    found = audit(rewrite(tmp_path / "cut.jsonl", stopped(logged)))
    assert (found.ok, found.realized) == (True, 11)
    assert "q1 had 5 replies and lacks answer/q1/1/2" in found.disclosure


def test_it_names_retried_errors_early_dates_and_the_sandbox_in_a_ledger_that_claims_to_be_real(
    honest, tmp_path
):
    errors = len(events(honest, "model.failed"))
    assert f"{errors} attempts at a model call ended in an error" in audit(honest).disclosure
    assert "WARNING" not in audit(honest).disclosure
    logged = events(honest)
    for event in logged:
        if "simulated" in event["data"]:
            event["data"]["simulated"] = False
        if event["type"] == "model.responded":
            event["time"] = "2019" + event["time"][4:]
    summary = audit(rewrite(tmp_path / "forged.jsonl", logged)).summary
    assert "72 events dated before the registration" in summary
    assert "72 of its replies carry the request ids of studyledger's sandbox" in summary


def test_analyse_and_report_take_a_checkpoint_and_analyse_says_if_it_had_none(honest, tmp_path):
    (note := tmp_path / "end.note").write_text(checkpoint(honest, None), encoding="utf-8")
    assert "No checkpoint was checked" in str(analyse(honest))
    assert "No checkpoint" not in str(analyse(honest, checkpoints=[note]))
    cut = rewrite(tmp_path / "cut.jsonl", events(honest)[:-1])
    assert not json.loads(cli("analyse", cut, "--checkpoint", note, "--json", status=1).stdout)["sound"]
    assert "(checkpoint)" in cli("report", cut, "--checkpoint", note, status=1).stderr
