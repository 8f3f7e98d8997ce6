import random
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support.logfaults import LONG, POWER_MODES, Crash, FaultyDisk, notes, reopen

from studyledger.ledger import Ledger, verify
from studyledger.ledger.log.writer import WriteFailed
from studyledger.replay import open_tables


class LedgerAgainstAList(RuleBasedStateMachine):
    """The model is a list of numbers. A failed append may add any prefix of its batch, and nothing else."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        (self.folder / "disk").mkdir()
        self.patch = pytest.MonkeyPatch()
        self.disk = FaultyDisk(self.patch, self.folder / "disk")
        self.ledger = Ledger(self.folder / "disk" / "a.jsonl")
        self.model, self.issued = [], 0

    def teardown(self):
        self.ledger.close()
        self.patch.undo()
        shutil.rmtree(self.folder)

    def batch(self, size):
        self.issued += size
        return list(range(self.issued - size, self.issued))

    @rule(size=st.integers(1, 4), text=st.text(max_size=200), other_writer=st.booleans())
    def append(self, size, text, other_writer):
        ledger, numbers = Ledger(self.ledger.path) if other_writer else self.ledger, self.batch(size)
        ledger.append_many(("note", {"n": n, "text": text}) for n in numbers)
        self.model += numbers
        if other_writer:
            ledger.close()

    @rule(
        size=st.integers(1, 4),
        fault=st.sampled_from(["crash", "io", "full"]),
        call=st.integers(1, 2),
        again=st.integers(0, 9),
        power=st.sampled_from([None, *POWER_MODES]),
        seed=st.integers(0, 99),
    )
    def crash_and_recover(self, size, fault, call, again, power, seed):
        path, numbers = self.ledger.path, self.batch(size)
        self.disk.arm(fault, call)
        with pytest.raises((Crash, WriteFailed)), self.ledger:
            self.ledger.append_many(("note", {"n": n}) for n in numbers)
        self.disk.arm("crash", again)
        with suppress(Crash):
            Ledger(path).close()
        self.disk.arm()
        if power:
            self.disk.cut_power(power, random.Random(seed))
        self.ledger = reopen(path)
        found = notes(self.ledger.path)
        assert found in [self.model + numbers[:kept] for kept in range(size + 1)]
        self.model = found
        self.append(1, "after the crash", False)

    @rule()
    def replay(self):
        with open_tables(self.ledger.path, db=self.folder / "tables.duckdb") as db:
            rows = db.sql("SELECT (data->>'n')::INT FROM events WHERE type = 'note' ORDER BY seq").fetchall()
        assert [n for (n,) in rows] == self.model

    @invariant()
    def the_file_is_sound_and_holds_the_model(self):
        assert verify(self.ledger.path).ok
        assert notes(self.ledger.path) == self.model


TestLedgerAgainstAList = LedgerAgainstAList.TestCase
TestLedgerAgainstAList.settings = settings(max_examples=60 if LONG else 8, stateful_step_count=12)
