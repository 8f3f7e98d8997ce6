import hashlib
import os
import signal
import subprocess
import sys
import time

import pytest
from support import STUDYLEDGER, cli, events
from support.logfaults import make, notes

from studyledger.ledger import Ledger, verify
from studyledger.ledger.cli.describe import describe
from studyledger.ledger.log.feed import feed
from studyledger.ledger.log.format import BrokenLedger, Event
from studyledger.ledger.log.recover import recover
from studyledger.ledger.log.tail import tail
from studyledger.schemas import InputError
from studyledger.schemas.events import LedgerRecovered, TailRecovered


@pytest.fixture
def path(tmp_path):
    return make(tmp_path / 'a "é" [1] *.jsonl')


def fed(path, content):
    (source := path.with_name("input")).write_bytes(content)
    with open(source, "rb") as file:
        return feed(path, "note", None, file.fileno())


def line(type, data, key=None):
    return describe(Event(7, "2027-01-02T16:00:00.123456Z", type, key, data, "", ""))


def test_append_prints_the_receipt(tmp_path):
    done = cli("append", path := tmp_path / "new.jsonl", "note", "--key", "k", input='{"n":0}\n{"n":1}')
    last = events(path)[-1]
    assert notes(path) == [0, 1] and last["key"] == "k" and last["hash"] in done.stdout


def test_append_takes_objects_as_editors_and_jq_write_them(path):
    assert fed(path, b'\xef\xbb\xbf{"n":3}\r\n\r\n{\n  "n": 4,\n  "a": ["}\\"]"]\n}\n \n{"n":5}')[0] == 3
    assert notes(path) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"score":NaN}', "score is nan"),
        (b'{"a":1,"a":2}', "repeated"),
        (b"[{}]", "not a list"),
        (b"7", "must be a JSON object"),
        (b'{"a":\n', "not JSON"),
        (b'{"a":"\xe9"}', "not UTF-8"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
)
def test_one_bad_object_refuses_the_whole_input(path, bad, cause):
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"line 3: .*{cause}.*Nothing was appended"):
        fed(path, b'{"n":3}\n\n' + bad)
    assert path.read_bytes() == before


def test_append_refuses_input_with_no_newline_past_the_limit(path):
    with open(path.with_name("input"), "w+b") as file, pytest.raises(InputError, match="64 MiB"):
        file.truncate(2**31)
        feed(path, "note", None, file.fileno())


def test_append_logs_a_slow_producer_as_it_goes_and_says_how_far_it_got(path):
    command = [STUDYLEDGER, "append", path, "note"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b'{"n":3}\n')
        while verify(path).events < 5:
            assert process.poll() is None
            time.sleep(0.02)
        _, error = process.communicate(b"oops\n")
    assert process.returncode == 2 and b"line 2" in error and b"up to line 1" in error


def test_tail_counts_only_the_types_asked_for(path):
    with Ledger(path) as ledger:
        ledger.append_many([("model.failed", {}), ("model.blocked", {})] + [("note", {"a": "x" * 9000})] * 12)
    assert [event.seq for event, _ in tail(path)] == list(range(9, 19))
    assert [event.seq for event, _ in tail(path, count=2, types=("ledger.*", "*.blocked"))] == [1, 6]
    assert list(tail(path, count=0)) == []
    shown = cli("tail", path, "-n", 1, "--type", "model.*").stdout
    assert shown.split()[0] == "6" and "!! model.blocked" in shown


def test_tail_stops_at_a_bad_line_and_names_it(path):
    path.write_bytes(path.read_bytes().replace(b'"n":1', b'"n":7'))
    done = cli("tail", path, status=1)
    assert len(done.stdout.splitlines()) == 2 and "line 3 is bad" in done.stderr


def test_tail_follows_across_a_torn_tail_and_ends_on_ctrl_c(path):
    with open(path, "ab") as file:
        file.write(b'{"seq":5,"time":"half')
    with subprocess.Popen([STUDYLEDGER, "tail", path, "-f", "-n", "1"], stdout=subprocess.PIPE) as process:
        try:
            assert b"note/2" in process.stdout.readline()
            with Ledger(path) as ledger:
                ledger.append("later", {})
            assert b"!! ledger.tail_recovered" in process.stdout.readline()
            assert b"later" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_following_stops_when_the_ledger_is_replaced(path):
    following = tail(path, count=1, follow=True)
    next(following)
    os.replace(make(path.with_name("other"), 9), path)
    with pytest.raises(BrokenLedger, match="replaced"):
        next(following)


@pytest.mark.parametrize("ending", ["blocked", "conflict", "failed", "dropped", "interrupted"])
def test_trouble_stands_out_without_colour(ending):
    assert "!!" in line(f"any.{ending}", {}) and "!!" not in line("model.responded", {})


