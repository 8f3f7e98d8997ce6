import json
from collections import Counter
from hashlib import sha256

import pytest
from support import cli, events
from support.review_support import outcomes, plan, services

from studyledger.analyses import audit
from studyledger.ledger import Response, StandIn, run_study
from studyledger.ledger.studies.peer_review.protocol import study
from studyledger.ledger.studies.peer_review.simulated_platform import SimulatedPlatform
from studyledger.ledger.studies.peer_review.simulated_reviewer import Reviewer
from studyledger.ledger.study.plans import check_plan, read_plan
from studyledger.schemas import InputError, RunStopped
from studyledger.schemas.peer_review.plan import PeerReviewPlan


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """The default 70 licences, with every kind of mishap."""
    ledger = tmp_path_factory.mktemp("eventful") / "study.jsonl"
    rates = ("invalid", "conflict", "refusal", "failure", "rate_limit", "lost_reply", "excluded_author")
    sandbox = {f"{name}_rate": 0.1 for name in rates}
    sandbox |= {"excluded_author_rate": 0.2, "block": ["Simulated paper 0", "Simulated paper 1"]}
    sandbox |= {"refuse": ["Simulated paper 2", "Simulated paper 3"]}
    values = {"seed": 1, "reciprocal_authors": [f"friend-{n}" for n in range(10)], "sandbox": sandbox}
    run_study(
        ledger, PeerReviewPlan.model_validate(values | {"operations": {"backoff_seconds": 0}}), sandbox=True
    )
    return ledger


def test_init_writes_the_registered_plan_with_no_address_and_no_seed(tmp_path):
    cli("init", "peer-review", path := tmp_path / "plan.toml")
    _, written = read_plan(path)
    assert written == PeerReviewPlan()
    assert (len(written.reviewers), written.size().units) == (10, 70)
    assert (written.seed, written.platform.base_url) == (None, None)


def test_a_session_starts_at_8_and_then_follows_a_coin_that_is_on_disk_before_the_request(ledger):
    seen = []

    def platform(request):
        if request.path == "/v1/licences":
            coins = [event["data"]["dose"] for event in events(ledger, "coin.flipped")]
            seen.append((json.loads(request.body)["context_size"], coins))
        return sandbox(request)

    sandbox = SimulatedPlatform(plan())
    with services(platform, sessions=2, licences_per_session=4) as real:
        run_study(ledger, real)
    seed = events(ledger, "study.registered")[0]["data"]["seed"]
    expected, flipped = [], []
    for session in (1, 2):
        expected.append((8, flipped[:]))
        for position in (2, 3, 4):
            sides = [
                sha256(f"{seed}/dose/agent-2/{session}/{position}/{i}".encode()).hexdigest() for i in (0, 1)
            ]
            flipped.append(5 if sides[0] < sides[1] else 20)
            expected.append((flipped[-1], flipped[:]))
    assert seen == expected


def test_only_a_sandbox_run_may_fix_the_seed(tmp_path):
    with services(SimulatedPlatform(plan()), seed=7) as real, pytest.raises(InputError, match="seed"):
        run_study(tmp_path / "real.jsonl", real)
    for name in "ab":
        run_study(tmp_path / name, plan(), register_only=True)
    assert len({events(tmp_path / name, "study.registered")[0]["data"]["seed"] for name in "ab"}) == 2


def test_a_real_run_without_an_address_is_refused_before_anything_is_logged(ledger):
    with pytest.raises(InputError, match=r"platform\.base_url"):
        run_study(ledger, plan())
    assert not ledger.exists()


def test_every_mishap_uses_up_its_slot_and_is_disclosed(eventful):
    ends = Counter(outcomes(eventful).values())
    assert ends.total() == len(events(eventful, "licence.requested")) == 70
    assert len(events(eventful, "coin.flipped")) == 60
    assert set(ends) == {
        *(
            "submitted",
            "licence_conflict",
            "licence_refused",
            "licence_failed",
            "own_paper",
            "reciprocal_pair",
        ),
        *("content_filter", "refusal", "invalid_reply", "submission_conflict"),
    }
    result = audit(eventful)
    assert (result.ok, result.planned, result.realized) == (True, 70, ends["submitted"])
    for cause in ends.keys() - {"submitted"}:
        assert study.contingencies[cause] in result.disclosure


def test_each_409_is_logged_and_never_retried(eventful):
    answered = [event for event in events(eventful, "http.responded") if event["data"]["status"] == 409]
    conflicts = events(eventful, "platform.conflict")
    assert {event["data"]["stage"] for event in conflicts} == {"licence", "submission"}
    assert sorted(f"{event['key']}/1" for event in conflicts) == sorted(event["key"] for event in answered)
    for conflict in conflicts:
        later = events(eventful)[conflict["seq"] :]
        assert not [event for event in later if (event["key"] or "").startswith(f"{conflict['key']}/")]


