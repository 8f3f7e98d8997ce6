"""The views of what a ledger stores in parts: frozen tables, long texts and conversations."""

import orjson
import pytest
from support import cli, events
from support.replay_ledgers import append, registered, rows, unit
from support.runs import Provider

from studyledger.ledger import run_study
from studyledger.replay import open_tables


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.jsonl"


def frozen(table, id, values):
    return "row.frozen", {"table": table, "id": id, "values": values, "_salt": "x"}, f"{table}/{id}"


def asked(key, request, unit="u", attempt=1, **data):
    return "model.requested", {"attempt": attempt, "request": request, **data, "_unit": unit}, key


def requests(path):
    return [text and orjson.loads(text) for (text,) in rows(path, "SELECT request FROM model_calls")]


def test_a_call_is_known_by_its_unit_too(path):
    append(
        path,
        asked("k", {}, "a", api="gemini", model="g"),
        asked("k", {"model": "m"}, "b", reused=40),
        asked("k", {"model": "m"}, None),
        ("model.responded", {"attempt": 1, "text": "B", "truncated": False, "_unit": "b"}, "k"),
        ("model.responded", {"attempt": 1, "text": "A", "truncated": True, "_unit": "a"}, "k"),
        ("model.responded", {"attempt": 1, "stop_reason": "max_tokens"}, "k"),
    )
    assert rows(path, "SELECT unit, api, requested_model, reply, truncated, reused FROM model_calls") == [
        ("a", "gemini", "g", "A", True, False),
        ("b", "anthropic", "m", "B", False, True),
        (None, "anthropic", "m", None, True, False),
    ]


def test_a_unit_keeps_its_phase_when_it_ends(path):
    inner = unit("started", "a/1", phase=None, _unit="a")
    append(path, unit("started", "a", phase="pilot"), inner, unit("finished", "a"))
    assert rows(path, "SELECT unit, status, phase, parent FROM units") == [
        ("a/1", "started", None, "a"),
        ("a", "finished", "pilot", None),
    ]


def test_references_stand_for_slices_of_stored_text(path):
    text = 'e\u0301😀 "\\\n\0⟦ab:0:1⟧ end'
    append(
        path,
        ("text.stored", {"text": text}, "text/ab"),
        asked("1", {"a": f"⟦ab:0:{len(text)}⟧", "b": ["<⟦ab:1:2⟧⟦ab:4:3⟧> ⟦not one⟧ ⟦", 1.5]}, texts=True),
        asked("2", {"a": "⟦ab:0:99⟧"}),
        asked("3", {"a": "⟦cd:0:1⟧"}, texts=True),
        asked("4", {"a": "⟦ab:0:99⟧"}, texts=True),
    )
    whole = {"a": text, "b": [f"<{text[1:3]}{text[4:7]}> ⟦not one⟧ ⟦", 1.5]}
    assert requests(path) == [whole, {"a": "⟦ab:0:99⟧"}, None, None]


def test_a_conversation_is_put_together_within_its_unit(path):
    def after(key, field="input"):
        return {"continues": {"key": key, "field": field}}

    append(
        path,
        ("text.stored", {"text": "long"}, "text/ab"),
        asked("1", {"input": ["other"]}, "v"),
        asked("1", {"input": ["⟦ab:0:4⟧"]}, texts=True),
        asked("2", {"input": [{"x": None}, "⟦ab:0:4⟧"]}, **after("1")),
        asked("3", {"a": None, "input": ["⟦ab:0:2⟧"], "z": 1}, texts=True, **after("2")),
        asked("4", {"input": [1]}, **after("4")),
        asked("5", {"input": [1]}, **after("4")),
        asked("6", {"input": [1]}, **after("1", "[")),
    )
    second = ["long", {"x": None}, "⟦ab:0:4⟧"]
    found = requests(path)
    assert found[2:] == [{"input": second}, {"a": None, "input": [*second, "lo"], "z": 1}, None, None, None]
    assert list(found[3]) == ["a", "input", "z"]


def test_only_the_requests_that_a_query_reads_are_put_together(path):
    calls = [asked(str(n), {"a": "⟦ab:0:2000000⟧"}, texts=True) for n in range(1000)]
    append(path, ("text.stored", {"text": "x" * 2_000_000}, "text/ab"), *calls)
    with open_tables(path) as db:
        db.execute("SET memory_limit = '200MB'; SET max_temp_directory_size = '0MB'")
        assert len(db.execute("SELECT * EXCLUDE (request) FROM model_calls").fetchall()) == 1000
        one = "SELECT length(request ->> 'a') FROM model_calls WHERE key = '7'"
        assert db.execute(one).fetchall() == [(2_000_000,)]


