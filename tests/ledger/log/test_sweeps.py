"""The promise of docs/reference/faults.md: every acknowledged event survives, once and in order."""

import itertools
import random
import shutil
from contextlib import suppress

import pytest
from support import events
from support.logfaults import LONG, POWER_MODES, Crash, FaultyDisk, make, notes, reopen

from studyledger.ledger import Ledger, verify
from studyledger.ledger.log.recover import recover
from studyledger.ledger.log.writer import WriteFailed
from studyledger.schemas import InputError

FAULTS = [*itertools.product(("full", "io", "short"), (False, True)), ("crash", True)]
STATES = {
    "missing": None,
    "empty": lambda sound: b"",
    "sound": lambda sound: sound,
    "short torn tail": lambda sound: sound + b'{"seq":5,"ti',
    "long torn tail": lambda sound: sound + b'{"seq":5,"time":"' + b"x" * 900,
    "no last newline": lambda sound: sound[:-1],
    "garbled last newline": lambda sound: sound[:-1] + b"\0",
    "blank last line": lambda sound: sound + b"\r\n",
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return make(tmp_path_factory.mktemp("sound") / "a.jsonl").read_bytes()


def fresh(tmp_path, content):
    folder = tmp_path / "disk"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if content is not None:
        (folder / "a.jsonl").write_bytes(content)
    return folder / "a.jsonl"


def work(path, acknowledged, first=10):
    """Append alone and in a batch until something fails, and note what was acknowledged."""
    with suppress(WriteFailed, InputError, Crash), Ledger(path) as ledger:
        for numbers in ([first], [first + 1, first + 2, first + 3], [first + 4]):
            ledger.append_many(("note", {"n": n}) for n in numbers)
            acknowledged += numbers


def require_promise(path, acknowledged):
    with reopen(path) as ledger:
        ledger.append("note", {"n": 99})
    assert verify(ledger.path).ok
    found = notes(ledger.path)
    assert found == sorted(set(found)), "once and in order"
    assert {*acknowledged, 99} <= set(found), "an acknowledged event is lost"
    return ledger.path


def faulty_runs(tmp_path, monkeypatch, content, fault, persistent, **options):
    """Work on a ledger once for each call that can be struck, and once unstruck."""
    for at in itertools.count(1):
        path = fresh(tmp_path, content)
        disk = FaultyDisk(monkeypatch, path.parent, fault, at, persistent=persistent, **options)
        acknowledged = [0, 1, 2] if content else []
        work(path, acknowledged)
        struck = disk.struck
        disk.arm()
        assert struck or (at > 6 and acknowledged[-1] == 14)
        yield path, disk, acknowledged
        if not struck:
            return


@pytest.mark.parametrize(("fault", "persistent"), FAULTS)
@pytest.mark.parametrize("state", STATES)
def test_a_fault_at_any_call_loses_nothing(tmp_path, monkeypatch, sound, state, fault, persistent):
    content = STATES[state] and STATES[state](sound)
    for path, _, acknowledged in faulty_runs(tmp_path, monkeypatch, content, fault, persistent):
        assert require_promise(path, acknowledged) == path, "no recover is needed without a power cut"
        if "torn" in state:
            assert events(path, "ledger.tail_recovered"), "the removal went unrecorded"
            assert content[len(sound) :] in [saved.read_bytes() for saved in path.parent.glob("*.torn-*")]


@pytest.mark.parametrize("fault", ["io", "crash"])
@pytest.mark.parametrize("state", ["short torn tail", "long torn tail"] if LONG else ["long torn tail"])
def test_a_second_fault_while_mending_the_first_loses_nothing(tmp_path, monkeypatch, sound, state, fault):
    for second in range(1, 15):
        runs = faulty_runs(tmp_path, monkeypatch, STATES[state](sound), "crash", True)
        for path, disk, acknowledged in runs:
            disk.arm(fault, second, persistent=True)
            work(path, acknowledged, first=20)
            disk.arm()
            assert require_promise(path, acknowledged) == path
            assert events(path, "ledger.tail_recovered")


@pytest.mark.parametrize("mode", POWER_MODES)
@pytest.mark.parametrize("state", STATES)
def test_a_power_cut_at_any_call_loses_nothing(tmp_path, monkeypatch, sound, state, mode):
    content = STATES[state] and STATES[state](sound)
    for seed in range(10 if LONG else 1):
        for path, disk, acknowledged in faulty_runs(tmp_path, monkeypatch, content, "crash", True):
            disk.cut_power(mode, random.Random(seed))
            require_promise(path, acknowledged)


@pytest.mark.parametrize("state", STATES)
def test_nobody_builds_on_bytes_whose_sync_failed(tmp_path, monkeypatch, sound, state):
    content = STATES[state] and STATES[state](sound)
    for path, disk, acknowledged in faulty_runs(tmp_path, monkeypatch, content, "io", False):
        work(path, acknowledged, first=20)
        disk.cut_power("dropped", None)
        require_promise(path, acknowledged)


def test_the_power_cut_notices_a_missing_sync(tmp_path, monkeypatch, sound):
    *_, (path, disk, acknowledged) = faulty_runs(tmp_path, monkeypatch, sound, "crash", True, syncs=False)
    disk.cut_power("dropped", None)
    with pytest.raises(AssertionError, match="an acknowledged event is lost"):
        require_promise(path, acknowledged)


@pytest.mark.parametrize("call", [1, 2], ids=["write", "sync"])
def test_a_writer_stops_for_good_after_one_failure(tmp_path, monkeypatch, sound, call):
    path = fresh(tmp_path, sound)
    disk = FaultyDisk(monkeypatch, path.parent)
    with Ledger(path) as ledger:
        disk.arm("full", call)
        with pytest.raises(WriteFailed, match="No space left"):
            ledger.append("note", {"n": 3})
        disk.arm()
        with pytest.raises(WriteFailed, match="No space left"):
            ledger.append("note", {"n": 4})
    assert disk.calls == []
    assert path.read_bytes() == sound


@pytest.mark.parametrize(("fault", "persistent"), FAULTS)
def test_a_fault_in_recover_leaves_the_original_and_no_half_ledger(
    tmp_path, monkeypatch, sound, fault, persistent
):
    damaged = sound + b"\0\0\n\0\n"
    for at in range(1, 8):
        path = fresh(tmp_path, damaged)
        target = path.with_name("new.jsonl")
        disk = FaultyDisk(monkeypatch, path.parent, fault, at, persistent=persistent)
        with suppress(OSError, Crash):
            recover(path, target)
        disk.arm()
        if not target.exists() or not target.stat().st_size:
            recover(path, target)
        assert path.read_bytes() == damaged
        assert verify(target).ok and notes(target) == [0, 1, 2]
        assert len(events(target, "ledger.recovered")) == 1


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"] if LONG else [b"\n"])
def test_a_ledger_cut_at_any_byte_takes_the_next_append(tmp_path, monkeypatch, sound, line_end):
    whole = sound.replace(b"\n", line_end)
    ends = [i + 1 - len(line_end) for i, byte in enumerate(whole) if byte == 10]
    for size in range(len(whole) + 1):
        path = fresh(tmp_path, whole[:size])
        FaultyDisk(monkeypatch, path.parent)
        kept = sum(end <= size for end in ends)
        if size and not kept:
            with pytest.raises(InputError, match="left untouched"):
                Ledger(path)
            assert path.read_bytes() == whole[:size]
            continue
        torn = whole[ends[kept - 1] + len(line_end) : size] if kept else b""
        assert verify(path).ok == bool(size and not torn)
        with Ledger(path) as ledger:
            ledger.append("note", {"n": 99})
        assert verify(path).ok
        assert notes(path) == [*range(kept - 1), 99]
        saved = [path.with_name(e["data"]["saved_as"]) for e in events(path, "ledger.tail_recovered")]
        assert [file.read_bytes() for file in saved] == [torn] * bool(torn)


@pytest.mark.parametrize("mask", range(1, 256) if LONG else [0x01, 0x20, 0x80])
def test_any_flipped_byte_is_found_on_its_line(tmp_path, sound, mask):
    path = fresh(tmp_path, sound)
    with open(path, "r+b", buffering=0) as file:
        for offset, byte in enumerate(sound):
            if (offset, byte ^ mask) == (len(sound) - 1, 13):
                continue  # a CRLF ledger that lacks its last byte, with every event intact
            file.seek(offset)
            file.write(bytes([byte ^ mask]))
            found = verify(path)
            assert (found.ok, found.first_bad_line) == (False, sound.count(b"\n", 0, offset) + 1), offset
            file.seek(offset)
            file.write(bytes([byte]))
