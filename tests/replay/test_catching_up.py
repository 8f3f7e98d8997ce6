"""The tables always equal a full rebuild of the ledger as it is now."""

import os
import tempfile
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import events
from support.replay_ledgers import answer, append, battery, notes, registered, rows, unit

from studyledger.ledger.log.format import BrokenLedger, Position, chain
from studyledger.replay import checksums, load, open_tables
from studyledger.replay.engine import replay
from studyledger.replay.query import RELATIONS
from studyledger.schemas.errors import InputError

NUMBERS = "SELECT list(as_integer(data -> 'n') ORDER BY seq) FROM events WHERE type = 'note.added'"


def numbers(path, **options):
    return rows(path, NUMBERS, **options)[0][0]


def added(path, **options):
    tables = replay(path, **options)
    tables.db.close()
    assert tables.obstacle is None
    return tables.added


def everything(path, **options):
    with open_tables(path, **options) as db:
        names = [name for name, _ in db.execute(RELATIONS).fetchall()]
        return {name: db.execute(f"FROM {name}").fetchall() for name in names}


@pytest.fixture
def ledger(tmp_path):
    return append(tmp_path / "a.jsonl", *notes(1, 2, 3))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 300)
    monkeypatch.setattr(load, "BATCH_BYTES", 700)


tasks, small = st.sampled_from("pq"), st.integers(0, 1)
any_event = st.one_of(
    st.builds(answer, tasks, small, small, st.sampled_from(["A", "b", None]), st.sampled_from([0.1, 0.95])),
    st.builds(unit, st.sampled_from(["started", "finished", "dropped"]), tasks),
    st.sampled_from([registered(generations=2), battery(p=["a"], q=["b"])]),
    st.tuples(st.sampled_from(["model.requested", "model.failed"]), st.just({"attempt": 1}), tasks),
    st.tuples(st.just("own.type"), st.dictionaries(st.text(max_size=3), st.text(max_size=5), max_size=2)),
)


@settings(max_examples=300 if os.environ.get("STUDYLEDGER_LONG") else 6)
@given(st.lists(st.lists(any_event, min_size=1, max_size=8), min_size=2, max_size=3))
def test_catching_up_equals_a_full_rebuild(batches):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.jsonl")
        for number, batch in enumerate(batches):
            assert added(append(path, *batch)) == len(batch) + (number == 0)
        assert everything(path) == everything(path, rebuild=True)


def test_events_hold_the_lines_across_blocks_and_batches(ledger, small_blocks):
    assert added(ledger) == 4
    assert added(append(ledger, *notes(*range(20)))) == 20
    assert added(ledger) == 0
    found = rows(
        ledger, "SELECT seq, strftime(time, '%Y-%m-%dT%H:%M:%S.%fZ'), type, key, data, hash FROM events"
    )
    assert [(*row[:4], orjson.loads(row[4]), row[5]) for row in found] == [
        (e["seq"], e["time"], e["type"], e["key"], e["data"], e["hash"]) for e in events(ledger)
    ]


