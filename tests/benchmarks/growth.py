"""Time and memory as a ledger grows. Memory is the sum of the peaks of a process and its workers."""

import shutil

import fixtures
import workload
from measure import HERE, Row, expect, model_server, served, timed

from studyledger.ledger import Ledger, status
from studyledger.ledger.log.home import user_folder
from studyledger.ledger.log.reader import last_event
from studyledger.ledger.log.tail import tail
from studyledger.replay import open_tables

LINEAR, SAME = 1.25, 1.5  # How far noise may take a time that should be proportional, or constant.


def _linear(bench, work, measure, megabytes):
    before = None
    for n in bench.sizes:
        path = fixtures.ledger(bench, n)
        [(seconds, _, peak)] = bench.in_turn(lambda path=path, n=n: measure(path, n))
        if before:
            scaled = before[1] * n / before[0]
            yield Row(f"{work}, {n:,} events", seconds, f"{before[0]:,}, scaled", scaled, at_most=LINEAR)
        else:
            yield Row(f"{work}, {n:,} events", seconds)
        yield Row("  peak memory", peak, at_most=megabytes, unit="MB")
        before = n, seconds


def verify_growth(bench):
    def measure(path, n):
        return bench.side("ledger_verify", path, gives=n, memory=True)

    return _linear(bench, "verify", measure, megabytes=200)


def replay_growth(bench):
    def measure(path, n):
        side = bench.side("ledger_replay", path, file := bench.fresh(".duckdb"), gives=n, memory=True)
        file.unlink()
        return side

    return _linear(bench, "replay", measure, megabytes=2000)


def long_prompts(bench):
    n = 20 if bench.quick else 2000
    path = fixtures.long_prompts(bench, n)

    def measure():
        side = bench.side("ledger_replay", path, file := bench.fresh(".duckdb"), gives=n, memory=True)
        file.unlink()
        return side

    [(seconds, _, peak)] = bench.in_turn(measure)
    yield Row(f"replay, {n:,} different prompts of 500 kB", seconds)
    yield Row("  peak memory", peak, at_most=1000, unit="MB")


def long_gather(bench):
    """One gather of calls with different prompts of 500 kB, of which 16 are in flight."""
    n = 20 if bench.quick else 1000
    (plan := bench.fresh(".toml")).write_text(f'study = "long-prompts"\ncalls = {n}\n')

    def measure():
        path = bench.fresh(".jsonl")
        side = bench.side("ledger_study", path, plan, HERE / "long_study.py", address=address, memory=True)
        served(address, n)
        path.unlink()
        return side

    with model_server() as address:
        [(seconds, _, peak)] = bench.in_turn(measure)
    yield Row(f"One gather of {n:,} prompts of 500 kB", seconds)
    yield Row("  peak memory", peak, "all the prompts", n / 2, at_most=1, unit="MB")


def _constant(bench, work, measure):
    """Each figure is the mean of 50 calls, because one takes under a millisecond."""
    paths = {n: fixtures.ledger(bench, n) for n in bench.sizes}
    medians = bench.in_turn(
        *(lambda n=n: sum(measure(paths[n], n) for _ in range(50)) / 50 for n in bench.sizes)
    )
    yield Row(f"{work}, {bench.sizes[0]:,} events", medians[0])
    for n, seconds in zip(bench.sizes[1:], medians[1:], strict=True):
        yield Row(f"{work}, {n:,} events", seconds, f"{bench.sizes[0]:,} events", medians[0], at_most=SAME)


def open_growth(bench):
    def append(path):
        with Ledger(path) as ledger:
            return ledger.append("note.added", {"text": "one more"}).seq

    def measure(path, n):
        with fixtures.restored(path):
            seconds, seq = timed(append, path)
        expect("the new event", seq, n + 2)
        return seconds

    return _constant(bench, "Open and append", measure)


def tail_growth(bench):
    def measure(path, n):
        seconds, seqs = timed(lambda: [event.seq for event, _ in tail(path, count=10)])
        expect("the tail", seqs, list(range(n - 8, n + 2)))
        return seconds

    return _constant(bench, "tail -n 10", measure)


def catch_up(bench):
    n = 10_000 if bench.quick else 1_000_000
    path = fixtures.ledger(bench, n)

    def replay(file, events):
        seconds, db = timed(open_tables, path, db=file)
        with db:
            expect("events in the tables", db.execute("SELECT count(*) FROM events").fetchone()[0], events)
        return seconds

    def both():
        full = replay(file := bench.fresh(".duckdb"), n + 1)
        with fixtures.restored(path):
            with Ledger(path) as ledger:
                ledger.append_many(workload.events(100))
            more = replay(file, n + 101)
        file.unlink()
        return more, full

    [(more, full)] = bench.in_turn(both)
    yield Row(f"Catch up by 100, {n:,} events", more, "a full replay", full, faster=20)


def resume(bench):
    """From the start of `studyledger run` until the server sees a call, beside `studyledger verify`."""
    questions = (10_000 if bench.quick else 1_000_000) // fixtures.EVENTS_PER_QUESTION + 1
    path = fixtures.contagion(bench, questions, left=1)

    def first_call():
        with fixtures.restored(path):
            process = bench.cli("run", path, "--yes", address=address, memory=True)
            expect("the resumed run", status(path).stage, "finished")
        return served(address, workload.CALLS_PER_QUESTION)["first_call"] - process.start, process.megabytes

    def summed_up():
        return bench.cli("status", path).seconds

    def cold(measure):
        shutil.rmtree(user_folder() / "snapshots", ignore_errors=True)
        return measure()

    with model_server() as address:
        verify, first_status, later_status, (first_resume, peak), (later_resume, _) = bench.in_turn(
            lambda: bench.cli("verify", path).seconds,
            lambda: cold(summed_up),
            summed_up,
            lambda: cold(first_call),
            first_call,
        )
    size = f"{last_event(path).seq:,} events"
    yield Row(f"status, {size}", first_status, "verify", verify, at_most=3)
    yield Row("  again, with its snapshot", later_status, "verify", verify, at_most=3)
    yield Row(f"Resume to the first call, {size}", first_resume, "verify", verify, at_most=3)
    yield Row("  again, with its snapshot", later_resume, "verify", verify, at_most=3)
    yield Row("  peak memory", peak, "the ledger's size", path.stat().st_size / 1e6, unit="MB")


ROWS = [verify_growth, replay_growth, long_prompts, long_gather, open_growth, tail_growth, catch_up, resume]
