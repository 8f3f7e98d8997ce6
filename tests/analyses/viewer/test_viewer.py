import os
import shutil
import signal
from functools import partial
from pathlib import Path

import httpx
import pytest
from support import ROOT, events
from support.report_ledgers import STUDY, contagion, conversation, long_conversations, own_study
from support.runs import rewrite, start, wait_until
from support.viewer import reading, viewing

from studyledger.analyses.viewer import sql_box
from studyledger.analyses.viewer.server import serve
from studyledger.ledger import Ledger
from studyledger.replay import engine
from studyledger.schemas.errors import InputError

FORMAT1 = ROOT / "tests" / "format1"


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return contagion(tmp_path_factory.mktemp("contagion"))


@pytest.fixture(scope="module")
def viewer(ledger):
    with viewing(ledger) as reader:
        yield reader


def test_the_overview_gives_progress_spend_and_incidents(ledger, viewer):
    usd = sum(event["data"].get("cost_usd") or 0 for event in events(ledger))
    text = viewer.text()
    for part in ("SIMULATED", "7 of 8 questions finished, 1 dropped", f"${usd:.4f}", "model.blocked"):
        assert part in text


def test_units_can_be_filtered_and_searched(viewer):
    assert sorted(viewer.units()) == [f"q{i}" for i in range(8)]
    assert viewer.units(which="dropped") == viewer.units(q="filtering POLICY") == ["q4"]
    assert viewer.units(q="city number 3") == viewer.units(q="secret3") == ["q3"]
    assert viewer.units(q="city number 3", which="dropped") == viewer.units(q="end_turn") == []


def test_a_unit_shows_its_text_as_text_and_its_raw_events(ledger, viewer):
    page = viewer.page("unit", name="q1")
    lines = [
        line for line in ledger.read_text(encoding="utf-8").split("\n") if '"key":"answer/q1/0/0"' in line
    ]
    assert len(lines) == 3 and all(line in page.text for line in lines)
    assert (
        "</script><img src=x onerror=alert(1)>" in page.text
        and page.all("img") == []
        and len(page.all("script")) == 1
    )


@pytest.mark.parametrize("path", ["units", "events", "sql", "unit", "event"])
def test_nothing_in_an_address_becomes_markup(viewer, path):
    query = dict.fromkeys(["q", "name", "type", "which", "page", "seq"], '"></textarea><img src=x>')
    assert viewer.page(path, 404 if path in ("unit", "event") else 200, **query).all("img") == []


def test_the_report_is_there_once_the_study_has_ended(viewer):
    assert "Realized n = 7 of 8 questions" in viewer.text("report")


@pytest.mark.parametrize("trust_code", [False, True])
def test_a_ledgers_code_is_executed_only_when_it_is_trusted(tmp_path, monkeypatch, trust_code):
    own = """
import os
open(os.environ["EXECUTED"], "w").close()
TABLES = "CREATE VIEW mine AS SELECT 42 AS answer"
def analyse(db, plan):
    return summary(db, "My verdict.")
"""
    monkeypatch.setenv("EXECUTED", str(executed := tmp_path / "executed"))
    own_study(tmp_path, STUDY + own)
    executed.unlink()
    monkeypatch.chdir(tmp_path)
    with viewing(Path("mine.jsonl"), trust_code=trust_code) as viewer:
        found = ["answer 42" in viewer.text("sql", q="FROM mine"), "My verdict." in viewer.text("report")]
    assert [*found, executed.exists()] == [trust_code] * 3


def test_text_that_is_stored_once_is_found_in_each_unit_that_uses_it(tmp_path):
    with viewing(long_conversations(tmp_path)) as viewer:
        assert sorted(viewer.units(q="CLAUSE 250 İS")) == ["a", "b", "c", "outside/0"]
        assert viewer.units(q="clause 399 İs long. About c") == ["c"] and viewer.units(q="⟦") == []


def test_an_unfinished_study_shows_no_result(ledger, tmp_path):
    with viewing(rewrite(tmp_path / "cut.jsonl", events(ledger)[:-1])) as viewer:
        assert "once the study has ended" in viewer.text("report")
        lists = viewer.text() + viewer.text("events") + viewer.text("units")
        assert "answer.recorded" in lists and "confidence" not in lists and "Secret" not in lists


def test_only_its_own_address_is_answered(viewer):
    url = httpx.URL(viewer.address)
    refused = [
        viewer.client.get(url.join("/")),
        viewer.client.get(url.join("/units")),
        viewer.client.get(url.join(f"/{'0' * 32}/")),
        viewer.client.get(url.join("/é/")),
        viewer.client.get("", headers={"host": f"other.test:{url.port}"}),
        viewer.client.get("", headers={"host": "127.0.0.1.other.test"}),
    ]
    assert {(reply.status_code, url.path[1:-1] in reply.text) for reply in refused} == {(403, False)}
    assert viewer.client.post("sql").status_code == 405
    headers = viewer.client.get("", headers={"host": "localhost:1"}).raise_for_status().headers
    assert headers["referrer-policy"] == "no-referrer" and "access-control-allow-origin" not in headers
    assert headers["content-security-policy"].startswith("default-src 'none'")


