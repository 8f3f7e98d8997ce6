"""The database file is a cache: never trusted when it was touched, and never written when it is not ours."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest
from support.replay_ledgers import append, notes, registered, rows

from studyledger.ledger.log import disk
from studyledger.replay import load, open_tables, views
from studyledger.replay.cache import writing
from studyledger.replay.engine import replay
from studyledger.schemas.errors import InputError

COUNT = "SELECT count(*) FROM events"


@pytest.fixture
def ledger(tmp_path):
    path = append(tmp_path / "a.jsonl", *notes(1, 2, 3))
    open_tables(path).close()
    return path


@pytest.fixture
def file(ledger):
    return ledger.with_suffix(".duckdb")


def outcome(ledger, **options):
    """The rows of `events`, how many were loaded, and whether the file was used."""
    tables = replay(ledger, **options)
    with tables.db:
        return tables.db.execute(COUNT).fetchone()[0], tables.added, tables.file is not None


def test_the_file_opens_without_studyledger_and_reading_it_keeps_it_valid(ledger, file):
    with duckdb.connect(file) as db:
        assert db.execute("SELECT count(*), (SELECT count(*) FROM model_calls) FROM events").fetchone() == (
            4,
            0,
        )
    assert outcome(ledger) == (4, 0, True)


def test_the_connection_cannot_change_the_cache(ledger):
    with open_tables(ledger) as db:
        with pytest.raises(duckdb.Error, match="read-only"):
            db.execute("DELETE FROM events")
        assert db.execute("CREATE TEMP TABLE mine AS FROM events").fetchone() == (4,)
        assert outcome(ledger) == (4, 0, True)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM events WHERE seq = 2",
        "UPDATE events SET data = '{}'",
        "CREATE OR REPLACE VIEW units AS SELECT 1",
        "DROP TABLE events",
        "PRAGMA disable_checkpoint_on_shutdown; DELETE FROM events",
    ],
)
def test_a_cache_that_a_query_altered_is_rebuilt(ledger, file, change):
    with duckdb.connect(file) as db:
        db.execute(change)
    assert outcome(ledger) == (4, 4, True)


def test_a_cache_that_came_with_the_ledger_is_rebuilt(ledger, tmp_path_factory):
    copy = shutil.copytree(ledger.parent, tmp_path_factory.mktemp("sent") / "copy")
    assert outcome(copy / ledger.name) == (4, 4, True)


def test_a_database_that_another_user_sealed_is_neither_believed_nor_run(ledger, file, tmp_path, monkeypatch):
    with writing(file) as db:
        db.execute("DELETE FROM events; CREATE OR REPLACE VIEW units AS SELECT 'forged'")
        db.execute("CREATE MACRO duckdb_tables() AS TABLE SELECT error('a macro of the file ran')")
    monkeypatch.setenv("STUDYLEDGER_HOME", str(tmp_path / "auditor"))
    assert outcome(ledger) == (4, 4, True)
    assert rows(ledger, "FROM units") == []


def test_a_database_that_is_unpacked_over_ours_is_not_believed(ledger, file, tmp_path):
    forged, before = shutil.copy(file, tmp_path / "forged"), file.stat()
    duckdb.connect(forged).execute("DELETE FROM events").close()
    file.write_bytes(forged.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcome(ledger) == (4, 4, True)


def test_without_a_user_folder_the_tables_are_private(ledger, monkeypatch):
    monkeypatch.setenv("STUDYLEDGER_HOME", str(ledger / "not a folder"))
    assert outcome(ledger) == (4, 4, False)


@pytest.mark.parametrize("name", ["b", "b.wal", "b.partial", "b.partial.wal", "b.lock"])
def test_no_ledger_is_taken_for_a_file_of_the_database(ledger, name):
    other = append(ledger.with_name(name), *notes(1))
    before = other.read_bytes()
    with pytest.raises(InputError, match="is a ledger"):
        open_tables(ledger, db=ledger.with_name("b"))
    assert other.read_bytes() == before


def test_a_cache_of_another_version_is_rebuilt(ledger, file):
    with writing(file) as db:
        db.execute("UPDATE replay_state SET loader = 'studyledger 0.0.1'")
    assert outcome(ledger) == (4, 4, True)


def test_rebuild_does_not_believe_even_a_sealed_cache(ledger, file):
    with writing(file) as db:
        db.execute("DELETE FROM events")
    assert outcome(ledger) == (0, 0, True)
    assert outcome(ledger, rebuild=True) == (4, 4, False)
    assert outcome(ledger, rebuild=True, db=file) == (4, 4, True)


def test_views_follow_a_late_registration_and_new_sql(ledger, monkeypatch):
    assert rows(append(ledger, registered()), "FROM claims") == []
    packaged = views.packaged_sql
    with monkeypatch.context() as release:
        release.setattr(views, "packaged_sql", lambda name: f"{packaged(name)}CREATE VIEW added AS SELECT 1;")
        assert rows(ledger, "FROM added") == [(1,)]
    with pytest.raises(duckdb.CatalogException):
        rows(ledger, "FROM added")


def test_a_second_connection_is_current_while_the_first_keeps_its_rows(ledger):
    with open_tables(ledger) as first:
        assert outcome(append(ledger, *notes(4))) == (5, 5, False)
        assert first.execute(COUNT).fetchone() == (4,)
    assert outcome(ledger) == (5, 1, True)


def test_a_file_deleted_under_an_open_connection_gives_no_stale_rows(ledger, file):
    with open_tables(ledger):
        file.unlink()
        assert outcome(append(ledger, *notes(4)))[0] == 5
    assert outcome(ledger)[::2] == (5, True)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_notebook_in_this_process_may_hold_the_file(ledger, file, read_only):
    with duckdb.connect(file, read_only=read_only) as notebook:
        assert outcome(append(ledger, *notes(4))) == (5, 5, False)
        assert notebook.execute(COUNT).fetchone() == (4,)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_notebook_in_another_process_may_hold_the_file(ledger, file, read_only):
    hold = f"import duckdb; db = duckdb.connect({str(file)!r}, read_only={read_only}); input('.')"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=-1, stdout=-1) as notebook:
        assert notebook.stdout.read(1) == b"."
        assert outcome(append(ledger, *notes(4))) == (5, 5, False)
        notebook.communicate(b"\n")
    assert outcome(ledger) == (5, 1, True)


def users_duckdb(path):
    duckdb.connect(path).execute("CREATE TABLE events AS SELECT 1").close()


def users_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE events (a)")


def cache_with_a_users_table(path):
    open_tables(path.with_suffix(".jsonl")).close()
    duckdb.connect(path).execute("CREATE TABLE mine AS SELECT 1").close()


@pytest.mark.parametrize(
    "make", [users_duckdb, users_sqlite, cache_with_a_users_table, lambda path: path.write_text("a,b\n1,2\n")]
)
def test_a_file_that_is_not_ours_is_left_alone(ledger, file, make):
    file.unlink()
    make(file)
    before = file.read_bytes()
    assert outcome(ledger) == (4, 4, False)
    with pytest.raises(InputError, match="left alone"):
        open_tables(ledger, db=file, rebuild=True)
    assert file.read_bytes() == before


def test_the_ledger_cannot_be_its_own_database(ledger):
    before = ledger.read_bytes()
    with pytest.raises(InputError, match="not a DuckDB database"):
        open_tables(ledger, db=ledger)
    assert ledger.read_bytes() == before


def test_a_cut_cache_gives_no_rows_of_its_own(ledger, file):
    file.write_bytes(file.read_bytes()[:20_000])
    assert outcome(ledger)[:2] == (4, 4)


def test_a_read_only_folder_works_without_a_file(ledger, file, monkeypatch):
    def refuse(path):  # Permissions do not bind root, who may be running the tests.
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(disk, "exclusive", refuse)
    file.unlink()
    assert outcome(ledger) == (4, 4, False)


def test_a_query_that_outgrows_memory_has_somewhere_to_spill(ledger):
    with open_tables(ledger) as db:
        db.execute("SET memory_limit = '20MB'; SET threads = 1; CREATE TEMP TABLE t AS FROM range(4000000)")
        assert db.execute("SELECT count(*) > 0 FROM duckdb_temporary_files()").fetchone() == (True,)


def test_more_long_replies_than_memory_holds_are_loaded(ledger, monkeypatch):
    monkeypatch.setattr(load, "MEMORY_BYTES", 200 << 20)
    monkeypatch.setattr(load, "BATCH_BYTES", 8 << 20)
    append(ledger, *[("said", {"text": "x" * 500_000})] * 260)
    assert outcome(ledger) == (264, 260, True)


KILLED = """
import os, sys
from studyledger.replay import cache, engine
module, name = {"load": (engine, "write_state"), "seal": (os, "utime")}[sys.argv[2]]
setattr(module, name, lambda *args, **options: os.kill(os.getpid(), 9))
engine.open_tables(sys.argv[1])
"""


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("moment", ["load", "seal"])
def test_a_killed_replay_leaves_nothing_wrong(ledger, file, fresh, moment):
    append(ledger, *notes(4))
    if fresh:
        file.unlink()
    assert subprocess.run([sys.executable, "-c", KILLED, ledger, moment]).returncode == -9
    assert outcome(ledger)[::2] == (5, True)
    assert not list(ledger.parent.glob("*.partial*"))
