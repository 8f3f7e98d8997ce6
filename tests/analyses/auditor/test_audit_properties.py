"""Over ledgers of both studies: forgeries are flagged, and honest accidents never are."""

import os
import random
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import events
from support.runs import rewrite, small_plan, violations

from studyledger.analyses import audit
from studyledger.ledger import checkpoint, run_study, stop_study
from studyledger.replay import open_tables
from studyledger.schemas import RunStopped
from studyledger.schemas.peer_review.plan import PeerReviewPlan

SCALE = 20 if os.environ.get("STUDYLEDGER_LONG") else 1
ANALYSED = {
    "contagion": ["answers", "exposures", "claims", "units"],
    "peer-review": [
        "licences",
        "reviews",
        "review_scores",
        "context_reviews",
        "ratings",
        "conflicts",
        "units",
    ],
}
QUICK = {"backoff_seconds": 0, "max_backoff_seconds": 0, "retries": 30, "max_calls": 1000, "max_usd": 1000}


def troubled_plan(study, folder, seed=0):
    if study == "contagion":
        sandbox = {"seed": seed, "block": ["q1"], "refuse": ["q3"], "fault_rate": 0.15}
        return small_plan(folder, n=5, sandbox=sandbox, operations={**QUICK, "concurrency": 4})
    rates = dict.fromkeys(["conflict_rate", "rate_limit_rate", "lost_reply_rate", "fault_rate"], 0.12)
    return PeerReviewPlan(
        seed=seed,
        reviewers=["a", "b", "c"],
        licences_per_session=3,
        sandbox={"seed": seed, **rates},
        operations=QUICK,
    )


def analysed_values(path, study):
    with open_tables(path, rebuild=True) as db:
        # A conflict's reason is the platform's raw reply, which only a checkpoint can vouch for.
        columns = "COLUMNS(lambda name: name NOT IN ('seq', 'reply_seq', 'reason'))"
        return [
            sorted(map(repr, db.sql(f"SELECT {columns} FROM {table}").fetchall()))
            for table in ANALYSED[study]
        ]


@pytest.fixture(
    scope="module", params=[(study, end) for study in ANALYSED for end in ("finished", "stopped")], ids=str
)
def honest(request, tmp_path_factory):
    (study, end), folder = request.param, tmp_path_factory.mktemp("honest")
    path, plan = folder / "study.jsonl", troubled_plan(request.param[0], folder)
    with pytest.raises(RunStopped):
        run_study(path, plan, sandbox=True, limit=4)
    run_study(path, plan, sandbox=True) if end == "finished" else stop_study(path, "Enough")
    (note := folder / "end.note").write_text(checkpoint(path, None), encoding="utf-8")
    assert violations(audit(path, checkpoints=[note])) == set()
    values = analysed_values(path, study)
    return study, path, lambda forged: analysed_values(forged, study) == values, note


def leaves(value):
    for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(inner) if isinstance(inner, dict | list) and inner else [(value, name)]


def forge(logged, how, chance):
    """Change one event after the registration. Each type is as likely as any other."""
    type = chance.choice(sorted({event["type"] for event in logged[2:]}))
    place = chance.choice([i for i, event in enumerate(logged) if event["type"] == type])
    event = logged[place]
    if how == "remove":
        del logged[place]
    elif how == "edit" and event["data"]:
        table, name = chance.choice(list(leaves(event["data"])))
        old = table[name]
        table[name] = (
            old + "x" if isinstance(old, str) else not old if isinstance(old, bool) else 1 + (old == 1)
        )
    else:
        copy = deepcopy(event)
        if how == "insert":
            copy["key"] = chance.choice([None, f"{event['key']}0", chance.choice(logged)["key"]])
        logged.insert(chance.randrange(2, len(logged) + 1), copy)


@settings(max_examples=50 * SCALE)
@given(how=st.sampled_from(["edit", "edit", "remove", "repeat", "insert"]), seed=st.integers(0, 2**32))
def test_a_change_to_an_analysed_value_is_flagged_and_a_checkpoint_catches_the_rest(honest, how, seed):
    _, path, has_the_same_values, note = honest
    forge(logged := events(path), how, random.Random(seed))
    found = violations(audit(forged := rewrite(note.with_name("forged.jsonl"), logged), checkpoints=[note]))
    assert found
    if found == {"checkpoint"}:
        assert has_the_same_values(forged)


@pytest.mark.parametrize("study", ANALYSED)
@pytest.mark.parametrize("seed", range(2 * SCALE))
def test_an_honest_ledger_never_gets_a_violation(tmp_path, study, seed):
    """A crash at any moment leaves a prefix of the file, so each round cuts the last run short."""
    chance, path, plan = random.Random(seed), tmp_path / "study.jsonl", troubled_plan(study, tmp_path, seed)
    run_study(path, plan, sandbox=True, register_only=True)
    for _ in range(4):
        before = path.stat().st_size
        run_study(path, plan, sandbox=True)
        assert violations(audit(path)) == set()
        os.truncate(path, chance.randrange(before, (before + path.stat().st_size) // 2))
        assert violations(audit(path)) == set()
    stop_study(path, "Enough") if seed % 2 else run_study(path, plan, sandbox=True)
    assert violations(audit(path)) == set()
