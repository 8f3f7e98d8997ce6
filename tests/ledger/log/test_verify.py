import os
import subprocess
import sys
from codecs import BOM_UTF8
from importlib import import_module

import orjson
import pytest
from support import STUDYLEDGER, cli, events
from support.logfaults import make, notes, rehash

from studyledger.ledger import Ledger, verify
from studyledger.ledger.log import disk
from studyledger.ledger.log.format import BrokenLedger
from studyledger.ledger.log.reader import last_event, line_at, read_events, read_lines
from studyledger.ledger.log.tail import tail
from studyledger.ledger.log.values import read_exact

verifier = import_module("studyledger.ledger.log.verify")

SAVED = {
    "CRLF": lambda sound: sound.replace(b"\n", b"\r\n"),
    "BOM": lambda sound: BOM_UTF8 + sound,
    "blank last lines": lambda sound: sound + b"\n \n",
    "no last newline": lambda sound: sound[:-1],
    "all at once": lambda sound: BOM_UTF8 + sound.replace(b"\n", b"\r\n") + b"\r\n",
    "BOM and no last newline": lambda sound: BOM_UTF8 + sound[:-1],
}


@pytest.fixture
def path(tmp_path):
    return make(tmp_path / "a.jsonl")


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(verifier, "BYTES_PER_WORKER", 100)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2}, raising=False)


def relaid(sound, dump):
    return b"".join(dump(orjson.loads(line)) + b"\n" for line in sound.split(b"\n")[:-1])


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("way", SAVED)
def test_a_ledger_saved_on_windows_reads_the_same_and_goes_on(tmp_path, way, count):
    path = make(tmp_path / "a.jsonl", count)
    clean = list(read_events(path, end=verify(path).end))
    path.write_bytes(SAVED[way](path.read_bytes()))
    found = verify(path)
    assert (found.ok, found.events, found.head) == (True, count + 1, clean[-1].hash)
    assert list(read_events(path, end=found.end)) == [event for event, _ in tail(path)] == clean
    assert last_event(path) == clean[-1]

    with Ledger(path) as ledger:
        receipt = ledger.append("note", {"n": 9})
    assert receipt.seq == count + 2 and notes(path) == [*range(count), 9]
    later = verify(path, start=found.end)
    assert later == verify(path) and later.head == receipt.hash
    assert [event.seq for event in read_events(path, start=found.end, end=later.end)] == [receipt.seq]
    with open(path, "rb") as file:
        assert all(line_at(file, offset) == line for offset, line in read_lines(path, end=later.end))


@pytest.mark.parametrize(
    ("damage", "line", "problem"),
    [
        (lambda s: b"", 1, "empty"),
        (lambda s: b"a,b\n", 1, "not a ledger"),
        (lambda s: s.decode().encode("utf-16"), 1, "UTF-16"),
        (lambda s: s.replace(b"\n", b"\r"), 1, "line end"),
        (lambda s: relaid(s, lambda e: orjson.dumps(e, option=orjson.OPT_INDENT_2)), 1, "jq or an editor"),
        (lambda s: relaid(s, lambda e: orjson.dumps(e, option=orjson.OPT_SORT_KEYS)), 1, "jq or an editor"),
        (lambda s: s.replace(b'":', b'": '), 1, "jq or an editor"),
        (lambda s: s.replace("é".encode(), b"\\u00e9"), 2, "reformatted"),
        (lambda s: s.replace(b'"n":1', b'"n":7'), 3, "hash does not match"),
        (lambda s: s.replace(s.split(b"\n")[2] + b"\n", b""), 3, "seq is 4, not 3"),
        (lambda s: s + s.split(b"\n")[3] + b"\n", 5, "seq is 4, not 5"),
        (lambda s: s.replace(b"\n", b"\n\n", 1), 2, "blank"),
        (lambda s: s + b"\0" * 50 + b"\n", 5, "zero bytes"),
        (lambda s: s[:-20], 4, "unfinished"),
        (lambda s: rehash(s.replace(b'"format":1', b'"format":2')), 1, "format 2"),
        (lambda s: rehash(s.replace(b"ledger.created", b"ledger.other")), 1, "not a ledger"),
        (lambda s: rehash(s.replace(b'{"seq":3', b'{"seq":03')), 3, "reformatted|does not start"),
    ],
)
def test_the_first_bad_line_is_named_with_its_cause(path, damage, line, problem):
    before = damage(path.read_bytes())
    path.write_bytes(before)
    found = verify(path)
    assert (found.ok, found.first_bad_line, found.events) == (False, line, line - 1)
    if problem == "unfinished":
        assert problem in found.require().problem
    else:
        with pytest.raises(BrokenLedger, match=f"line {line} is bad: .*({problem})"):
            found.require()
    assert path.read_bytes() == before


def test_a_line_rehashed_alone_breaks_the_link_to_the_next(path):
    lines = path.read_bytes().split(b"\n")
    lines[1] = rehash(path.read_bytes().replace(b'"n":0', b'"n":7')).split(b"\n")[1]
    path.write_bytes(b"\n".join(lines))
    assert verify(path).first_bad_line == 3 and "prev" in verify(path).problem