def test_a_port_in_use_is_named(ledger, viewer):
    with pytest.raises(InputError, match="--port"), serve(ledger, port=httpx.URL(viewer.address).port):
        pass


def test_the_sql_box_reads_the_tables(viewer):
    assert "1 row. List the tables unitn q41" in viewer.text(
        "sql", q="SELECT unit, count(*) AS n FROM units WHERE status = 'dropped' GROUP BY 1; -- one"
    )
    assert "The first 500 rows" in viewer.text("sql", q="FROM range(1000000000000)")
    assert "model_calls" in viewer.text("sql") and "claim_key" in viewer.text("sql", q="DESCRIBE answers")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT (FROM read_text('{secret}'))", "and not read_text"),
        ("FROM '{secret}'", "Permission Error"),
        ("FROM query('FROM ''{secret}''')", "and not query"),
        ("FROM pg_settings", "and not pg_settings"),
        ("COPY events TO '{folder}/out.csv'", "one SELECT"),
        ("SET enable_external_access = true", "one SELECT"),
        ("LOAD '{secret}'", "one SELECT"),
        ("SELECT 1; DROP VIEW units", "one SELECT"),
        ("WITH gone AS (DELETE FROM events RETURNING 1) FROM gone", "read-only"),
    ],
)
def test_the_sql_box_can_do_nothing_else(viewer, tmp_path, query, reason):
    (secret := tmp_path / "secret.csv").write_text("a\nswordfish\n")
    text = viewer.text("sql", q=query.format(secret=secret, folder=tmp_path))
    assert reason in text and "swordfish" not in text and list(tmp_path.iterdir()) == [secret]


def test_a_slow_query_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(sql_box, "SECONDS", 0.2)
    with viewing(conversation(tmp_path)) as viewer:
        assert "stopped after 0.2 seconds" in viewer.text(
            "sql", q="SELECT sum(hash(range)) FROM range(1e13::BIGINT)"
        )


def test_the_tables_catch_up_without_being_rebuilt(tmp_path, monkeypatch):
    loaded, load = [], engine.load
    monkeypatch.setattr(engine, "load", lambda *args: loaded.append(args[2].seq) or load(*args))
    with viewing(path := conversation(tmp_path)) as viewer:
        assert "n 10" in viewer.text("sql", q="SELECT count(*) AS n FROM events")
        with Ledger(path) as ledger:
            ledger.append("note.added", {})
        assert "n 11" in viewer.text("sql", q="SELECT count(*) AS n FROM events")
    assert loaded == [0, 10]


def test_long_lists_are_paged_and_any_name_has_an_address(tmp_path):
    names = [*map(str, range(150)), "../a b/?#&é", ".."]
    with Ledger(path := tmp_path / "many.jsonl") as ledger:
        for name in names:
            ledger.append("unit.started", {"unit": name}, key=f"unit/{name}")
    with viewing(path) as viewer:
        assert viewer.units() + viewer.units(page=2) == names
        links = [link["href"] for link in viewer.page("units", page=2).all("a")]
        assert "?page=1" in links and "../a b/?#&é started" in viewer.text(links[-2])
        assert "101 to 152 of 152" in viewer.text("events", type="unit.started", page=2)


def test_a_torn_line_is_waited_for_damage_is_shown_and_a_new_file_is_read_afresh(tmp_path):
    path = conversation(tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    with viewing(path) as viewer:
        assert "unit.finished" not in (text := viewer.text()) and "DAMAGED" not in text
        with path.open("ab") as file:
            file.write(whole[-20:] + b"garbage\n")
        wait_until(lambda: "line 11 is bad" in viewer.text())
        assert "unit.finished" in viewer.text()
        shutil.copy(FORMAT1 / "recorded.jsonl", tmp_path / "other").replace(path)
        wait_until(lambda: len(viewer.units()) == 3)
        assert "DAMAGED" not in viewer.text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_reads_a_recording_and_leaves_nothing_behind(tmp_path, ending):
    (temporary := tmp_path / "tmp").mkdir()
    ledger = Path(shutil.copy(FORMAT1 / "recorded.jsonl", tmp_path))
    heeding_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start(
        "view", ledger, env={**os.environ, "TMPDIR": str(temporary)}, preexec_fn=heeding_ctrl_c
    ) as process:
        try:
            with reading(process.stdout.readline().strip()) as viewer:
                [call] = viewer.units(q="ice cold")
                assert "AssistantNo" in viewer.text("unit", name=call)
                assert "3 rows" in viewer.text("sql", q="FROM model_calls")
            process.send_signal(ending)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert sorted(tmp_path.rglob("*")) == [ledger, temporary]
    assert ledger.read_bytes() == (FORMAT1 / "recorded.jsonl").read_bytes()
