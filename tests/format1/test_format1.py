"""Simulated ledgers and plans of format 1, which every later version must read with the same results.

The contagion run was paused, killed, torn and amended on its way. Never regenerate these files.
"""

import json
import shutil
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

import pytest
from support import cli

from studyledger.analyses import analyse, audit
from studyledger.ledger import verify
from studyledger.replay import open_tables

HERE = Path(__file__).parent


@pytest.fixture(params=["contagion", "peer-review"])
def ledger(request, tmp_path):
    for file in HERE.glob(f"{request.param}.*"):
        shutil.copy(file, tmp_path)
    return tmp_path / f"{request.param}.jsonl"


def stored(ledger, part):
    return json.loads(ledger.with_suffix(".results.json").read_bytes())[part]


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
    with open_tables(ledger) as db:
        db.execute("SET TimeZone = 'UTC'")
        assert {table: digest(db, table, each["columns"]) for table, each in wanted.items()} == wanted


def test_it_passes_its_audit_with_the_same_deviations(ledger):
    found, wanted = (
        audit(ledger, checkpoints=list(ledger.parent.glob("*.checkpoint"))),
        stored(ledger, "audit"),
    )
    assert found.ok
    assert len(found.deviations) == len(wanted["deviations"])
    assert_keeps(asdict(found), wanted)


def test_it_gives_the_same_results(ledger):
    assert_keeps(analyse(ledger).model_dump(mode="json"), stored(ledger, "analysis"))


def test_its_plan_file_still_means_the_registered_plan(ledger):
    before = ledger.read_bytes()
    cli("run", ledger, "--plan", ledger.with_suffix(".toml"), "--sandbox")
    assert ledger.read_bytes() == before
