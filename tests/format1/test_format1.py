"""Simulated ledgers and plans of format 1, which every later version must read with the same results.

The contagion run was paused, killed, torn and amended on its way. `killed` and `amended` are a user's study,
`recorded` is a recorded program and `imported` an import. Never regenerate these files.
"""

import json
import shutil
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path

import pytest
from support import cli, events

from studyledger.analyses import analyse, audit
from studyledger.ledger import run_study, verify
from studyledger.replay import open_tables

HERE = Path(__file__).parent


@pytest.fixture(params=["contagion", "peer-review", "killed", "amended", "recorded", "imported"])
def ledger(request, tmp_path):
    for file in HERE.glob(f"{request.param}.*"):
        shutil.copy(file, tmp_path)
    return tmp_path / f"{request.param}.jsonl"


def stored(ledger, part):
    return json.loads(ledger.with_suffix(".results.json").read_bytes())[part]


def study_of(ledger):
    return file if (file := ledger.with_suffix(".py")).exists() else None


def leaves(value, path=""):
    if isinstance(value, dict | list | tuple) and value:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{name}")
    else:
        yield path, [] if value == () else value


def assert_keeps(found, wanted):
    """A later version may add fields. The stored results hold no prose, so it may reword too."""
    found = dict(leaves(found))
    for path, value in leaves(wanted):
        assert found[path] == (pytest.approx(value, abs=1e-7) if isinstance(value, float) else value), path


def digest(db, table, columns):
    fields = ", ".join(f'"{column}"' for column in columns)
    texts = db.execute(f"SELECT json_array({fields})::TEXT FROM {table}").fetchall()
    rows = sorted(repr(json.loads(text, parse_float=lambda x: round(float(x), 9) + 0.0)) for (text,) in texts)
    return {"columns": columns, "rows": len(rows), "sha256": sha256(json.dumps(rows).encode()).hexdigest()}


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
