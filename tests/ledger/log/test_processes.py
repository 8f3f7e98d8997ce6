import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import orjson
from support import STUDYLEDGER, cli, events
from support.logfaults import LONG, notes

from studyledger.ledger import Ledger, verify

WRITER = """
import itertools, os, sys, time
from studyledger.ledger import Ledger
from studyledger.ledger.log import disk

def in_halves(fd, data, offset, write=disk.write):
    write(fd, data[:100], offset)
    time.sleep(0.001)  # so that readers and kills meet half a line
    write(fd, data[100:], offset + 100)

disk.write = in_halves
with Ledger(sys.argv[1]) as ledger:
    for n in itertools.count():
        seq, hash = ledger.append("note", {"writer": os.getpid(), "n": n})
        os.write(1, f"{seq} {hash}\\n".encode())
        time.sleep(0.005)
"""


def test_eight_processes_append_and_are_killed_while_others_read(tmp_path):
    path, chance = tmp_path / "a.jsonl", random.Random(1)
    acknowledged, killed, writers = [], [], []

    def start():
        return subprocess.Popen([sys.executable, "-c", WRITER, path], stdout=subprocess.PIPE, text=True)

    def kill(writer):
        acknowledged.append(writer.stdout.readline())
        time.sleep(chance.random() / 50)
        writer.kill()
        with writer:
            acknowledged.extend(writer.stdout)
        assert writer.returncode == -9
        killed.append(writer)

    def query():
        sql = "SELECT count(*) = max(seq) AND count(*) = count(DISTINCT seq) AS whole FROM events"
        return orjson.loads(cli("sql", path, sql, "--format", "json").stdout)

    follower = None
    try:
        writers += [start() for _ in range(8)]  # they also race to create the file
        acknowledged.append(writers[0].stdout.readline())
        with open(tmp_path / "seen", "wb") as seen:
            follower = subprocess.Popen(
                [STUDYLEDGER, "tail", path, "-f", "-n", "99999", "--json"], stdout=seen
            )
        with ThreadPoolExecutor(1) as pool:
            queries = [pool.submit(query) for _ in range(5 if LONG else 1)]
            while len(killed) < (100 if LONG else 10) or not queries[-1].done():
                assert all(verify(path).ok for _ in range(3)), "a false fault during appends"
                kill(writers[0])
                verify(path).require()
                writers.append(start())
                del writers[0]
                acknowledged.append(writers[0].stdout.readline())
                acknowledged.extend(writers[-1].stdout.readline() for _ in range(2))
            assert all(query.result() == [{"whole": True}] for query in queries)
        for writer in writers:
            kill(writer)
        with Ledger(path) as ledger:
            ledger.append("end", {})
        while (tmp_path / "seen").stat().st_size < path.stat().st_size:
            assert follower.poll() is None
            time.sleep(0.02)
    finally:
        for process in filter(None, [*writers, follower]):
            process.kill()
            process.wait()

    assert verify(path).ok
    assert (tmp_path / "seen").read_bytes() == path.read_bytes()
    logged = events(path, "note")
    assert set(acknowledged) <= {f"{event['seq']} {event['hash']}\n" for event in logged}
    for writer in killed:
        own = [event["data"]["n"] for event in logged if event["data"]["writer"] == writer.pid]
        assert own and own == list(range(len(own)))


FORKS = """
import asyncio, os, sys
from studyledger.ledger import Ledger

with Ledger(sys.argv[1]) as ledger:
    waiting = ledger.append_async("note", {"n": -1})
    waiting.send(None)  # it has its place, and is not yet written
    children = []
    for child in range(1, 4):
        if pid := os.fork():
            children.append(pid)
            continue
        for n in range(40):
            ledger.append("note", {"n": 100 * child + n})
        ledger.close()
        os._exit(0)
    for n in range(40):
        ledger.append("note", {"n": n})
    waiting.close()
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
"""


def test_forked_children_share_a_ledger_and_repeat_none_of_its_events(tmp_path):
    path = tmp_path / "a.jsonl"
    subprocess.run([sys.executable, "-c", FORKS, path], check=True, timeout=120)
    assert verify(path).ok
    assert sorted(notes(path)) == [-1, *(100 * child + n for child in range(4) for n in range(40))]
