"""A ledger that reuses the outcomes of an earlier one."""

from pathlib import Path

import pytest
from support import events
from support.own_studies import write_study
from support.runs import BLOCK, Provider, error, rewrite, small_plan, violations

from studyledger.analyses import audit
from studyledger.ledger import run_study, status
from studyledger.replay import open_tables
from studyledger.schemas import InputError, RunStopped
from studyledger.schemas.peer_review.plan import PeerReviewPlan


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old.jsonl"


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new.jsonl"


def test_blocks_are_reused_and_what_they_skipped_is_not_paid_for(tmp_path, old, new, provide):
    provider = provide(Provider(lambda step, n: BLOCK if step == "answer/q1/0/0" else None))
    run_study(old, small_plan(tmp_path, operations={"concurrency": 1}))
    paid = len(provider.steps)
    run_study(new, small_plan(tmp_path, generations=3), earlier=old, reason="One more generation")
    assert sorted(provider.steps[paid:]) == [
        f"answer/{q}/2/{agent}" for q in ("q0", "q2") for agent in range(3)
    ]
    found = audit(new, earlier=old)
    assert (found.ok, found.realized, status(new).calls, status(new).reused_calls) == (True, 2, 6, 13)
    assert "generations from 2 to 3" in found.disclosure
    assert found.summary.startswith("DERIVED")
    with open_tables(new) as db:
        assert db.sql("SELECT sum(cost_usd) FROM model_calls WHERE reused").fetchall() == [(0,)]


def test_a_plan_that_the_provider_refused_is_rescued(tmp_path, old, new, provide):
    provider = provide(Provider(lambda step, n: error(401)))
    with pytest.raises(RunStopped):
        run_study(old, small_plan(tmp_path))
    provider.script = lambda step, n: None
    run_study(new, small_plan(tmp_path, model={"temperature": 0.2}), earlier=old, reason="Refused")
    assert (audit(new, earlier=old).ok, audit(new).realized) == (True, 3)


def test_a_judge_is_added_under_the_same_seed_and_a_changed_default_holds(tmp_path, old, new):
    ask = "reply = await run.ask(f'a/{n}', str(run.draw(f'{n}', range(999))))"
    run_study(old, study=write_study(tmp_path, ask), sandbox=True)
    study = write_study(tmp_path, f"{ask}\nawait run.ask(f'judge/{{n}}', reply.text)", n=7)
    with pytest.raises(InputError, match="simulated, for life"):
        run_study(new, study=study, earlier=old, reason="A judge")
    run_study(new, study=study, earlier=old, reason="A judge", sandbox=True)
    assert (status(new).calls, status(new).reused_calls) == (8, 6)


def test_a_resume_needs_the_earlier_ledger(tmp_path, old, new):
    run_study(old, plan := small_plan(tmp_path), sandbox=True)
    run_study(new, plan, earlier=old, reason="Again", sandbox=True, register_only=True)
    moved = old.rename(tmp_path / "moved.jsonl")
    with pytest.raises(InputError, match="Name it with --from"):
        run_study(new, sandbox=True)
    run_study(new, earlier=moved, sandbox=True)
    assert status(new).calls == 0


def test_the_earlier_ledger_exposes_a_reply_that_was_swapped_or_asked_for_again(tmp_path, old, new):
    run_study(old, plan := small_plan(tmp_path), sandbox=True)
    run_study(new, plan, earlier=old, reason="Again", sandbox=True)
    logged = events(new)
    next(e for e in logged if e["type"] == "model.responded")["data"]["response"]["id"] = "another"
    forged = rewrite(tmp_path / "forged.jsonl", logged)
    assert (violations(audit(forged)), violations(audit(forged, earlier=old))) == (set(), {"derived"})
    assert violations(audit(new, earlier=forged)) == {"derived"}
    logged = events(new)
    for event in logged:
        event["data"].pop("reused", None)
    assert "made again" in audit(rewrite(forged, logged), earlier=old).disclosure


def test_a_request_that_had_an_effect_is_reused_and_never_repeated(tmp_path, old, new):
    values = {"seed": 1, "reviewers": ["a", "b"], "licences_per_session": 3}
    run_study(old, PeerReviewPlan(**values), sandbox=True)
    run_study(
        new, PeerReviewPlan(**values, analysis={"alpha": 0.01}), earlier=old, reason="Alpha", sandbox=True
    )
    assert all(event["data"]["reused"] for event in events(new, "http.requested"))
    assert violations(audit(new, earlier=old)) == set()
    other = PeerReviewPlan(**values, platform={"request": {"context_size": "size"}})
    with pytest.raises(InputError, match="not sent again"):
        run_study(tmp_path / "third.jsonl", other, earlier=old, reason="A field", sandbox=True)


def test_a_reply_cannot_be_swapped_by_leaving_out_its_mark_nor_a_difference_be_hidden(tmp_path, old, new):
    run_study(old, small_plan(tmp_path, n=1), sandbox=True)
    run_study(new, small_plan(tmp_path, n=1, generations=3), earlier=old, reason="More", sandbox=True)
    logged = events(new)
    reply = next(e for e in logged if e["type"] == "model.responded")["data"]
    reply["response"]["id"] = "another"
    del reply["reused"]
    assert "derived" in violations(audit(rewrite(tmp_path / "forged.jsonl", logged), earlier=old))
    logged = events(new)
    logged[1]["data"]["derived"]["changes"] = []
    found = audit(rewrite(tmp_path / "forged.jsonl", logged), earlier=old)
    assert (found.ok, "leave out generations" in found.disclosure) == (False, True)


def test_what_an_unfinished_derived_ledger_did_not_reach_is_not_paid_for_again(tmp_path, old, new):
    run_study(old, plan := small_plan(tmp_path), sandbox=True)
    with pytest.raises(RunStopped):
        run_study(new, plan, earlier=old, reason="Again", sandbox=True, limit=1)
    run_study(third := tmp_path / "third.jsonl", plan, earlier=new, reason="And again", sandbox=True)
    assert (status(third).calls, audit(third, earlier=new).ok) == (0, True)
    old.unlink()
    with pytest.raises(InputError, match="Put that ledger beside it"):
        audit(third, earlier=new)


@pytest.mark.parametrize(("operations", "cap"), [("concurrency = 2", 45), ("max_calls = 15", 15)])
def test_a_cap_grows_with_the_study_unless_it_was_given(tmp_path, old, new, operations, cap):
    (plan := tmp_path / "plan.toml").write_text(f"[operations]\n{operations}")
    options = {"sandbox": True, "register_only": True}
    run_study(old, plan, study=write_study(tmp_path, n=1), **options)
    run_study(new, study=write_study(tmp_path, n=3), earlier=old, reason="More", **options)
    assert events(new)[1]["data"]["plan"]["operations"]["max_calls"] == cap


def test_keys_that_plans_have_gained_since_the_first_release_are_no_difference(new):
    old = Path(__file__).parents[2] / "format1" / "contagion.jsonl"
    run_study(new, earlier=old, reason="Again", sandbox=True, register_only=True)
    assert events(new)[1]["data"]["derived"]["changes"] == ["the protocol from version 1 to 2"]
    assert violations(audit(new, earlier=old)) == set()
