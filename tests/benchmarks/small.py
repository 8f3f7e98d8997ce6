"""Whole commands on a ledger of 60 questions, each after one run that compiles its bytecode."""

import json
import random
import select
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

import fixtures
from measure import STUDYLEDGER, Broken, Row, expect

from studyledger.ledger import Ledger
from studyledger.ledger.log.reader import last_event


def _study(bench):
    return Path(shutil.copy(fixtures.contagion(bench, 60), bench.fresh(".jsonl")))


def _warm(bench, *words, says):
    bench.cli(*words, says=says)
    return bench.in_turn(lambda: bench.cli(*words, says=says).seconds)[0]


def startup(bench):
    path = _study(bench)
    yield Row("--help", _warm(bench, "--help", says="Commands:"), at_most=0.25)
    yield Row("tail", _warm(bench, "tail", path, says="study.finished"), at_most=0.25)
    yield Row("verify", _warm(bench, "verify", path, says=last_event(path).hash), at_most=0.25)


def sql(bench):
    query = "SELECT count(*) AS n FROM model_calls", "--format", "csv"
    yield Row("sql", _warm(bench, "sql", _study(bench), *query, says="2100"), at_most=0.6)
    [first] = bench.in_turn(lambda: bench.cli("sql", _study(bench), *query, says="2100").seconds)
    yield Row("sql, with no tables yet", first, at_most=0.6)


def follow(bench):
    """The delay runs from the start of an append until `tail -f` has printed the event."""
    path, delays, idle = _study(bench), [], 1 if bench.quick else 5
    command = [STUDYLEDGER, "tail", path, "-f", "-n", "1", "--json"]
    with Ledger(path) as ledger, subprocess.Popen(command, stdout=subprocess.PIPE) as process:

        def shown():
            if not select.select([process.stdout], [], [], 30)[0]:
                raise Broken("tail -f showed nothing for 30 s")
            return json.loads(process.stdout.readline())["seq"]

        def cpu():
            threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

        try:
            shown()
            for _ in range(10 if bench.quick else 50):
                time.sleep(random.uniform(0.02, 0.1))  # out of step with any polling
                start = time.perf_counter()
                seq = ledger.append("note.added", {}).seq
                expect("the event shown", shown(), seq)
                delays.append(time.perf_counter() - start)
            before = cpu()
            time.sleep(idle)
            busy = (cpu() - before) / idle
        finally:
            process.kill()
    yield Row(f"tail -f, median delay of {len(delays)}", median(delays), at_most=0.05)
    yield Row("tail -f, longest delay", max(delays), at_most=0.05)
    yield Row("tail -f, share of a core while idle", 100 * busy, at_most=1, unit="%")


def demo(bench):
    def run():
        seconds = bench.cli("demo", folder := bench.fresh()).seconds
        expect("reports", len(list(folder.glob("*.html"))), 2)
        return seconds

    yield Row("demo", bench.in_turn(run)[0], at_most=20)


ROWS = [startup, sql, follow, demo]
