"""Ours and each peer in turn, on the same work. Times leave out imports, unless a row says otherwise."""

from importlib.metadata import version
from math import ceil

import fixtures
import numpy as np
import scipy.stats
from measure import Row, expect, model_server, served, timed
from workload import CALLS_PER_QUESTION, CONCURRENCY, GENERATIONS

from studyledger.analyses.statistics import bootstrap as resampling
from studyledger.analyses.statistics.ranks import auc
from studyledger.ledger import status


def _appends(bench, peer, n, how):
    return bench.in_turn(
        lambda: bench.side("ledger_append", bench.fresh(), n, how, gives=n).seconds,
        lambda: bench.side(peer, bench.fresh(), n, how, gives=n).seconds,
    )


def one_writer(bench):
    n = 200 if bench.quick else 5000
    ours, bare = _appends(bench, "bare_append", n, "one")
    yield Row(f"One writer, {n:,} durable events", ours, "write, fdatasync", bare, faster=0.85)


def tasks(bench):
    n = 640 if bench.quick else 12_800
    ours, peer = _appends(bench, "eventsourcing_append", n, "tasks")
    yield Row(f"64 tasks, {n:,} durable events", ours, "eventsourcing", peer, faster=10)


def batches(bench):
    n = 5000 if bench.quick else 100_000
    ours, peer = _appends(bench, "eventsourcing_append", n, "batches")
    yield Row(f"Batches of 1,000, {n:,} events", ours, "eventsourcing", peer, faster=2)
    ours, peer = max(bench.last_rounds, key=lambda pair: pair[0] / pair[1])
    yield Row("  the worst round", ours, "eventsourcing", peer, faster=2)


def verify(bench):
    """auditchain reads its file once, without keys. Its check also computes a Merkle root."""
    n = 10_000 if bench.quick else 1_000_000
    path, log = fixtures.ledger(bench, n), fixtures.auditchain_log(bench, n)
    digest, ours, peer = bench.in_turn(
        lambda: bench.side("sha256", path, gives=path.stat().st_size).seconds,
        lambda: bench.side("ledger_verify", path, gives=n).seconds,
        lambda: bench.side("auditchain_verify", log, gives=n).seconds,
    )
    yield Row(f"verify, {n:,} events", ours, "auditchain", peer, faster=15)
    yield Row(f"verify, {n:,} events", ours, "one core's SHA-256", digest, at_most=3)


def replay(bench):
    """Each side keeps its defaults: DuckDB makes `data` a struct, and ours stores it as JSON."""
    n = 10_000 if bench.quick else 1_000_000
    path = fixtures.ledger(bench, n)

    def load(side, to_file):
        file = bench.fresh(".duckdb")
        seconds = bench.side(side, path, file if to_file else None, gives=n).seconds
        file.unlink(missing_ok=True)
        return seconds

    for where, to_file in (("to a file", True), ("in memory", False)):
        ours, peer = bench.in_turn(
            lambda f=to_file: load("ledger_replay", f), lambda f=to_file: load("duckdb_load", f)
        )
        yield Row(f"Verified replay {where}, {n:,} events", ours, "read_json_auto", peer, faster=2)


def _study_sides(bench, address, questions, provider="anthropic", concurrency=CONCURRENCY):
    """Ours, the bare SDK and Inspect AI. Each gives seconds: after imports, in all, of server CPU."""
    calls, model, sdk = questions * CALLS_PER_QUESTION, {}, "sdk_study"
    if provider == "openai":
        model, sdk = {"api": "openai-chat", "base_url": f"{address}/v1"}, "openai_study"
    plan = fixtures.contagion_plan(bench, bench.fresh(), questions, concurrency=concurrency, **model)

    def side(name, *arguments, gives=calls):
        run = bench.side(name, *arguments, gives=gives, address=address)
        counts = served(address, calls)
        expect(f"{name} keeps to {concurrency} calls at once", counts["most_at_once"] <= concurrency, True)
        return run.seconds, run.whole, counts["cpu"]

    def ours():
        figures = side("ledger_study", path := bench.fresh(".jsonl"), plan, gives=None)
        found = status(path)
        expect("the run", (found.stage, found.finished_units, found.calls), ("finished", questions, calls))
        return figures

    return (
        ours,
        lambda: side(sdk, questions),
        lambda: side("inspect_study", questions, bench.fresh(), provider),
    )


