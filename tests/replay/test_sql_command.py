"""`replay` and `sql` as a user types them, and the files that they write."""

import csv
import io
import json
import subprocess
from decimal import Decimal

import duckdb
import polars as pl
import pytest
from support import STUDYLEDGER, cli
from support.replay_ledgers import append, notes, registered, rows

from studyledger.ledger.study.code import open_study
from studyledger.replay import open_tables
from studyledger.replay.frames import frame, write_table
from studyledger.replay.query import write_result
from studyledger.schemas.errors import InputError

TEXTS = ["=1+1", "+a", "-b", "@c", " =d", "\te", "\r=f", "g\r=h", 'i,"j"\n', "\0\u2028\x1b[2J", "007", "é😀"]
ANSWERS = "SELECT as_text(data -> 'text') AS \"=text\", -seq AS n FROM events WHERE type = 'said'"


@pytest.fixture
def ledger(tmp_path):
    return append(tmp_path / "a.jsonl", *[("said", {"text": text}) for text in TEXTS])


def result(ledger, query, format):
    target = io.BytesIO()
    with open_tables(ledger) as db:
        write_result(db, query, format, target)
    return target.getvalue()


def framed(ledger, query, format):
    with open_tables(ledger) as db:
        write_table(frame(db, query), ledger.with_name("out"), format)
    return ledger.with_name("out").read_bytes()


@pytest.mark.parametrize("write", [result, framed])
def test_csv_holds_no_formula_and_json_and_parquet_are_exact(ledger, write):
    header, *lines = csv.reader(io.StringIO(write(ledger, ANSWERS, "csv").decode(), newline=""))
    assert header == ["'=text", "n"]
    assert [line[0] for line in lines] == [f"'{text}" for text in TEXTS[:7]] + TEXTS[7:]
    assert lines[0][1] == "-2"
    assert [row["=text"] for row in json.loads(write(ledger, ANSWERS, "json"))] == TEXTS
    assert pl.read_parquet(write(ledger, ANSWERS, "parquet"))["=text"].to_list() == TEXTS


def test_json_keeps_every_column_and_digit(ledger):
    query = """SELECT 1 AS a, 2 AS a, 10000000000000000000001 AS big, 0.10000000000000000001 AS fine,
        ['nan'::DOUBLE, '-inf'] AS odd, '{"x":[1]}'::JSON AS j, NULL::JSON AS z, MAP {1: 'b'::BLOB} AS m,
        TIMESTAMP '2027-01-02 03:04:05.000006' AS t, INTERVAL 90 SECOND AS i"""
    assert json.loads(result(ledger, query, "json"), parse_float=Decimal) == [
        {"a": 1, "a_1": 2, "big": 10**22 + 1, "fine": Decimal("0.10000000000000000001")}
        | {"odd": ["NaN", "-Infinity"], "j": {"x": [1]}, "z": None, "m": {"1": "Yg=="}}
        | {"t": "2027-01-02T03:04:05.000006", "i": "0:01:30"}
    ]
    assert json.loads(result(ledger, "FROM events WHERE false", "json")) == []
    assert len(json.loads(result(ledger, "FROM range(3000)", "json"))) == 3000


def test_parquet_on_standard_output_keeps_a_large_sum(ledger):
    query = "SELECT sum(9007199254740993) AS total"
    done = subprocess.run([STUDYLEDGER, "sql", ledger, query, "--format", "parquet"], capture_output=True)
    assert pl.read_parquet(done.stdout)["total"].to_list() == [9007199254740993]


def test_a_table_is_safe_for_a_terminal_and_says_when_it_is_cut(ledger):
    text = result(ledger, ANSWERS, "table").decode()
    assert len(text.splitlines()) == 2 + len(TEXTS)
    assert "\\x00\\u2028\\x1b[2J" in text
    long = result(ledger, "SELECT repeat('x', 500) FROM range(1001)", "table").decode()
    assert "x…\n" in long
    assert "only the first 1000 rows" in long


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM event", "The tables are: events, item_rows, model_calls"),
        ("SELEC 1", "syntax error"),
        (" -- nothing", "empty"),
        ("DELETE FROM events", "cannot be changed"),
        ("SELECT type::INTEGER FROM events", "Could not convert"),
        ("SELECT '\udcff'", "not UTF-8"),
    ],
)
def test_a_wrong_query_gets_a_message(ledger, query, message):
    with pytest.raises(InputError, match=message):
        result(ledger, query, "json")


