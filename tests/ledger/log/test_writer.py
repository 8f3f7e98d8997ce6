import asyncio
import errno
import hashlib
import os
import re
import threading
from collections import Counter
from datetime import date

import numpy as np
import pytest
from support import events
from support.logfaults import FaultyDisk, make, notes

from studyledger.ledger import Ledger, verify
from studyledger.ledger.log import disk, format, writer
from studyledger.ledger.log.format import MAX_EVENT_BYTES, BrokenLedger
from studyledger.ledger.log.values import MAX_DEPTH, read_exact
from studyledger.ledger.log.writer import WriteFailed
from studyledger.schemas import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "l'é [1] *.jsonl"


@pytest.fixture(params=[-1, 1e9], ids=["in a thread", "in the loop"])
def either_commit(request, monkeypatch):
    monkeypatch.setattr(writer, "QUICK_COMMIT_SECONDS", request.param)


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {}


def test_a_line_is_laid_out_as_specified(path):
    with Ledger(path) as ledger:
        receipt = ledger.append("coin.flipped", {"dose": 5}, "dose/a/1/2")
    first, second, _ = path.read_bytes().split(b"\n")
    assert re.fullmatch(
        rb'\{"seq":2,"time":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z","type":"coin.flipped","key":"dose/a/1/2",'
        rb'"data":\{"dose":5\},"prev":"%b","hash":"%b"\}' % (first[-66:-2], receipt.hash.encode()),
        second,
    )
    assert receipt == (2, hashlib.sha256(second.rpartition(b',"hash":"')[0]).hexdigest())
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": {"score": float("nan")}}, r"data\.a\.score is nan"),
        ({"a": [1, np.float64("-inf")]}, r"data\.a\[1\] is -inf"),
        ({"text": "a\ud800"}, r"data\.text holds a lone surrogate"),
        ({"\udc00": 1}, r"data\.\\udc00 holds a lone surrogate"),
        ({"n": 2**64}, r"data\.n is an integer beyond 64 bits"),
        ({"n": -(10**5000)}, r"data\.n is an integer beyond 64 bits"),
        ({"day": date(2027, 1, 1)}, r"data\.day is of type datetime\.date"),
        ({"raw": b"x"}, r"data\.raw is of type bytes"),
        ({"a": {1: 2}}, r"data\.a has a key of type int"),
        (nested(MAX_DEPTH + 1), "nested more than 100 levels"),
        ([1], "must be a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inexact_value_is_refused_by_name_and_nothing_is_written(path, data, message):
    before = make(path).read_bytes()
    with Ledger(path) as ledger:
        with pytest.raises(InputError, match=message):
            ledger.append("note", data)
        with pytest.raises(InputError, match=f"event 2 of the batch: .*{message}"):
            ledger.append_many([("note", {}), ("note", data)])
        assert path.read_bytes() == before
        assert ledger.append("note", {}).seq == 5


def test_a_value_that_contains_itself_is_refused(path):
    data = {}
    data["a"] = data["b"] = data
    with Ledger(path) as ledger, pytest.raises(InputError, match="nested"):
        ledger.append("note", data)


def test_exact_values_come_back_as_they_were(path):
    data = {"text": '\0\x1b\u2028\n😀,"hash":"', "n": [2**64 - 1, -(2**63), 5e-324, 0.1], **nested(MAX_DEPTH)}
    with Ledger(path) as ledger:
        ledger.append("note", data)
        ledger.append("note", {"t": (np.int64(1), np.float64(0.1), np.str_("a")), "c": Counter("aa")})
    assert [event["data"] for event in events(path)[1:]] == [data, {"t": [1, 0.1, "a"], "c": {"a": 2}}]
    assert read_exact(path.read_bytes().split(b"\n")[1])["data"] == data
    assert verify(path).ok


@pytest.mark.parametrize(("type", "key"), [("ledger.created", None), ("", None), (1, None), ("a", 1)])
def test_reserved_and_malformed_names_are_refused(path, type, key):
    with Ledger(path) as ledger, pytest.raises(InputError):
        ledger.append(type, {}, key)
    assert verify(path).events == 1


def test_the_largest_event_is_read_back_and_a_larger_one_refused(path):
    with Ledger(path) as ledger:
        with pytest.raises(InputError, match="64 MiB"):
            ledger.append("note", {"a": "x" * MAX_EVENT_BYTES})
        ledger.append("note", {"a": "x" * (MAX_EVENT_BYTES - 300)})
    with Ledger(path) as ledger:
        assert ledger.append("note", {}).hash == verify(path).head


def test_an_empty_batch_and_a_closed_ledger_write_nothing(path):
    with Ledger(path) as ledger:
        assert ledger.append_many([]) is None
    with pytest.raises(InputError, match="closed"):
        ledger.append("note", {})
    assert verify(path).events == 1


def test_tasks_share_one_sync_and_keep_their_order(path, monkeypatch, either_commit):
    async def main():
        return await asyncio.gather(*(ledger.append_async("note", {"n": n}) for n in range(64)))

    with Ledger(path) as ledger:
        faulty = FaultyDisk(monkeypatch, path.parent)
        receipts = asyncio.run(main())
    assert faulty.calls == ["write", "sync"]
    assert notes(path) == list(range(64))
    assert receipts == [(event["seq"], event["hash"]) for event in events(path, "note")]


def test_threads_that_arrive_during_a_sync_share_the_next(path, monkeypatch):
    syncs, joined, join = [], threading.Semaphore(0), Ledger._join
    threads = [threading.Thread(target=lambda n=n: ledger.append("note", {"n": n})) for n in range(1, 17)]

    def sync(fd):
        syncs.append(fd)
        if len(syncs) == 1:
            monkeypatch.setattr(Ledger, "_join", lambda *args: (join(*args), joined.release())[0])
            for thread in threads:
                thread.start()
                assert joined.acquire(timeout=60)

    with Ledger(path) as ledger:
        monkeypatch.setattr(disk, "sync", sync)
        ledger.append("note", {"n": 0})
        for thread in threads:
            thread.join()
    assert len(syncs) == 2
    assert notes(path) == list(range(17))


def test_threads_loops_and_two_writers_each_get_their_own_receipt(path, either_commit):
    receipts = {}

    def work(ledger, base):
        async def task(n):
            receipts[n] = await ledger.append_async("note", {"n": n})

        async def main():
            await asyncio.gather(*map(task, range(base, base + 10)))

        asyncio.run(main())
        for n in range(base + 10, base + 20):
            receipts[n] = ledger.append("note", {"n": n})

    with Ledger(path) as one, Ledger(path) as two:
        threads = [threading.Thread(target=work, args=((one, two)[i % 2], 20 * i)) for i in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert verify(path).events == 121
    assert receipts == {e["data"]["n"]: (e["seq"], e["hash"]) for e in events(path, "note")}


@pytest.mark.parametrize("steps", [1, 2])
def test_a_cancelled_task_keeps_its_event_and_harms_no_other(path, either_commit, steps):
    async def main():
        tasks = [asyncio.create_task(ledger.append_async("note", {"n": n})) for n in range(3)]
        for _ in range(steps):
            await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with Ledger(path) as ledger:
        results = asyncio.run(main())
    assert [receipt.seq for receipt in results[1:]] == [3, 4]
    assert notes(path) == [0, 1, 2] and verify(path).ok


def test_every_task_of_a_failed_batch_is_told(path, monkeypatch, either_commit):
    async def main():
        return await asyncio.gather(*(ledger.append_async("a", {}) for _ in range(3)), return_exceptions=True)

    with Ledger(path) as ledger:
        FaultyDisk(monkeypatch, path.parent, "io", 2)
        assert [type(result) for result in asyncio.run(main())] == [WriteFailed] * 3


def test_a_slow_disk_does_not_hold_up_the_event_loop(path, monkeypatch):
    loop_ran = threading.Event()

    async def main():
        asyncio.get_running_loop().call_later(0.01, loop_ran.set)
        await ledger.append_async("note", {"n": 0})

    with Ledger(path) as ledger:
        monkeypatch.setattr(disk, "sync", lambda fd: loop_ran.wait(0.02))
        ledger.append("slow", {})
        monkeypatch.setattr(disk, "sync", lambda fd: loop_ran.wait(30) or pytest.fail("the loop stood still"))
        asyncio.run(main())
    assert notes(path) == [0]


def test_ctrl_c_during_an_append_leaves_the_writer_usable(path, monkeypatch):
    def half(fd, data, offset):
        os.pwrite(fd, data[:50], offset)
        raise KeyboardInterrupt

    with Ledger(path) as ledger:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(disk, "write", half)
            ledger.append("note", {"n": 0})
        ledger.append("note", {"n": 1})
    assert verify(path).ok and notes(path) == [1]


@pytest.mark.parametrize("change", ["deleted", "moved", "replaced", "cut", "rewritten"])
def test_a_writer_stops_when_its_file_is_taken_away(path, change):
    other = make(path.with_name("other"), 4)
    with Ledger(make(path)) as ledger:
        ledger.append("note", {"n": 3, "text": "é\u2028"}, "note/3")
        {
            "deleted": path.unlink,
            "moved": lambda: path.rename(other),
            "replaced": lambda: other.replace(path),
            "cut": lambda: os.truncate(path, path.read_bytes().index(b"\n") + 1),
            "rewritten": lambda: (path.write_bytes(other.read_bytes()), os.utime(path, (1, 1))),
        }[change]()
        before = {file: file.read_bytes() for file in path.parent.iterdir()}
        with pytest.raises(WriteFailed, match=f"{change}.* under its writer"):
            ledger.append("note", {"n": 4})
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_a_writer_does_not_mend_the_tail_of_a_file_that_was_moved(path):
    with Ledger(make(path)) as ledger:
        moved = path.rename(path.with_name("moved"))
        moved.write_bytes(before := moved.read_bytes() + b'{"se')
        with pytest.raises(WriteFailed, match="moved"):
            ledger.append("note", {"n": 3})
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {moved: before}


def test_a_file_that_is_emptied_while_it_is_opened_is_refused(path, monkeypatch):
    make(path)
    monkeypatch.setattr(disk, "lock", lambda fd, name: os.truncate(name, 0))
    with pytest.raises(BrokenLedger, match="left untouched"):
        Ledger(path)


def test_a_plain_append_comes_after_the_event_of_a_waiting_task(path):
    async def main():
        task = asyncio.create_task(ledger.append_async("note", {"n": 0}))
        await asyncio.sleep(0)
        ledger.append("note", {"n": 1})
        await task

    with Ledger(path) as ledger:
        asyncio.run(main())
    assert notes(path) == [0, 1]


def test_an_event_is_not_acknowledged_if_the_file_goes_during_its_sync(path, monkeypatch):
    with Ledger(path) as ledger, pytest.raises(WriteFailed, match="deleted"):
        monkeypatch.setattr(disk, "sync", lambda fd: path.unlink())
        ledger.append("note", {})


def test_a_writer_follows_a_symlink_and_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink("real.jsonl", "link.jsonl")
    with Ledger("link.jsonl") as ledger:
        monkeypatch.chdir(tmp_path.parent)
        ledger.append("note", {"n": 0})
    assert (tmp_path / "link.jsonl").is_symlink() and notes(tmp_path / "real.jsonl") == [0]


def test_refused_locks_give_a_clear_error_and_readers_still_work(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    before = make(path).read_bytes() + b"torn"
    path.write_bytes(before)
    monkeypatch.setattr(disk.fcntl, "flock", refuse)
    with pytest.raises(InputError, match="refuses locks"):
        Ledger(path)
    with pytest.raises(InputError, match="refuses locks"), disk.exclusive(path.with_name("lock")):
        pass
    assert verify(path).torn_bytes == 4 and path.read_bytes() == before


def test_a_side_lock_admits_one_holder(path):
    assert not disk.is_held(path) and not path.exists()
    with disk.exclusive(path):
        assert disk.is_held(path)
        with pytest.raises(disk.LockHeld), disk.exclusive(path):
            pass
    assert not disk.is_held(path)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"no newline", b"\n", b'{"seq":1}\n{"x', b"\0" * 100])
def test_a_file_that_is_not_a_ledger_is_left_untouched(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="left untouched"):
        Ledger(path)
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]


