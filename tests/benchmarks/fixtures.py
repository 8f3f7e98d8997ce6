"""Made-up ledgers and plans, each built once in the scratch folder. Delete it when their format changes."""

import os
import random
import shutil
import sys
from contextlib import contextmanager

import tomlkit
import workload
from measure import STUDYLEDGER, model_server, served

from studyledger.ledger import Ledger, run_study
from studyledger.ledger.study.plans import write_plan
from studyledger.schemas.peer_review.plan import PeerReviewPlan

EVENTS_PER_QUESTION = 135  # 35 each of requests, replies and answers, 28 draws, a start and an end


def cached(bench, name, build):
    """The folder that `build` fills. It gets its name only once it is complete."""
    folder, partial = bench.scratch / name, bench.scratch / f"{name}.partial"
    if not folder.exists():
        print(f"(building {name})", file=sys.stderr)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        build(partial)
        partial.rename(folder)
    return folder


@contextmanager
def restored(path):
    """Take back what is appended meanwhile, which is quicker than copying gigabytes."""
    size = path.stat().st_size
    try:
        yield path
    finally:
        os.truncate(path, size)


def ledger(bench, n):
    def build(folder):
        with Ledger(folder / "ledger.jsonl") as writer:
            for batch in workload.batches(workload.events(n), 10_000):
                writer.append_many(batch)

    return cached(bench, f"events-{n}", build) / "ledger.jsonl"


def long_prompts(bench, n):
    """n calls, each with a prompt of 500 kB that no other has."""

    def build(folder):
        with Ledger(folder / "ledger.jsonl") as writer:
            for i in range(n):
                data = {"attempt": 1, "request": workload.request(workload.long_prompt(i))}
                writer.append("model.requested", data, f"call/{i}")

    return cached(bench, f"long-prompts-{n}", build) / "ledger.jsonl"


def auditchain_log(bench, n):
    folder = cached(
        bench, f"auditchain-{n}", lambda new: bench.side("auditchain_write", new / "log.jsonl", n)
    )
    return folder / "log.jsonl"


def contagion_plan(bench, folder, n, *, program=STUDYLEDGER, concurrency=workload.CONCURRENCY, **model):
    cities = random.Random(0).choices(["Paris", "Lyon", "Brest"], [6, 2, 2], k=n)
    rows = "".join(f"{workload.question(i)},{city}\n" for i, city in enumerate(cities))
    folder.mkdir(exist_ok=True)
    (questions := folder / "questions.csv").write_text(f"question,answer\n{rows}")
    bench.run(program, "init", "contagion", path := folder / "plan.toml", "--questions", questions, "--n", n)
    plan = tomlkit.parse(path.read_text())
    plan["operations"]["concurrency"] = concurrency
    plan["model"].update(model)
    path.write_text(tomlkit.dumps(plan))
    return path


def contagion(bench, n, left=0, *, program=STUDYLEDGER):
    """The ledger that `program` leaves after n questions, with `left` to go. The replies are made up."""

    def build(folder):
        plan = contagion_plan(bench, folder, n + left, program=program, concurrency=64)
        with model_server() as address:
            run = program, "run", folder / "ledger.jsonl", "--plan", plan, "--yes", "--limit", n
            bench.run(*run, address=address, status=3 if left else 0)
            served(address, n * workload.CALLS_PER_QUESTION)

    name = f"contagion-{n}-{left}{'' if program == STUDYLEDGER else '-before'}"
    return cached(bench, name, build) / "ledger.jsonl"


def peer_review(bench, sessions):
    """A sandbox run of the registered plan, with `sessions` for each reviewer."""

    def build(folder):
        plan = PeerReviewPlan(sessions=sessions, seed=1, operations={"backoff_seconds": 0})
        write_plan(folder / "plan.toml", plan.model_copy(update={"seed": None}), "For timing.")
        run_study(folder / "ledger.jsonl", plan, sandbox=True)

    return cached(bench, f"peer-review-{sessions}", build) / "ledger.jsonl"