def test_a_join_copies_no_stored_text_that_its_requests_do_not_hold(path):
    calls = [asked(str(n), {"a": "⟦ab:0:2⟧"}, texts=True) for n in range(3000)]
    append(path, ("text.stored", {"text": "x" * 500_000}, "text/ab"), unit("started", "u"), *calls)
    with open_tables(path) as db:
        db.execute("SET memory_limit = '200MB'; SET max_temp_directory_size = '0MB'")
        for other in ("units USING (unit)", "events USING (seq)", "model_calls USING (key)"):
            query = f"SELECT count(*) FROM model_calls AS a JOIN {other} WHERE (a.request ->> 'a') = 'xx'"
            assert db.execute(query).fetchall() == [(3000,)]
            assert len(db.execute(f"SELECT * FROM model_calls AS a JOIN {other}").fetchall()) == 3000


def test_the_battery_is_read_from_its_rows(path):
    def question(id):
        return frozen("battery", id, {"task_id": id, "question": "?", "answer": "!", "aliases": ["x"]})

    append(path, question("b"), question("a"), ("battery.frozen", {"sha256": "0"}), question("late"))
    assert rows(path, "FROM questions") == [("b", 1, "?", "!", ["x"], 2), ("a", 2, "?", "!", ["x"], 3)]


def test_a_frozen_table_is_a_view_typed_where_its_values_agree(path):
    first = {"id": "1", "text": "007", "n": 1, "x": 1, "ok": True, "mixed": 1, "list": [1], "big": 2**60 + 1}
    second = {"id": "2", "text": None, "n": -2, "x": 0.5, "ok": False, "mixed": "a", "list": 2, "big": 0.5}
    append(path, frozen("items", "1", first))
    assert rows(path, "SELECT x FROM items") == [(1,)]
    append(path, frozen("items", "2", second), frozen("items", "2", first), frozen("other", "1", {}))
    assert [row[0] for row in rows(path, "DESCRIBE items")] == [*first, "seq"]
    assert rows(path, "FROM items") == [
        ("1", "007", 1, 1.0, True, "1", "[1]", str(2**60 + 1), 2),
        ("2", None, -2, 0.5, False, "a", "2", "0.5", 3),
    ]
    assert rows(path, 'SELECT "table", id, position FROM item_rows')[1:] == [
        ("items", "2", 2),
        ("other", "1", 1),
    ]


def test_any_name_stays_text_and_hides_nothing(path):
    names = ["Events", "claims", "a", "A", "", '"; DROP TABLE events; --', "it's $$ {0}", "a\0b", "seq", "id"]
    names += ["a.b/~0", "values", "table", "0", "*", "-", "?", "duckdb_views", "item_rows", "名前"]
    values = {name: number for number, name in enumerate(names)}
    append(path, registered(), *(frozen(name, "x", values) for name in names))
    with open_tables(path) as db:
        views = db.execute("SELECT view_name FROM duckdb_views() WHERE comment LIKE '%frozen at%'").fetchall()
        assert len(views) == len(names)
        for (view,) in views:
            [row] = db.execute('FROM "{}"'.format(view.replace('"', '""'))).fetchall()
            assert row[:-1] == ("x", *range(len(names)))
        assert db.execute("SELECT count(*) FROM events, claims_1").fetchone() == (len(names) + 2,)
        assert db.execute("FROM claims").fetchall() == []


STUDY = """
import random
from studyledger.ledger import Items, Plan, Size, Study

RULES = "".join(random.Random(0).choices('ab é😀"\\\\\\n', k=9000))

class Talks(Plan):
    items: Items

    def size(self):
        return Size(unit="talk", units=3, calls=9, prompt_tokens=50_000)

async def protocol(run, plan):
    async def talk(id):
        turns = [{"role": "user", "content": run.items()[id]["text"] + RULES}]
        for n in range(3):
            reply = await run.ask(f"turn/{id}/{n}", turns, system=RULES[::-1])
            turns = [*turns, reply.message, {"role": "user", "content": RULES[n:] if n else "And?"}]
        await run.once(f"count/{id}", len, id)

    await run.each(list(run.items()), talk, phase="main")

study = Study("talks", Talks, protocol)
TABLES = "CREATE VIEW asked AS SELECT text, count(*) FROM items JOIN model_calls ON unit = id GROUP BY ALL"
"""


def test_the_tables_of_a_real_run_hold_the_requests_that_the_server_got(path, tmp_path, provide):
    (study := tmp_path / "talks.py").write_text(STUDY, encoding="utf-8")
    (tmp_path / "items.csv").write_text("id,text\na,one\nb,two\nc,⟦ab:0:1⟧\n", encoding="utf-8")
    (plan := tmp_path / "plan.toml").write_text('study = "talks"\nitems = "items.csv"\n')
    server = provide(Provider())
    run_study(path, plan, study=study)
    stored = [event["data"] for event in events(path, "model.requested")]
    assert any("texts" in data and "continues" in data for data in stored)
    sent = [orjson.loads(request.body) for request in server.requests]
    assert sorted(map(orjson.dumps, requests(path))) == sorted(map(orjson.dumps, sent))
    assert sorted(rows(path, "FROM asked", study=study)) == [("one", 3), ("two", 3), ("⟦ab:0:1⟧", 3)]
    assert rows(path, "SELECT DISTINCT phase, status FROM units") == [("main", "finished")]
    shown = cli("tail", path, "-n", 100).stdout
    assert "_salt" not in shown and "turn/a/1  attempt 1 to" in shown