def test_the_evidence_of_a_conflict_or_a_declined_paper_is_the_platforms_own_reply(eventful):
    logged, statuses = events(eventful), {}
    for drop in events(eventful, "unit.dropped"):
        evidence = logged[drop["data"]["evidence"] - 1]
        if evidence["type"] == "http.responded" and not evidence["key"].startswith("decline/"):
            statuses.setdefault(drop["data"]["cause"], []).append(evidence["data"]["status"])
    ends = Counter(outcomes(eventful).values())
    for cause in ("licence_conflict", "submission_conflict"):
        assert statuses[cause] == [409] * ends[cause]
    assert [status // 100 for status in statuses["own_paper"]] == [2] * ends["own_paper"]


def test_a_reply_that_was_cut_short_is_not_submitted_even_if_it_holds_a_review(ledger):
    stand_in = StandIn(plan().sandbox, Reviewer(plan()))

    def cut(request):
        whole = stand_in(request)
        return whole and Response(200, whole.body | {"stop_reason": "model_context_window_exceeded"})

    with services(SimulatedPlatform(plan()), cut) as real:
        run_study(ledger, real)
    assert [drop["data"]["detail"] for drop in events(ledger, "unit.dropped")] == [
        "the reply was cut short"
    ] * 2


def test_an_empty_list_of_reciprocal_authors_and_a_variant_are_disclosed(ledger, eventful):
    run_study(ledger, plan(), sandbox=True)
    assert [(each.kind, each.text.split(",")[0]) for each in sorted(audit(ledger).deviations, key=str)] == [
        ("caveat", "The plan's list reciprocal_authors is empty"),
        ("departure", "The plan has 1 reviewer"),
        ("departure", "The plan has 2 licences"),
    ]
    assert not {"caveat", "departure"} & {each.kind for each in audit(eventful).deviations}


def test_the_description_explains_its_terms_and_gives_the_prompt_that_is_sent(eventful):
    described = study.describe(PeerReviewPlan())
    for term in ("dose", "context"):
        assert term not in described.question
        assert described.design.index(term) == described.design.index(f"called the {term}") + len(
            "called the "
        )
    sent = events(eventful, "model.requested")[0]["data"]["request"]["messages"][0]["content"]
    assert sent.rpartition("\n")[0] == described.prompts["review"].rpartition("\n")[0]


def test_declined_papers_reach_no_model_and_invalid_replies_reach_no_platform(eventful):
    keys = {event["key"] for event in events(eventful) if event["type"].endswith(".requested")}
    for slot, cause in outcomes(eventful).items():
        if cause in ("own_paper", "reciprocal_pair", "invalid_reply", "content_filter", "refusal"):
            assert f"submission/{slot}/1" not in keys
            assert f"decline/{slot}" in keys
            assert (f"review/{slot}" in keys) == (cause not in ("own_paper", "reciprocal_pair"))
    declined = {
        event["data"]["cause"]: event["data"]["author"] for event in events(eventful, "licence.declined")
    }
    assert declined["own_paper"].startswith("agent-") and declined["reciprocal_pair"].startswith("friend-")


def test_the_model_sees_the_whole_context_and_nothing_of_the_experiment(eventful):
    calls = {event["key"]: event["data"]["request"] for event in events(eventful, "model.requested")}
    openings = set()
    for review in events(eventful, "review.submitted"):
        [message] = calls[review["key"]]["messages"]
        opening, _, material = message["content"].rpartition("\n")
        openings.add(opening)
        earlier = json.loads(material)["earlier_reviews"]
        assert [each["scores"] for each in earlier] == [each["scores"] for each in review["data"]["context"]]
        for word in ("dose", "coin", "experiment", "context_size", "session", "agent-", "rank", "author"):
            assert word not in json.dumps(calls[review["key"]]).lower()
    assert len(openings) == 1


def test_hidden_authors_are_named_in_the_disclosure(ledger, eventful):
    run_study(ledger, plan(sandbox={"hide_authors": True}), sandbox=True)
    assert "hid the authors in 2 of 2 granted licences" in audit(ledger).disclosure
    assert "could not be checked" not in audit(eventful).disclosure


def test_a_prompt_over_the_limit_is_dropped_not_cut(ledger):
    run_study(ledger, plan(prompts={"max_bytes": 500}), sandbox=True)
    assert set(outcomes(ledger).values()) == {"too_long"}
    assert not events(ledger, "model.requested")


def test_a_pilot_resumes_in_its_session_and_may_move_the_platform_but_not_reshape_it(ledger):
    with services(SimulatedPlatform(plan()), licences_per_session=3) as first, pytest.raises(RunStopped):
        run_study(ledger, first, limit=2)
    with services(SimulatedPlatform(plan()), licences_per_session=3, wire={"decline_path": ""}) as reshaped:  # noqa: SIM117
        with pytest.raises(InputError, match=r"platform\.decline_path"):
            run_study(ledger, reshaped, amend="a new path")
    with services(SimulatedPlatform(plan()), licences_per_session=3) as moved:
        run_study(ledger, moved, amend="a new address")
    assert outcomes(ledger) == {f"agent-2/1/{position}": "submitted" for position in (1, 2, 3)}
    assert audit(ledger).ok


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"reviewers": ["a", "a"]}, "twice"),
        ({"reviewers": ["a/1"]}, "reviewers.0"),
        ({"doses": [5, 10]}, "doses.1"),
        ({"platform": {"reviewer_key_env": {"agent-1": "KEY"}}}, "agent-1, who is not"),
        ({"platform": {"key_env": "rcs_live_abc123"}}, "platform.key_env"),
        ({"platform": {"auth_template": "Bearer abc123"}}, "platform.auth_template"),
        ({"platform": {"request": {"path": "licences"}}}, "starts with one /"),
        ({"platform": {"request": {"path": "/l/{paper}"}}}, "only {reviewer}, {reference}"),
        ({"platform": {"request": {"reference": ""}}}, "no reference"),
        ({"platform": {"lookup": {"licence": "/v1/current"}}}, "must hold {reference}"),
        ({"platform": {"submission": {"path": "/reviews"}}}, "must name the licence or the paper"),
        ({"platform": {"submission": {"rigour": "scores.novelty"}}}, "both use the field"),
        ({"platform": {"submission": {"text": "scores"}}}, "both use the field"),
    ],
)
def test_a_plan_that_could_not_be_run_as_written_is_refused(values, message):
    with pytest.raises(InputError) as refusal:
        check_plan(study, values, "plan.toml")
    assert message in str(refusal.value)
