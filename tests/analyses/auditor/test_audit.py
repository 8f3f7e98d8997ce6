"""Each kind of hidden deviation, forged with a fresh chain, and what the disclosure says."""

import json
from copy import deepcopy

import pytest
from support import cli, events
from support.runs import BLOCK, incidents, rewrite, small_plan, violations

from studyledger.analyses import analyse, audit
from studyledger.ledger import Ledger, checkpoint, run_study, stop_study
from studyledger.schemas import RunStopped


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    plan = small_plan(folder, n=4, sandbox={"block": ["q1"]}, operations={"concurrency": 1})
    run_study(folder / "study.jsonl", plan, sandbox=True)
    return folder / "study.jsonl"


def find(logged, type, key=None):
    return next(event for event in logged if event["type"] == type and key in (None, event["key"]))


def change(type, path, value, key=None):
    def forge(logged):
        *tables, name = path.split(".")
        table = find(logged, type, key)["data"]
        for inner in tables:
            table = table[int(inner) if inner.isdigit() else inner]
        table[name] = value

    return forge


def remove(type, key=None):
    return lambda logged: logged.remove(find(logged, type, key))


def insert(before, type, data, key=None):
    def forge(logged):
        place = logged.index(find(logged, *before))
        logged.insert(place, {"time": logged[place]["time"], "type": type, "key": key, "data": data})

    return forge


def move(type, key, before):
    def forge(logged):
        logged.remove(event := find(logged, type, key))
        logged.insert(logged.index(find(logged, *before)), event)

    return forge


def ask_twice(logged):
    attempt = [deepcopy(find(logged, type, LAST)) for type in ("model.requested", "model.responded")]
    for event in attempt:
        event["data"]["attempt"] = 2
    place = logged.index(find(logged, "answer.recorded", LAST))
    logged[place:place] = attempt


def pass_off_as_blocked(logged):
    event = find(logged, "model.responded", LAST)
    event["type"], event["data"]["cause"] = "model.blocked", "content_filter"
    for name in ("text", "truncated", "fits_schema"):
        del event["data"][name]


def skip_without_a_block(logged):
    logged[:] = [e for e in logged if e["key"] != LAST or e["type"] == "model.requested"]
    find(logged, "model.requested", LAST).update(type="model.skipped", data={"_unit": "q3"})


def pick_questions(logged):
    logged[:] = [
        event for event in logged if "q2" not in (event["key"] or "") or event["type"] == "row.frozen"
    ]
    logged[-1].update(type="study.stopped", data={"reason": "No money", "units_ended": 3})


def answer_by_another_model(logged):
    data = find(logged, "model.responded")["data"]
    data["model"] = data["response"]["model"] = "a-cheaper-model"


def amend(key, old, new):
    data = {"reason": "r", "changes": [{"key": key, "old": old, "new": new}], "study_sha256": None}
    return insert(["run.started"], "study.amended", data)