@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_an_edit_in_the_replayed_part_is_an_error(ledger, small_blocks, n, grown):
    added(ledger)
    if grown:
        append(ledger, *notes(4))
    before = ledger.stat()
    ledger.write_bytes(ledger.read_bytes().replace(b'{"n":%d}' % n, b'{"n":9}'))
    os.utime(ledger, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(BrokenLedger, match=f"line {n + 1} is bad"):
        open_tables(ledger)


def test_a_replaced_ledger_of_the_same_size_gets_its_own_rows(ledger, tmp_path):
    added(ledger)
    append(tmp_path / "b.jsonl", *notes(7, 8, 9)).replace(ledger)
    assert numbers(ledger) == [7, 8, 9]


def test_a_ledger_that_was_cut_and_continued_gets_its_own_rows(ledger):
    added(ledger)
    ledger.write_bytes(b"".join(ledger.read_bytes().splitlines(keepends=True)[:2]))
    assert numbers(ledger) == [1]
    assert numbers(append(ledger, *notes(5, 6, 7))) == [1, 5, 6, 7]


def test_a_deleted_ledger_is_not_answered_from_its_cache(ledger):
    added(ledger)
    ledger.unlink()
    with pytest.raises(InputError, match=r"a\.jsonl"):
        open_tables(ledger)


@pytest.mark.parametrize("missing", [2, 100])
def test_a_half_written_line_waits_until_it_is_whole(ledger, missing):
    whole = ledger.read_bytes()
    ledger.write_bytes(whole[:-missing])
    assert numbers(ledger) == [1, 2]
    assert ledger.read_bytes() == whole[:-missing]
    ledger.write_bytes(whole)
    assert numbers(ledger) == [1, 2, 3]


def test_a_last_line_without_its_end_counts_until_another_is_glued_to_it(ledger):
    *first, last = ledger.read_bytes().splitlines(keepends=True)
    ledger.write_bytes(b"".join(first)[:-1])
    assert numbers(ledger) == [1, 2]
    ledger.write_bytes(b"".join(first)[:-1] + last)
    with pytest.raises(BrokenLedger, match="line 3"):
        open_tables(ledger)


@pytest.mark.parametrize(
    "save",
    [lambda raw: raw.replace(b"\n", b"\r\n"), lambda raw: b"\xef\xbb\xbf" + raw, lambda raw: raw + b"\r\n"],
    ids=["crlf", "bom", "blank last line"],
)
def test_a_ledger_saved_on_windows_gives_the_same_rows(ledger, small_blocks, save):
    clean = rows(ledger, "FROM events")
    ledger.write_bytes(save(ledger.read_bytes()))
    assert rows(ledger, "FROM events") == clean
    assert numbers(append(ledger, *notes(4))) == [1, 2, 3, 4]


def test_until_gives_each_state_and_leaves_the_cache_alone(ledger):
    added(ledger)
    assert [numbers(ledger, until=seq) for seq in (1, 2, 3, 4)] == [None, [1], [1, 2], [1, 2, 3]]
    assert added(ledger) == 0
    assert numbers(ledger) == [1, 2, 3]
    for seq in (0, 5):
        with pytest.raises(InputError):
            open_tables(ledger, until=seq)


def test_a_named_database_moves_both_ways(ledger, tmp_path):
    db = tmp_path / "early.db"
    assert [numbers(ledger, db=db, until=seq) for seq in (3, 2, None)] == [[1, 2], [1], [1, 2, 3]]


def test_until_reads_the_sound_part_of_a_damaged_ledger(ledger):
    ledger.write_bytes(ledger.read_bytes().replace(b'{"n":3}', b'{"n":4}'))
    assert numbers(ledger, until=3) == [1, 2]


@pytest.mark.parametrize(
    "body",
    [
        b'"type":"a","key":null,"data":{"x":}',
        b'"type":"a","key":null,"data":{"x":"\\ud800"}',
        b'"type":"a","key":null,"data":{"x":"\xff"}',
        b'"type":"a","key":null,"data":7',
        b'"key":null,"data":{}',
    ],
)
def test_a_chained_line_that_is_no_event_is_named(ledger, body):
    added(ledger)
    with ledger.open("ab") as file:
        file.write(chain([body], Position(0, 4, events(ledger)[-1]["hash"]))[0])
    with pytest.raises(BrokenLedger, match="line 5"):
        open_tables(ledger)


def test_a_ledger_replaced_between_verifying_and_loading_gives_no_rows(ledger, tmp_path, monkeypatch):
    other, insert = append(tmp_path / "b.jsonl", *notes(7, 8, 9)), load._insert_whole
    monkeypatch.setattr(load, "_insert_whole", lambda *args: other.replace(ledger) and insert(*args))
    with pytest.raises(BrokenLedger, match="replaced"):
        open_tables(ledger)


@pytest.mark.parametrize("more", [b'{"seq":99,"time":"half', b'{"seq":99,"type":"x","data":{}}\n'])
@pytest.mark.parametrize("rebuild", [False, True])
def test_what_arrives_while_the_ledger_is_loaded_is_left_for_later(ledger, monkeypatch, more, rebuild):
    content, insert = ledger.read_bytes(), load._insert
    monkeypatch.setattr(load, "_insert", lambda *args: ledger.write_bytes(content + more) and insert(*args))
    assert rows(ledger, "SELECT count(*) FROM events", rebuild=rebuild) == [(content.count(b"\n"),)]


def test_a_type_that_first_appears_late_keeps_its_fields(ledger):
    append(ledger, *notes(*range(50_000)), ("late.type", {"new": {"deep": [1.5]}}))
    assert rows(ledger, "SELECT data FROM events WHERE type = 'late.type'") == [('{"new":{"deep":[1.5]}}',)]


def test_any_text_and_number_come_back_exactly(ledger):
    texts = ["a\0b", "a\u2028b\x85\r\n", "\x1b[2J", "é😀" * 400_000, '","hash":"', ""]
    data = {"numbers": [2**63, -(2**63), 0.1, 1e-320, 1.7976931348623157e308, -0.0], "": None}
    append(ledger, *[(f"t{text[:9]}", {"text": text}, text[:9]) for text in texts], ("numbers", data))
    *found, last = rows(ledger, "SELECT type, key, as_text(data -> 'text'), data FROM events WHERE seq > 4")
    assert [row[:3] for row in found] == [(f"t{text[:9]}", text[:9], text) for text in texts]
    assert repr(orjson.loads(last[3])) == repr(data)


@pytest.mark.parametrize("name", ['it\'s "é" [1]*?.jsonl', "n=1/x.jsonl.gz", "md:a", "events", "temp.jsonl"])
def test_an_odd_path_means_only_itself(tmp_path, monkeypatch, name):
    folder = tmp_path / "it's [a]*"
    (folder / "n=1").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    append(Path('it\'s "é" 1xx.jsonl'), *notes(9))
    assert added(append(Path(name), *notes(1))) == 2
    assert added(append(Path(name), *notes(2))) == 1
    assert numbers(name) == numbers(name, rebuild=True) == [1, 2]
