"""Simulated ledgers and plans of format 1, which every later version must read with the same results.

The contagion run was paused, killed, torn and amended on its way. `killed` and `amended` are a user's study,
`recorded` is a recorded program and `imported` an import. Never regenerate these files.
"""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from support import cli, events
from support.stored_results import assert_keeps, digest, stored

from studyledger.analyses import analyse, audit
from studyledger.ledger import run_study, verify
from studyledger.replay import open_tables

HERE = Path(__file__).parent


@pytest.fixture(params=["contagion", "peer-review", "killed", "amended", "recorded", "imported"])
def ledger(request, tmp_path):
    for file in HERE.glob(f"{request.param}.*"):
        shutil.copy(file, tmp_path)
    return tmp_path / f"{request.param}.jsonl"


def study_of(ledger):
    return file if (file := ledger.with_suffix(".py")).exists() else None


def test_it_verifies_to_the_same_head(ledger):
    found, wanted = verify(ledger), stored(ledger, "audit")
    assert (found.ok, found.events, found.head) == (True, wanted["events"], wanted["head"])


def test_it_replays_into_the_same_rows(ledger):
    wanted = stored(ledger, "tables")
    with open_tables(ledger, study=study_of(ledger)) as db:
        db.execute("SET TimeZone = 'UTC'")
        assert {table: digest(db, table, each["columns"]) for table, each in wanted.items()} == wanted


def test_it_passes_its_audit_with_the_same_deviations(ledger):
    found, wanted = (
        audit(ledger, study=study_of(ledger), checkpoints=list(ledger.parent.glob("*.checkpoint"))),
        stored(ledger, "audit"),
    )
    assert found.ok
    # These plans are small variants of the published ones, which release 0.1.0 did not say.
    found = replace(found, deviations=tuple(d for d in found.deviations if d.kind != "departure"))
    assert len(found.deviations) == len(wanted["deviations"])
    assert_keeps(asdict(found), wanted)


@pytest.mark.parametrize(
    "ledger", ["contagion", "peer-review", "killed", "amended", "imported"], indirect=True
)
def test_it_gives_the_same_results(ledger):
    assert_keeps(analyse(ledger, study=study_of(ledger)).model_dump(mode="json"), stored(ledger, "analysis"))


@pytest.mark.parametrize("ledger", ["contagion", "peer-review", "amended"], indirect=True)
def test_its_plan_file_still_means_the_registered_plan(ledger):
    before, own = ledger.read_bytes(), ["--study", study_of(ledger)] if study_of(ledger) else []
    cli("run", ledger, "--plan", ledger.with_suffix(".toml"), "--sandbox", *own)
    assert ledger.read_bytes() == before


@pytest.mark.parametrize("ledger", ["killed"], indirect=True)
def test_a_killed_run_is_resumed_and_no_reply_is_asked_for_twice(ledger):
    run_study(ledger, ledger.with_suffix(".toml"), study=study_of(ledger), sandbox=True)
    found = audit(ledger, study=study_of(ledger))
    assert (found.ok, found.state) == (True, "finished")
    assert len(events(ledger, "model.responded")) == 24