def test_a_pipe_a_folder_and_a_missing_folder_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path, tmp_path / "missing" / "a.jsonl"):
        for use in (Ledger, verify):
            with pytest.raises(InputError, match=re.escape(str(path))):
                use(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda sound: sound + b"garbage\n",
        lambda sound: sound + b"garbage\nmore",
        lambda sound: sound + b"\nafter a blank line",
        lambda sound: sound + sound.splitlines(keepends=True)[-1],
        lambda sound: sound.replace(b'"n":2', b'"n":7'),
    ],
)
def test_damage_beyond_a_torn_tail_is_not_repaired(path, damage):
    before = damage(make(path).read_bytes())
    path.write_bytes(before)
    with pytest.raises(BrokenLedger, match="studyledger recover"):
        Ledger(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_an_empty_file_becomes_a_ledger_and_stays_private(path):
    path.touch(0o600)
    assert notes(make(path)) == [0, 1, 2] and path.stat().st_mode & 0o777 == 0o600


def test_order_comes_from_seq_when_the_clock_steps_back(path, monkeypatch):
    with Ledger(path) as ledger:
        monkeypatch.setattr(format, "time_ns", lambda: 978307200 * 10**9)
        ledger.append("note", {"n": 0})
    assert events(path)[1]["time"] == "2001-01-01T00:00:00.000000Z" and verify(path).events == 2