def test_a_reply_is_one_short_harmless_line():
    content = [{"type": "text", "text": "Paris\n\x1b[2J\u202e" + "x" * 10**6}]
    data = {"response": {"content": content}, "latency_ms": 12.4, "input_tokens": 30, "output_tokens": 4}
    shown = line("model.responded", data, "answer/\x07")
    assert "answer/\\x07  12 ms, 30+4 tokens: Paris \\x1b[2J\\u202exxx" in shown
    assert shown.isprintable() and len(shown) < 300


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [{"role": "user", "content": "Read ⟦ab:0:9000⟧"}]},
        {"input": [{"content": [{"type": "input_text", "text": "Read ⟦ab:0:9000⟧"}]}]},
        {"contents": [{"parts": [{"text": "Read"}, {"text": "⟦ab:0:9000⟧"}]}]},
    ],
)
def test_a_request_of_any_api_shows_its_unit_and_last_turn(body):
    data = {"attempt": 1, "model": "m", "request": body, "_unit": "q7", "_salt": "0f"}
    assert line("model.requested", data, "rate").endswith("rate in q7  attempt 1 to m: Read […]")


def test_a_salt_is_not_shown():
    assert line("coin.flipped", {"dose": 5, "_unit": "a", "_salt": "0f"}, "coin/a").endswith("coin/a  dose=5")
    assert line("row.frozen", {"values": {"x": 1}, "_salt": "0f"}, "items/1").endswith("items/1  x=1")
    assert line("text.stored", {"text": "a\nb", "_salt": "0f"}).endswith("3 characters: a b")


def test_data_that_is_not_as_its_type_promises_is_shown_as_fields():
    assert line("model.responded", {"response": 7}).endswith("response=7")


@pytest.mark.parametrize("command", ["verify", "tail"])
def test_reading_commands_load_no_large_library(path, command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", STUDYLEDGER, command, path], capture_output=True
    )
    loaded = {row.rpartition(b"|")[2].strip().decode() for row in done.stderr.splitlines()}
    assert done.returncode == 0 and "orjson" in loaded
    assert not loaded & {"anthropic", "asyncio", "cryptography", "duckdb", "numpy", "pydantic", "rich"}


def test_a_torn_tail_is_recorded_as_its_schema_says(path):
    path.write_bytes(path.read_bytes() + b"\0\xff")
    Ledger(path).close()
    recorded = TailRecovered(**events(path)[-1]["data"])
    assert (recorded.bytes, recorded.sha256) == (2, hashlib.sha256(b"\0\xff").hexdigest())


def test_recover_keeps_the_sound_start_and_records_the_cut(path):
    lines = path.read_bytes().splitlines(keepends=True)
    kept, cut = b"".join(lines[:2]), b"\0\0\n" + lines[3] + b"torn"
    path.write_bytes(kept + cut)
    target = path.with_suffix(".recovered.jsonl")
    assert target.name in cli("recover", path).stdout
    assert path.read_bytes() == kept + cut and target.read_bytes().startswith(kept)
    record = LedgerRecovered(**events(target)[2]["data"])
    assert (record.source, record.first_bad_line, record.cut_lines) == (path.name, 3, 3)
    assert (record.cut_bytes, record.cut_sha256) == (len(cut), hashlib.sha256(cut).hexdigest())
    with Ledger(target) as ledger:
        assert ledger.append("note", {}).hash == verify(target).head


def test_recover_overwrites_nothing_and_needs_something_to_do(path):
    with pytest.raises(InputError, match="nothing to recover"):
        recover(path)
    path.write_bytes(path.read_bytes() + b"bad\n")
    with pytest.raises(InputError, match="exists"):
        recover(path, path)
    path.write_bytes(b"bad\n" + path.read_bytes())
    with pytest.raises(BrokenLedger, match="nothing to keep"):
        recover(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_reader_that_leaves_is_no_failed_check(path):
    with Ledger(path) as ledger:
        ledger.append_many([("note", {"text": "x" * 200})] * 5000)
    script = 'set -o pipefail; "$0" tail "$1" -n 5000 --json | head -n 1'
    done = subprocess.run(["bash", "-c", script, STUDYLEDGER, path], capture_output=True)
    assert (done.returncode, done.stderr) == (141, b"")


def test_common_slips_get_a_hint(path):
    assert "Did you mean 'analyse'" in cli("analyze", path, status=2).stderr
    assert "'*.blocked'" in cli("tail", path, "--type", "blocked").stderr
    assert "Name the ledger first" in cli("record", "--", "bash", "x.sh", cwd=path.parent, status=2).stderr
    cli("replay", path)
    assert "DuckDB database" in cli("status", path.with_suffix(".duckdb"), status=1).stderr
