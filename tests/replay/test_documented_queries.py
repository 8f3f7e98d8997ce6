"""The queries and the Python example of the docs, on sandbox runs of both studies."""

import re

import polars as pl
import pytest
from support import ROOT, events
from support.replay_ledgers import rows
from support.runs import small_plan

from studyledger.ledger.runner.runs import run_study
from studyledger.replay import open_tables
from studyledger.schemas.peer_review.plan import PeerReviewPlan


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def results(ledger, queries):
    with open_tables(ledger) as db:
        return [db.execute(query).fetchall() for query in queries]


@pytest.fixture(scope="module")
def contagion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contagion")
    sandbox = {"block": ["q1"], "fault_rate": 0.1, "accuracy": 0.3}
    run_study(folder / "study.jsonl", small_plan(folder, n=6, sandbox=sandbox), sandbox=True)
    return folder / "study.jsonl"


def test_the_queries_for_any_ledger_and_for_contagion(contagion):
    cost, retried, dropped, replies, accuracy, false, adopted = results(
        contagion, examples("reference/queries.md", "sql")[:7]
    )
    assert sum(row[2] for row in cost) == len(events(contagion, "model.requested"))
    assert (
        {row[0] for row in retried}
        == {event["key"] for event in events(contagion, "model.requested") if event["data"]["attempt"] > 1}
        != set()
    )
    assert [(row[0], row[1], row[3]) for row in dropped] == [("q1", "content_filter", "model.blocked")]
    assert len(replies) == 20
    assert all(
        "Which is city" in prompt and answer in reply for _, prompt, reply, answer, _ in replies if answer
    )
    assert [row[0] for row in accuracy] == [0, 1]
    assert false and all(truth != claim for _, truth, claim, _, _ in false)
    assert [(generation, 0 < share <= 1) for generation, share in adopted] == [(1, True)]


def test_the_queries_for_peer_review(tmp_path):
    ledger = tmp_path / "study.jsonl"
    run_study(ledger, PeerReviewPlan(seed=1, reviewers=("agent-1", "agent-2")), sandbox=True)
    licences, leniency, coins = results(ledger, examples("reference/queries.md", "sql")[7:])
    assert {row[0] for row in licences} == {5, 8, 20}
    assert [row[0] for row in leniency] == ["agent-1", "agent-2"]
    assert coins == [(len(events(ledger, "coin.flipped")), 0)]


def test_the_python_example(contagion, monkeypatch):
    monkeypatch.chdir(contagion.parent)
    exec(*examples("reference/sql.md", "python"), {})
    assert pl.read_parquet("founders.parquet").rows() == rows(
        contagion, "FROM claims WHERE intro_generation = 0"
    )