@pytest.mark.parametrize("data", [b"{oops}", b"[1]", b'"\xff"', b'{},"more":1', b"[" * 5000])
def test_a_rehashed_line_that_is_no_event_fails_clearly_when_read(path, data):
    path.write_bytes(rehash(path.read_bytes().replace('{"n":1,"text":"é\u2028"}'.encode(), data)))
    with pytest.raises(BrokenLedger, match=r"a\.jsonl: line 3 is not an event"):
        list(read_events(path, end=verify(path).end))


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b'{"a":{"b":1,"\\u0062":2}}', "'b' is repeated"),
        (b'{"a":"\\ud800"}', r"\.a holds a lone surrogate"),
        (b'{"a":[99999999999999999999]}', r"\.a\[0\] is an integer beyond"),
        (b'{"a":NaN}', r"\.a is nan"),
        (b'{"a":1e999}', r"\.a is inf"),
        (b'"\xed\xa0\x80"', "not UTF-8"),
        (b"[" * 200 + b"]" * 200, "nested"),
        (b"[" * 100_000, "nested"),
        (b"{} {}", "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_json_that_parsers_could_read_differently_is_refused(raw, cause):
    with pytest.raises(ValueError, match=cause):
        read_exact(raw)


def test_json_with_spaces_and_escapes_is_read():
    assert read_exact(b' {"a": [1.0e0, "\\ud83d\\ude00"]}\n') == {"a": [1.0, "😀"]}


def test_half_a_line_is_no_fault_while_its_writer_is_at_work(path):
    with open(path, "ab", buffering=0) as file:
        disk.lock(file.fileno(), path)
        file.write(b'{"seq":5,"ti')
        assert verify(path)[:2] == (True, 4)
    assert verify(path)[:2] == (False, 4)


def test_until_stops_before_later_damage(path):
    head = events(path)[2]["hash"]
    path.write_bytes(path.read_bytes().replace(b'"n":2', b'"n":7'))
    assert verify(path, until=3)[:3] == (True, 3, head)


def test_a_position_in_a_file_that_was_replaced_is_not_trusted(path):
    end = verify(path).end
    make(path.with_name("other"), 5).replace(path)
    assert "cut or replaced" in verify(path, start=end).problem
    with pytest.raises(BrokenLedger, match="cut or replaced"):
        list(read_lines(path, end=end))


def test_workers_find_what_one_process_finds(tmp_path, request):
    path = make(tmp_path / "a.jsonl", 11)
    sound = path.read_bytes()
    lines = sound.splitlines(keepends=True)
    cases = [sound, sound[:-9], SAVED["all at once"](sound)]
    for i, line in enumerate(lines):
        forged = rehash(sound.replace(line, line.replace(b'"time":"2', b'"time":"1'))).splitlines(True)
        cases += [b"".join(forged[: i + 1] + lines[i + 1 :]), sound.replace(line, b"")]

    def verdicts():
        return [(path.write_bytes(case), verify(path)) for case in cases] + [verify(path, until=7)]

    alone = verdicts()
    request.getfixturevalue("three_cores")
    assert verdicts() == alone


def test_workers_do_their_share_and_are_not_needed(tmp_path, monkeypatch, three_cores):
    path = make(tmp_path / "a.jsonl", 300)
    scan, scanned = verifier.scanner.scan, []

    def counting(file, seq, *rest):
        end = scan(file, seq, *rest)
        scanned.append(end[1] - seq)
        return end

    monkeypatch.setattr(verifier.scanner, "scan", counting)
    assert verify(path).events == 301 and sum(scanned) < 110
    for python in (str(tmp_path / "missing"), "", None):
        monkeypatch.setattr(sys, "executable", python)
        assert verify(path).events == 301


def test_a_script_with_no_main_guard_verifies_in_parallel_from_a_thread(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, threading\n"
        "from studyledger.ledger import Ledger, verify\n"
        "sys.modules[verify.__module__].BYTES_PER_WORKER = 100\n"
        "Ledger('-a.jsonl').append_many([('note', {})] * 99)\n"
        "threading.Thread(target=lambda: print(verify('-a.jsonl').events)).start()\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path) == b"100\n"


def test_opening_and_tail_read_only_the_ends_of_the_file(tmp_path):
    first, second, *last = make(tmp_path / "a.jsonl", 4).read_bytes().splitlines(keepends=True)
    with open(path := tmp_path / "huge.jsonl", "wb") as file:
        file.write(first + second)
        file.seek(2**33)  # a hole that no one could read in passing
        file.write(b"\n" + b"".join(last))
    with Ledger(path) as ledger:
        assert ledger.append("note", {}).seq == 6
    assert [event.seq for event, _ in tail(path, count=3)] == [4, 5, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.parametrize(
    ("command", "after_line_1"), [(["verify"], False), (["tail"], True), (["append", "note"], True)]
)
def test_2_gb_with_no_newline_are_refused_under_a_1_gb_cap(path, command, after_line_1):
    os.truncate(path, path.stat().st_size * after_line_1)
    os.truncate(path, 2**31)
    capped = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", STUDYLEDGER, command[0], path, *command[1:]]
    done = subprocess.run(capped, input="{}", capture_output=True, text=True)
    assert done.returncode in (1, 2) and "64 MiB" in done.stdout + done.stderr
    assert path.stat().st_size == 2**31


def test_the_command_reports_in_json_and_by_status(path):
    report = orjson.loads(cli("verify", path, "--json").stdout)
    assert [report[key] for key in ("ok", "events", "head", "first_bad_line")] == [
        True,
        4,
        events(path)[-1]["hash"],
        None,
    ]
    path.write_bytes(path.read_bytes().replace(b'"n":1', b'"n":7'))
    assert "line 3 is bad" in cli("verify", path, status=1).stdout
    assert "No such file" in cli("verify", path.with_name("missing"), status=2).stderr


def test_a_database_is_named_as_one_even_if_its_checksum_holds_a_line_end(tmp_path):
    (file := tmp_path / "a.duckdb").write_bytes(b"\n1234567DUCK" + bytes(50))
    assert "DuckDB database" in verify(file).problem
