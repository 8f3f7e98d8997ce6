"""Simulated ledgers of release 0.2.0, which every later version must read with the same results.

They hold version 2 of the contagion and peer-review protocols, an experiment through all four wire formats, a
user's study of several files, a ledger derived from that, and a withheld copy. Never regenerate these files.
"""

from dataclasses import asdict
from pathlib import Path

import pytest
from support.stored_results import assert_keeps, digest, stored

from studyledger.analyses.analysis import examine

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["contagion", "peer-review", "experiment", "own", "derived", "withheld"])
def test_it_gives_the_same_audit_rows_and_results(name):
    ledger = HERE / f"{name}.jsonl"
    with examine(ledger, trust_code=True, checkpoints=list(HERE.glob(f"{name}.checkpoint"))) as found:
        assert found.audit.ok
        assert len(found.audit.deviations) == len(stored(ledger, "audit")["deviations"])
        assert_keeps(asdict(found.audit), stored(ledger, "audit"))
        assert_keeps(found.result.model_dump(mode="json"), stored(ledger, "analysis"))
        wanted = stored(ledger, "tables")
        found.db.execute("SET TimeZone = 'UTC'")
        assert {table: digest(found.db, table, each["columns"]) for table, each in wanted.items()} == wanted
