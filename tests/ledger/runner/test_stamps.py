"""The timestamps of a run, with OpenSSL as the authority, and what the audit makes of them."""

from base64 import b64decode, b64encode
from functools import partial

import pytest
from support import events
from support.authority import Authority
from support.runs import rewrite, violations
from support.trials import Trials

from studyledger import analyses
from studyledger.ledger import run_study, stop_study
from studyledger.ledger.checkpoints.timestamps import query, seed_of
from studyledger.ledger.sandbox.server import serve
from studyledger.ledger.study.code import open_study
from studyledger.ledger.study.plans import read_plan
from studyledger.replay import open_tables
from studyledger.schemas.errors import InputError, RunStopped


@pytest.fixture
def authority(tmp_path):
    with serve(authority := Authority(tmp_path / "authority"), marked=False) as authority.address:
        yield authority


def run(folder, authority, operations=None, values=None, **options):
    operations = {"timestamp_url": authority.address} if operations is None else operations
    study = Trials(folder).write_plan(operations, **(values or {}))
    study.run(sandbox=True, **options)
    return study.ledger, " ".join(study.said)


audit = partial(analyses.audit, trust_code=True)


def timestamps(found):
    [check] = [check for check in found.checks if check.name == "timestamps"]
    return check


def test_the_registration_the_head_and_the_end_are_stamped_and_the_first_token_gives_the_seed(
    tmp_path, authority
):
    ledger, _ = run(
        tmp_path,
        authority,
        {"timestamp_url": authority.address, "timestamp_minutes": 0.001},
        {"sandbox": {"latency_ms": 500}},
    )
    logged, stamps = events(ledger), events(ledger, "study.stamped")
    types = [event["type"] for event in logged]
    assert len(stamps) > 2 and types[-2:] == ["study.finished", "study.stamped"]
    assert types.index("study.stamped") + 1 == types.index("run.started")
    assert all(authority.verifies(b64decode(s["data"]["token"]), s["data"]["checkpoint"]) for s in stamps)
    seed = seed_of(b64decode(stamps[0]["data"]["token"]))
    assert [logged[1]["data"]["seed"], *(s["data"]["seed"] for s in stamps[:2])] == [None, seed, None]
    with open_tables(ledger) as db:
        assert db.sql("SELECT seed FROM registration").fetchall() == [(seed,)]
    found = audit(ledger, timestamp_roots=[authority.root])
    assert found.status == 0 and timestamps(found).applied
    assert f"registration existed by {stamps[0]['data']['time']}" in found.disclosure
    assert "end is among them" in found.disclosure
    unchecked = audit(ledger)
    assert (
        unchecked.status == 0
        and not timestamps(unchecked).applied
        and "existed by" not in unchecked.disclosure
    )
    assert violations(audit(ledger, timestamp_roots=[Authority(tmp_path / "other").root])) == {"timestamp"}


def test_without_an_address_nothing_is_stamped(tmp_path, authority):
    ledger, _ = run(tmp_path, authority, {})
    assert not events(ledger, "study.stamped") and authority.queries == 0
    assert "timestamp" not in audit(ledger).disclosure


def test_no_call_is_made_until_the_registration_is_stamped(tmp_path, authority):
    authority.answers = 0
    with pytest.raises(RunStopped, match="gave no token: it answered with HTTP 503"):
        run(tmp_path, authority)
    assert not events(tmp_path / "study.jsonl", "run.started") and audit(tmp_path / "study.jsonl").ok
    plan = read_plan(tmp_path / "plan.toml", open_study(None, tmp_path / "trials.py"))[1]
    plan = plan.model_copy(update={"operations": plan.operations.model_copy(update={"timestamp_url": None})})
    with pytest.raises(InputError, match="needs a timestamp_url"):
        run_study(tmp_path / "study.jsonl", plan, trust_code=True, sandbox=True, amend="It is down.")
    authority.answers = 9
    assert audit(run(tmp_path, authority)[0], timestamp_roots=[authority.root]).status == 0


def test_an_authority_that_is_down_later_stops_nothing_and_can_stamp_the_end_afterwards(tmp_path, authority):
    authority.answers = 1
    run(tmp_path, authority, values={"seed": 5}, register_only=True)
    ledger, said = run(tmp_path, authority, values={"seed": 5})
    assert "end is not stamped" in said and events(ledger)[-1]["type"] == "study.finished"
    assert "end is NOT among them" in audit(ledger, timestamp_roots=[authority.root]).disclosure
    authority.answers = 99
    for _ in range(2):
        run(tmp_path, authority, values={"seed": 5})
    assert [stamp["data"]["seed"] for stamp in events(ledger, "study.stamped")] == [None, None]
    assert "end is among them" in audit(ledger, timestamp_roots=[authority.root]).disclosure


def test_a_pause_and_a_stop_are_stamped(tmp_path, authority):
    with pytest.raises(RunStopped):
        run(tmp_path, authority, limit=1)
    stop_study(ledger := tmp_path / "study.jsonl", "Enough.")
    types = [event["type"] for event in events(ledger)]
    assert types[-4:] == ["run.paused", "study.stamped", "study.stopped", "study.stamped"]
    assert audit(ledger, timestamp_roots=[authority.root]).status == 0


@pytest.mark.parametrize(
    ("type", "change", "kinds"),
    [
        ("study.stamped", {"seed": "mine"}, {"timestamp"}),
        ("study.stamped", {"seed": None}, {"chosen_seed"}),
        ("study.stamped", {"time": "2020-01-01T00:00:00Z"}, {"timestamp"}),
        ("study.stamped", {"token": "!"}, {"timestamp"}),
        ("study.stamped", "token of another text", {"timestamp"}),
        ("study.registered", {"seed": "mine"}, {"chosen_seed", "timestamp"}),
        ("rehearsal.passed", {"calls": 0}, {"timestamp"}),
    ],
)
def test_a_rewrite_shows_even_without_the_root(tmp_path, authority, type, change, kinds):
    logged = events(ledger := run(tmp_path, authority, register_only=True)[0])
    if isinstance(change, str):
        change = {"token": b64encode(authority.stamp(query("other").der)).decode()}
    next(event for event in logged if event["type"] == type)["data"] |= change
    assert violations(audit(rewrite(ledger, logged))) == kinds
