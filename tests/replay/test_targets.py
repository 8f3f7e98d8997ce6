"""No query replaces a ledger, and none installs an extension by itself."""

import io
import os

import duckdb
import polars as pl
import pytest
from support import cli
from support.replay_ledgers import append, notes

from studyledger.replay import open_tables
from studyledger.replay.frames import frame, write_table
from studyledger.replay.query import write_result
from studyledger.schemas.errors import InputError


@pytest.fixture(autouse=True)
def ledgers(tmp_path, monkeypatch):
    """They must be as they were when the test ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "runs/deep").mkdir(parents=True)
    names = ["a.jsonl", "it's é.jsonl", "tmp_out.csv", "runs/deep/b.jsonl"]
    before = {name: append(tmp_path / name, *notes(1)).read_bytes() for name in names}
    os.symlink("a.jsonl", "soft.json")
    os.link("a.jsonl", "hard.json")
    (tmp_path / "out.csv").write_text("n\n1\n")
    yield
    assert {name: (tmp_path / name).read_bytes() for name in names} == before


def run(query, format="csv"):
    with open_tables("a.jsonl", rebuild=True) as db:
        write_result(db, query, format, out := io.BytesIO())
    return out.getvalue().decode()


@pytest.mark.parametrize(
    "query",
    [
        "copy events to a.jsonl",
        'COPY events (seq) TO "a.jsonl" CSV HEADER',
        "SELECT 'é'; COPY (SELECT 'é)') /* ( */ TO -- \n 'it''s é.jsonl' (FORMAT csv); SELECT 1",
        "COPY (FROM read_csv('out.csv')) TO $$./a.jsonl$$",
        "COPY events TO '~/a.jsonl'",
        "COPY events TO 'file://{folder}/a.jsonl'",
        "COPY events TO 'a.'\n'jsonl'",
        "COPY events TO 'soft.json' (USE_TMP_FILE false)",
        "COPY events TO 'hard.json' (USE_TMP_FILE false)",
        "COPY events TO 'out.csv'",
        "COPY (PIVOT events ON type) TO 'a.jsonl'",
        "SET VARIABLE name = 'a'; COPY events TO (getvariable('name') || '.jsonl')",
        "WITH done AS (COPY events TO 'a.jsonl') FROM done",
        "EXPLAIN ANALYZE COPY events TO 'a.jsonl'",
        "PREPARE save AS COPY events TO $1; EXECUTE save('a.jsonl')",
        "COPY events TO 'runs' (PARTITION_BY type, OVERWRITE)",
        "EXPORT DATABASE 'runs'",
        "EXPORT DATABASE memory TO 'runs'",
        "ATTACH 'a.jsonl' AS a (TYPE duckdb); CREATE TABLE a.t AS SELECT 1",
        "PRAGMA enable_profiling = 'json'; SET profiling_output = 'soft.json'; SELECT 1",
        "SET log_query_path = 'a.jsonl'; SELECT 1",
        "CALL enable_logging(storage_path = 'tmp_out.csv'); SELECT 1",
    ],
)
def test_a_query_that_would_write_over_a_ledger_is_refused(query, tmp_path):
    with pytest.raises(InputError, match=r"ledger|parameter|not a valid DuckDB"):
        run(query.format(folder=tmp_path))


def test_the_command_says_so_in_one_line():
    done = cli("sql", "a.jsonl", "COPY (SELECT 1) TO 'a.jsonl'", status=2)
    assert done.stderr.splitlines() == [
        "studyledger: a.jsonl is a ledger, and a ledger is never replaced. Choose another name."
    ]


def test_other_files_can_be_written_and_written_again(tmp_path):
    for _ in range(2):
        run("COPY (FROM read_json('a.jsonl') SELECT seq) TO 'new.csv'; COPY events TO 'events.jsonl'")
    run("EXPORT DATABASE 'export'; ATTACH 'mine.duckdb'; CREATE TABLE mine.t AS FROM events")
    assert (tmp_path / "new.csv").read_text() == "seq\n1\n2\n"
    assert (tmp_path / "export/events.csv").exists()
    assert run("SET threads = 1; SET TimeZone = 'UTC'; SELECT 1 AS copy, 'a' SIMILAR TO 'a' AS b") == (
        "copy,b\n1,true\n"
    )
    assert "Total Time" in run("EXPLAIN ANALYZE FROM events")


def test_the_python_helpers_spare_ledgers_too():
    with pytest.raises(InputError, match="is a ledger"):
        write_table(pl.DataFrame({"a": [1]}), "a.jsonl", "csv")
    with open_tables("a.jsonl") as db, pytest.raises(InputError, match="is a ledger"):
        frame(db, "COPY events TO 'a.jsonl'")


@pytest.mark.parametrize("rebuild", [False, True])
def test_no_query_installs_an_extension_by_itself(rebuild, tmp_path):
    with open_tables("a.jsonl", rebuild=rebuild) as db:
        db.execute("SET autoinstall_extension_repository = ?", [str(tmp_path / "repository")])
        with pytest.raises(duckdb.Error, match="excel") as refused:
            db.execute("FROM read_xlsx('a.xlsx')")
    assert "repository" not in str(refused.value).replace(str(tmp_path), "")
