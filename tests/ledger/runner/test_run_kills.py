"""Runs of both studies, killed at random moments against a sandbox that outlives them."""

import multiprocessing
import os
import random
from collections import Counter

import pytest
from support import events
from support.runs import questions, small_plan, violations, wait_until

from studyledger.analyses import audit
from studyledger.ledger import run_study
from studyledger.ledger.sandbox.server import serve
from studyledger.ledger.study.definition import find_study
from studyledger.ledger.study.plans import read_plan
from studyledger.replay import open_tables
from studyledger.schemas.peer_review.plan import PeerReviewPlan

KILLS = 1000 if os.environ.get("STUDYLEDGER_LONG") else 100
OPERATIONS = {
    "concurrency": 4,
    "max_calls": 9999,
    "max_usd": 9999,
    "backoff_seconds": 0,
    "max_backoff_seconds": 0,
}
RESULTS = {
    "contagion": [
        "SELECT * EXCLUDE seq FROM answers WHERE task_id != 'q1'",  # How far q1 got is chance.
        "SELECT * EXCLUDE seq FROM claims",
    ],
    "peer-review": [
        # If a kill takes a refusal with it, a look-up's 403 may be about the look-up, so it stays unknown.
        "SELECT * EXCLUDE seq REPLACE (replace(status, 'licence_refused', 'licence_unknown') AS status) "
        "FROM licences",
        "SELECT * EXCLUDE seq FROM review_scores",
        "SELECT * EXCLUDE seq FROM ratings",
    ],
}

# Each run is a real process. They fork from one that has loaded the SDK, which takes a second.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["pytest", "anthropic", "genai_prices", "httpx", "httpcore", "httpcore2", "anyio._backends._asyncio"]
    + [
        f"studyledger.ledger.{name}"
        for name in (
            "runner.runs",
            "runner.calls",
            "studies.contagion.protocol",
            "studies.peer_review.protocol",
        )
    ]
)


def make_plan(study, folder, seed):
    if study == "contagion":
        sandbox = {"seed": seed, "block": ["q1"]}
        return read_plan(small_plan(folder, n=12, generations=4, sandbox=sandbox, operations=OPERATIONS))[1]
    return PeerReviewPlan(
        reviewers=list("abcd"), licences_per_session=8, sandbox={"seed": seed}, operations=OPERATIONS
    )


def run(path, plan, chance=None):
    """Register and run to the end. Returns the kills and the server's counts of requests."""
    kills, served = 0, Counter()

    def count(request):
        served["model" if request.path == "/v1/messages" else "http"] += 1

    with serve(count, *find_study(plan.study, None).sandbox(plan, questions(12))) as address:
        values = plan.model_dump()
        values["operations"]["base_url"] = address
        if "platform" in values:
            values["platform"] |= {"base_url": address, "key_env": "ANTHROPIC_API_KEY"}
        run_study(path, type(plan)(**values), register_only=True, amend="This server")
        while chance and b'"study.finished"' not in path.read_bytes():
            size = path.stat().st_size + chance.randrange(25_000)
            (runner := processes.Process(target=run_study, args=(path,), kwargs={"yes": True})).start()
            wait_until(lambda: path.stat().st_size > size or not runner.is_alive())  # noqa: B023
            runner.kill()
            runner.join()
            assert runner.exitcode in (0, -9)
            kills += runner.exitcode == -9
        run_study(path, yes=True)
    return kills, served


def results(path, study):
    with open_tables(path) as db:
        return [db.sql(f"{query} ORDER BY ALL").fetchall() for query in RESULTS[study]]


@pytest.mark.parametrize("study", RESULTS)
def test_a_killed_run_ends_as_an_unbroken_one_and_pays_for_nothing_twice(tmp_path, monkeypatch, study):
    monkeypatch.chdir(tmp_path)
    chance, kills, seed = random.Random(study), 0, 0
    while kills < KILLS:
        plan = make_plan(study, tmp_path, seed := seed + 1)
        killed, unbroken = tmp_path / f"killed-{seed}.jsonl", tmp_path / f"unbroken-{seed}.jsonl"
        more, served = run(killed, plan, chance)
        kills += more
        # The same registration, so that both have the same coins.
        unbroken.write_bytes(b"".join(killed.read_bytes().splitlines(keepends=True)[:2]))
        run(unbroken, plan)
        assert results(killed, study) == results(unbroken, study)
        assert all(results(killed, study))
        assert violations(audit(killed)) == set()
        logged = Counter(event["type"] for event in events(killed))
        for kind in ("model", "http"):
            sent = logged[f"{kind}.requested"]
            assert sent - logged[f"{kind}.interrupted"] <= served[kind] <= sent
        replies = [event["key"] for event in events(killed, "model.responded")]
        assert len(replies) == len(set(replies))
