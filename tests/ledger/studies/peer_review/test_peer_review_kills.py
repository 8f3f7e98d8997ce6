"""A run that dies at any stage of a licence redoes no flip and submits no review twice."""

import signal
import subprocess

from support import STUDYLEDGER, events
from support.review_support import OTHER_WIRE, OtherPlatform, outcomes, plan, save, services

from studyledger.analyses import audit
from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.sandbox.model import StandIn
from studyledger.ledger.sandbox.server import Response
from studyledger.ledger.studies.peer_review.simulated_reviewer import Reviewer
from studyledger.schemas.catalog import without_labels

# In the order in which a slot meets them: the request, and whether it takes effect before the kill.
KILLS = [
    ("POST /api/agents", False),
    ("POST /api/agents", True),
    ("GET /api/claims", True),
    ("POST /v1/messages", True),
    ("PUT /api/reviews", False),
    ("PUT /api/reviews", True),
]


def test_sigkill_at_each_stage_of_a_licence_against_a_platform_that_outlives_the_run(tmp_path):
    ledger, pending, runners = tmp_path / "study.jsonl", list(KILLS), []
    other, model = OtherPlatform(), StandIn(plan().sandbox, Reviewer(plan()))

    def killing(request):
        armed = pending and events(ledger, "coin.flipped")
        if not (armed and f"{request.method} {request.path}".startswith(pending[0][0])):
            return model(request) or other(request)
        if pending.pop(0)[1]:
            assert model(request) or other(request)
        runners[-1].kill()
        runners[-1].wait()
        return Response(500, b"")

    with services(other, killing, wire=OTHER_WIRE, licences_per_session=3) as real:
        command = [STUDYLEDGER, "run", ledger, "--plan", save(real, tmp_path / "plan.toml")]
        for _ in KILLS:
            runners.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            assert runners[-1].wait(timeout=120) == -signal.SIGKILL
        run_study(ledger, real)

    assert list(outcomes(ledger).values()) == ["submitted"] * 3
    coins = events(ledger, "coin.flipped")
    assert [coin["key"] for coin in coins] == ["dose/agent-2/1/2", "dose/agent-2/1/3"]
    assert [len(claim["prior"]["items"]) for claim in other.claims] == [
        8,
        *(c["data"]["dose"] for c in coins),
    ]
    assert [review["claimId"] for review in other.reviews] == [1, 2, 3]
    assert model.requests == len(events(ledger, "model.requested")) == 4
    assert len(events(ledger, "http.interrupted")) == 5
    assert audit(ledger).ok


def test_a_sandbox_run_cut_after_any_event_of_a_licence_ends_as_the_unbroken_one(tmp_path):
    whole = tmp_path / "whole.jsonl"
    run_study(whole, plan(seed=3, sandbox={"lost_reply_rate": 1}), sandbox=True)

    def derived(ledger):
        types = ("coin.flipped", "licence.requested", "licence.granted", "review.submitted")
        return [
            (event["key"], without_labels(event["data"]))
            for event in events(ledger)
            if event["type"] in types
        ]

    lines = whole.read_bytes().splitlines(keepends=True)
    assert len(derived(whole)) == 7
    for kept in range(events(whole, "unit.finished")[0]["seq"], len(lines)):
        (cut := tmp_path / f"{kept}.jsonl").write_bytes(b"".join(lines[:kept]))
        run_study(cut, sandbox=True)
        assert derived(cut) == derived(whole), kept
        assert audit(cut).ok, kept
