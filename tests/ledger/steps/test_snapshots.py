"""A snapshot of the fold saves time, and never changes what a ledger says."""

import os
import pickle

import pytest
from support import events
from support.runs import rewrite, small_plan

from studyledger.analyses import audit
from studyledger.ledger import run_study, status
from studyledger.ledger.steps import history, snapshots
from studyledger.ledger.steps.history import History, read_history
from studyledger.schemas import CheckFailed


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_study(folder / "a.jsonl", small_plan(folder, n=3), sandbox=True)
    return events(folder / "a.jsonl")


@pytest.fixture
def path(tmp_path, logged, monkeypatch):
    """Half of a run, with a snapshot."""
    monkeypatch.setenv("STUDYLEDGER_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(history, "SNAPSHOT_EVENTS", 10)
    read_history(path := rewrite(tmp_path / "a.jsonl", logged[: len(logged) // 2]))
    assert snapshots.load(path)
    return path


def contents(found):
    return {name: value for name, value in vars(found).items() if not callable(value)}


def assert_as_if_read_afresh(path):
    (fresh := History(path, whole=False)).catch_up()
    assert contents(read_history(path)) == contents(fresh)


def test_only_the_new_events_are_read(path, logged, monkeypatch):
    rewrite(path, logged[: len(logged) // 2 + 5])
    assert_as_if_read_afresh(path)
    added = []
    monkeypatch.setattr(History, "add", lambda *event: added.append(event))
    read_history(path)
    assert len(added) == 5


def test_a_run_resumes_from_it(path):
    run_study(path, sandbox=True)
    assert audit(path).ok and status(path).stage == "finished"


def test_it_is_not_used_for_a_ledger_that_was_cut_or_rewritten(path):
    logged = events(path)
    reply = next(event for event in logged if event["type"] == "model.responded")
    reply["data"]["output_tokens"] ^= 1
    assert_as_if_read_afresh(rewrite(path, logged))
    assert_as_if_read_afresh(rewrite(path, logged[:-3]))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_as_if_read_afresh(path)


def test_it_hides_no_damage_to_the_lines_that_it_covers(path):
    path.write_bytes(path.read_bytes().replace(b'"attempt":1', b'"attempt":2', 1))
    with pytest.raises(CheckFailed, match="does not match its bytes"):
        status(path)


def test_a_damaged_one_is_ignored(path):
    file = snapshots._file_of(path)
    file.write_bytes(file.read_bytes().replace(b"contagion", b"contagiom"))
    assert snapshots.load(path) is None
    assert_as_if_read_afresh(path)


def test_it_can_hold_only_data(path):
    content = pickle.dumps(os.getcwd)
    snapshots._file_of(path).write_bytes(snapshots._seal(content) + content)
    assert snapshots.load(path) is None


def test_a_ledger_is_read_without_a_home_folder(path, monkeypatch):
    monkeypatch.setenv("STUDYLEDGER_HOME", str(path / "no folder"))
    assert_as_if_read_afresh(path)


def test_old_ones_are_removed(path, tmp_path):
    for number in range(snapshots.KEPT + 3):
        snapshots.save(tmp_path / f"{number}.jsonl", {})
    assert len(list(snapshots._file_of(path).parent.iterdir())) == snapshots.KEPT
