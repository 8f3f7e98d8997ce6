"""Made-up ledgers and plans, each built once in the scratch folder. Delete it when their format changes."""

import os
import random
import shutil
import sys
from contextlib import contextmanager, suppress
from unittest.mock import patch

import workload
from measure import expect

from studyledger.ledger import Ledger, run_study, status
from studyledger.ledger.models.received import Received
from studyledger.ledger.runner.clients import Clients
from studyledger.ledger.study.battery import fingerprint, write_battery
from studyledger.ledger.study.plans import write_plan
from studyledger.schemas.contagion.plan import ContagionPlan
from studyledger.schemas.errors import RunStopped
from studyledger.schemas.events import Question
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


def contagion_plan(folder, n, concurrency=workload.CONCURRENCY):
    questions = [
        Question(task_id=f"q{i}", question=workload.question(i), answer=city, aliases=[city.lower()])
        for i, city in enumerate(random.Random(0).choices(["Paris", "Lyon", "Brest"], [6, 2, 2], k=n))
    ]
    write_battery(folder / "battery.jsonl", questions)
    battery = {"file": "battery.jsonl", "n": n, "sha256": fingerprint(questions)}
    plan = ContagionPlan(battery=battery, operations={"concurrency": concurrency})
    write_plan(folder / "plan.toml", plan, "Made-up questions, for timing.")
    return folder / "plan.toml"


def contagion(bench, n, left=0):
    """The real runner's ledger after n questions, with `left` to go. Only the model's replies are made up."""

    async def call_model(self, key, intent):
        return Received(200, {"content-type": "application/json"}, workload.answer(random.Random(key)))

    def build(folder):
        path, plan = folder / "ledger.jsonl", contagion_plan(folder, n + left, concurrency=256)
        unused = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
        # The rehearsal comes first, and calls the sandbox as usual.
        run_study(path, plan, register_only=True)
        with (
            patch.object(Clients, "call_model", call_model),
            patch.dict(os.environ, unused),
            suppress(RunStopped),
        ):
            run_study(path, limit=n)
        expect("finished questions", status(path).finished_units, n)

    return cached(bench, f"contagion-{n}-{left}", build) / "ledger.jsonl"


def peer_review(bench, sessions):
    """A sandbox run of the registered plan, with `sessions` for each reviewer."""

    def build(folder):
        plan = PeerReviewPlan(sessions=sessions, seed=1, operations={"backoff_seconds": 0})
        write_plan(folder / "plan.toml", plan.model_copy(update={"seed": None}), "For timing.")
        run_study(folder / "ledger.jsonl", plan, sandbox=True)

    return cached(bench, f"peer-review-{sessions}", build) / "ledger.jsonl"