def test_sql_without_a_query_lists_the_tables(ledger):
    done = cli("sql", ledger)
    assert "model_calls: One attempt at a model call." in done.stdout
    assert "seq, time, type, key, data, hash" in done.stdout
    assert done.stderr == ""


def test_replay_says_what_it_did(ledger, tmp_path):
    assert "a.duckdb: 13 events (13 new)" in cli("replay", ledger).stdout
    with duckdb.connect(tmp_path / "a.duckdb"):
        held = cli("replay", append(ledger, *notes(1)))
    assert "14 events" in held.stdout
    assert "No database file was updated" in held.stderr
    cli("replay", ledger, "--until", 3, "--db", tmp_path / "early.duckdb")
    with duckdb.connect(tmp_path / "early.duckdb") as db:
        assert db.execute("SELECT max(seq) FROM events").fetchone() == (3,)


def test_replay_fails_if_it_cannot_write_the_file_that_was_named(ledger, tmp_path):
    assert "missing" in cli("replay", ledger, "--db", tmp_path / "missing" / "a.duckdb", status=2).stderr


def test_a_broken_chain_has_status_1_and_no_rows(ledger):
    ledger.write_bytes(ledger.read_bytes().replace(b'"007"', b'"008"'))
    done = cli("sql", ledger, "FROM events", status=1)
    assert done.stdout == ""
    assert "line 12 is bad" in done.stderr


def test_only_a_simulated_ledger_gets_the_notice(ledger):
    append(ledger, ("said", {"quote": {"simulated": True}, "simulated": "true"}))
    append(ledger, ("model.failed", {"simulated": True}))  # a sandbox that a real run turned away
    assert cli("sql", ledger, "SELECT 1").stderr == ""
    open_tables(append(ledger, ("model.responded", {"simulated": True}))).close()
    done = cli("sql", append(ledger, *notes(1)), "SELECT 1 AS a", "--format", "csv")
    assert done.stdout == "a\n1\n"
    assert "simulated" in done.stderr


def study_file(path, tables):
    path.write_text(
        "from studyledger.ledger import Study\n"
        "from studyledger.schemas.plan import Plan\n"
        "async def protocol(run, plan): ...\n"
        f"study = Study('mine', Plan, protocol)\nTABLES = {tables!r}\n"
    )
    return path


def test_a_users_views_come_from_the_file_that_is_named(ledger, tmp_path, capsys):
    tables = (
        "/* a; */ CREATE MACRO m() AS {}; -- b\ncreate view mine AS SELECT m(); COMMENT ON VIEW mine IS 'x';"
    )
    file = study_file(tmp_path / "mine.py", tables.format(1))
    append(ledger, registered("mine", study_sha256=open_study(None, file).sha256))
    assert rows(ledger, "FROM mine", study=file) == [(1,)]
    assert capsys.readouterr().err == ""
    assert rows(ledger, "FROM mine", study=study_file(file, tables.format(22))) == [(22,)]
    assert "fingerprint differs" in capsys.readouterr().err
    append(ledger, ("study.amended", {"study_sha256": open_study(None, file).sha256}))
    assert rows(ledger, "FROM mine", study=file) == [(22,)]
    assert capsys.readouterr().err == ""
    assert rows(ledger, "FROM model_calls") == []
    with pytest.raises(InputError, match="--study"):
        result(ledger, "FROM mine", "csv")


@pytest.mark.parametrize(
    "tables", ["CREATE TABLE mine AS FROM events", "DELETE FROM events", "CREATE VIEW mine AS FROM nowhere"]
)
def test_a_users_sql_can_only_define_views(ledger, tmp_path, tables):
    open_tables(ledger).close()
    with pytest.raises(InputError, match=r"mine\.py: .*TABLES"):
        open_tables(ledger, study=study_file(tmp_path / "mine.py", tables))
    assert rows(ledger, "SELECT count(*) FROM events") == [(13,)]