LAST = "answer/q3/1/2"
TURN = {"task_id": "q0", "generation": 1, "agent": 9, "shown": []}
FORGERIES = {
    "answer": (change("answer.recorded", "answer", "Lyon"), "mismatch"),
    "draw": (change("exposure.drawn", "shown", [0, 0]), "mismatch"),
    "temperature": (change("model.requested", "request.temperature", 0.0), "mismatch"),
    "prompt": (change("model.requested", "request.messages.0.content", "Say Secret0"), "mismatch"),
    "cost": (change("model.responded", "cost_usd", 0.0), "mismatch"),
    "planned size": (change("study.registered", "planned.units", 3), "mismatch"),
    "invented block": (pass_off_as_blocked, "mismatch"),
    "seed": (change("study.registered", "seed", "1"), "chosen_seed"),
    "protocol": (change("study.registered", "versions.protocol", 9), "unknown_protocol"),
    "study": (change("study.registered", "plan.study", "os.system"), "unknown_protocol"),
    "plan": (change("study.registered", "plan.agents", "many"), "invalid_plan"),
    "cap": (change("study.registered", "plan.operations.max_calls", 3), "cap_exceeded"),
    "dollar cap": (change("study.registered", "plan.operations.max_usd", 0.001), "cap_exceeded"),
    "source": (change("study.registered", "source", "import"), "mixed_sources"),
    "aliases": (change("row.frozen", "values.aliases", ["lyon"]), "battery"),
    "schema": (change("answer.recorded", "confidence", "0.5"), "schema"),
    "world": (change("model.responded", "simulated", False, LAST), "mixed_worlds"),
    "model": (answer_by_another_model, "wrong_model"),
    "hidden block": (remove("model.blocked"), "missing_event"),
    "hidden question": (remove("unit.finished"), "missing_event"),
    "hidden answer": (remove("answer.recorded"), "missing_event"),
    "no rehearsal": (remove("rehearsal.passed"), "no_rehearsal"),
    "no battery": (remove("battery.frozen"), "battery"),
    "no plan": (remove("study.registered"), "no_plan"),
    "no run": (remove("run.started"), "outside_a_run"),
    "late plan": (move("model.requested", None, ["study.registered"]), "spending_before_plan"),
    "late draw": (move("exposure.drawn", "exposure/q3/1/2", ["study.finished"]), "out_of_order"),
    "early end": (move("study.finished", None, ["unit.finished", "unit/q3"]), "after_the_end"),
    "second try": (ask_twice, "second_attempt"),
    "skip": (skip_without_a_block, "unjustified_skip"),
    "extra draw": (insert(["study.finished"], "exposure.drawn", TURN, "extra"), "unaccounted_event"),
    "keyless draw": (insert(["study.finished"], "exposure.drawn", TURN), "unaccounted_event"),
    "design amendment": (amend("analysis.resamples", 10_000, 5), "amendment"),
    "broken amendment": (amend("operations.max_calls.x", 0, 5), "amendment"),
    "untrue amendment": (amend("operations.max_usd", 900.0, 500.0), "amendment"),
    "plan as SQL cannot read it": (change("study.registered", "plan.generations", 2.0), "invalid_plan"),
    "fingerprint": (change("study.registered", "study_sha256", "0" * 64), "study_file"),
    "reply with no status": (change("model.responded", "status", None), "schema"),
    "two bodies": (change("model.responded", "response_base64", "e30="), "schema"),
    "type": (lambda logged: logged[9].update(type=5), "ambiguous_json"),
    "picked questions": (pick_questions, "missing_event"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_with_a_valid_chain_is_a_violation(honest, tmp_path, name):
    forge, kind = FORGERIES[name]
    forge(logged := events(honest))
    assert kind in violations(audit(rewrite(tmp_path / "forged.jsonl", logged)))


def test_the_disclosure_is_derived_from_the_log(honest):
    found = json.loads(cli("audit", honest, "--json").stdout)
    deviation, *departures = found["deviations"]
    assert {departure["kind"] for departure in departures} == {"departure"}
    assert (found["ok"], found["planned"], found["realized"], deviation["allowed"]) == (True, 4, 3, True)
    assert [events(honest)[seq - 1]["type"] for seq in deviation["events"]] == [
        "model.blocked",
        "unit.dropped",
    ]
    disclosure = cli("audit", honest).stdout.partition("## Deviation disclosure")[2]
    quote = BLOCK.body["error"]["message"]
    for part in ("SIMULATED", "3 of 4 questions", "(q1)", quote, "contingency", events(honest)[-1]["hash"]):
        assert part in disclosure


def test_one_audit_lists_every_finding_and_analyse_repeats_the_verdict(honest, tmp_path):
    logged = events(honest)
    edited = [event for event in logged if event["type"] == "answer.recorded"][:3]
    for event in edited:
        event["data"]["confidence"] = 0.123
    forged = rewrite(tmp_path / "forged.jsonl", logged)
    found = json.loads(cli("audit", forged, "--json", status=1).stdout)["deviations"]
    assert sorted(d["events"] for d in found if not d["allowed"]) == [[event["seq"]] for event in edited]
    assert not analyse(forged).sound
    assert "AUDIT FAILED" in cli("analyse", forged, status=1).stdout[:400]


def test_a_line_that_two_parsers_read_differently_is_a_violation(honest, tmp_path):
    def repeat_key(line):
        return line.replace(b'"normal":', b'"answer":"Lyon","normal":')

    assert "ambiguous_json" in violations(
        audit(rewrite(tmp_path / "forged.jsonl", events(honest), repeat_key))
    )


def test_a_stopped_study_cannot_lose_a_finished_question(tmp_path):
    with pytest.raises(RunStopped):
        run_study(ledger := tmp_path / "study.jsonl", small_plan(tmp_path), sandbox=True, limit=2)
    stop_study(ledger, "[Enough](http://127.0.0.1) <b>\n# now")
    assert r"\[Enough\](http://127.0.0.1) \<b\>\\n\# now" in audit(ledger).disclosure
    remove("unit.finished")(logged := events(ledger))
    assert violations(audit(rewrite(ledger, logged))) == {"missing_event"}


def test_a_cut_tail_is_unfinished_until_a_checkpoint_shows_the_cut(honest, tmp_path):
    (note := tmp_path / "end.note").write_text(checkpoint(honest, None), encoding="utf-8")
    lines = honest.read_bytes().splitlines(keepends=True)
    cut = tmp_path / "cut.jsonl"
    for length in range(2, len(lines)):
        cut.write_bytes(b"".join(lines[:length]) + lines[length][:40])
        assert (audit(cut).ok, audit(cut).state) == (True, "unfinished"), length
    assert violations(audit(cut, checkpoints=[note])) == {"checkpoint"}


def test_a_broken_chain_is_a_violation_and_is_not_analysed(honest, tmp_path):
    (broken := tmp_path / "broken.jsonl").write_bytes(
        honest.read_bytes().replace(b'"agent":1', b'"agent":2', 1)
    )
    assert violations(audit(broken)) == {"broken_chain"}
    assert cli("analyse", broken, status=1).stdout == ""


def test_a_ledger_with_no_plan_is_told_which_checks_did_not_apply(tmp_path):
    with Ledger(path := tmp_path / "notes.jsonl") as ledger:
        ledger.append("run.note", {"text": "hello"})
    found = audit(path)
    assert (found.ok, found.planned) == (True, None)
    assert "re-execution of the study (no plan is registered)" in found.disclosure


def test_a_users_own_events_are_disclosed_and_allowed_and_the_audit_writes_nothing(honest, tmp_path):
    (path := tmp_path / "copy.jsonl").write_bytes(honest.read_bytes())
    cli("append", path, "note.added", input='{"text": "checked"}')
    assert [(d.kind, d.allowed) for d in incidents(audit(path))][1:] == [("added_events", True)]
    assert list(tmp_path.iterdir()) == [path]