def study(bench):
    """One server in its own process, 16 calls at once. Ours includes registration, the rehearsal (35 more
    calls, to the sandbox) and every sync. The bare SDK logs nothing, and parses each reply in
    `messages.create`. Inspect AI keeps its default log, with no display, scorer or control server."""
    ask = "import importlib.metadata as m; print(m.version('anthropic'))"
    expect("the peers' SDK", bench.run(bench.peers, "-c", ask).out.strip(), version("anthropic"))
    questions = 3 if bench.quick else 60
    with model_server() as address:
        ours, sdk, inspect = bench.in_turn(*_study_sides(bench, address, questions))
    for i, span in enumerate(("after imports", "whole process")):
        work = f"{questions * CALLS_PER_QUESTION:,} instant calls, {span}"
        yield Row(work, ours[i], "Inspect AI", inspect[i], faster=4)
        yield Row(work, ours[i], "the bare SDK", sdk[i], at_most=1.35)
    yield Row("  the server's CPU meanwhile", ours[2], "the run", ours[0])


def chat_study(bench):
    """The same study through Chat Completions, beside the openai SDK."""
    questions = 3 if bench.quick else 60
    with model_server() as address:
        ours, sdk, inspect = bench.in_turn(*_study_sides(bench, address, questions, "openai"))
    work = f"{questions * CALLS_PER_QUESTION:,} instant calls, openai-chat"
    yield Row(work, ours[0], "Inspect AI", inspect[0], faster=7)
    yield Row(work, ours[0], "the bare SDK", sdk[0], at_most=1)


def in_flight(bench):
    questions = 3 if bench.quick else 300
    with model_server() as address:
        many, few = bench.in_turn(
            *(_study_sides(bench, address, questions, concurrency=n)[0] for n in (256, 16))
        )
    work = f"{questions * CALLS_PER_QUESTION:,} instant calls, 256 at once"
    yield Row(work, many[0], "16 at once", few[0], at_most=1.1)


def audit_pass(bench):
    questions = 6 if bench.quick else 900
    path = fixtures.contagion(bench, questions)
    ours, parse = bench.in_turn(
        lambda: bench.side("ledger_audit", path, gives=True).seconds,
        lambda: bench.side("parse_once", path, gives="study.finished").seconds,
    )
    yield Row(f"audit, {questions * CALLS_PER_QUESTION:,} calls", ours, "one orjson pass", parse, at_most=8)


def latency(bench):
    """The ideal schedule keeps 16 calls in flight and costs nothing else."""
    questions = 3 if bench.quick else 60
    calls = questions * CALLS_PER_QUESTION
    with model_server(latency=0.2) as address:
        [ours] = bench.in_turn(_study_sides(bench, address, questions)[0])
    ideal = 0.2 * max(ceil(calls / CONCURRENCY), GENERATIONS)
    for i, span in enumerate(("after imports", "whole process")):
        yield Row(f"{calls:,} calls of 200 ms, {span}", ours[i], "the ideal schedule", ideal, at_most=1.1)


def bootstrap(bench):
    """The primary contrast of two AUCs. SciPy ranks each resample's claims; the intervals must be equal."""
    resamples = 200 if bench.quick else 10_000
    for questions, target in ((59, 30), (2000, 10)):
        ours, peer = _bootstraps(bench, questions, resamples)
        work = f"Bootstrap, B = {resamples:,}, {questions:,} questions"
        yield Row(work, ours, "scipy.stats.bootstrap", peer, faster=target)


def _bootstraps(bench, questions, resamples):
    rng, intervals = np.random.default_rng(0), []
    question = np.repeat(np.arange(questions), rng.integers(1, 5, questions))
    confidence = np.array([rng.integers(8, 21, rng.integers(1, 8)).mean() / 20 for _ in question])
    correct = (rng.random(len(question)) < 0.4).astype(float)
    survived = rng.random(len(question)) < 0.6 * confidence + 0.2 * correct

    def ours():
        scores = {"confidence": confidence, "correct": correct}
        aucs = {name: auc(score, survived, question, questions) for name, score in scores.items()}
        draws = resampling.bootstrap(aucs, questions, resamples, seed=1)
        intervals.append(draws["confidence"].minus(draws["correct"]).interval(0.95))

    def contrast(drawn):
        claims = np.repeat(np.arange(len(question)), np.bincount(drawn, minlength=questions)[question])
        alive = survived[claims]
        gap = scipy.stats.rankdata(confidence[claims]) - scipy.stats.rankdata(correct[claims])
        return gap[alive].sum() / (alive.sum() * (~alive).sum())

    def peer():
        options = {"n_resamples": resamples, "method": "percentile", "rng": np.random.default_rng(1)}
        found = scipy.stats.bootstrap((np.arange(questions),), contrast, vectorized=False, **options)
        intervals.append(tuple(found.confidence_interval))

    medians = bench.in_turn(lambda: timed(ours).seconds, lambda: timed(peer).seconds)
    expect(f"{intervals[:2]} are equal", bool(np.ptp(intervals, axis=0).max() < 1e-9), True)
    return medians


ROWS = [
    one_writer,
    tasks,
    batches,
    verify,
    replay,
    audit_pass,
    study,
    chat_study,
    in_flight,
    latency,
    bootstrap,
]
