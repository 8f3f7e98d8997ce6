"""What the analysis of a run says of lost licences, conflicts and an early end."""

import json

import pytest
from scipy.stats import hypergeom
from support import ROOT, cli, events
from support.review_support import OTHER_WIRE, outcomes, plan, services

from studyledger.analyses import analyse
from studyledger.ledger import Response, run_study, stop_study
from studyledger.ledger.runner import preparation
from studyledger.ledger.studies.peer_review.simulated_platform import SimulatedPlatform
from studyledger.ledger.study.plans import stored_plan
from studyledger.schemas import RunStopped
from studyledger.schemas.peer_review.plan import PeerReviewPlan

DESIGN = {"reviewers": ["a", "b", "c"], "licences_per_session": 11, "seed": 4}
FEW_PAPERS = {"corpus": {"papers": 100}}


def numbers(test):
    return pytest.approx((test.estimate, test.se, test.p, test.n))


def run(ledger, sandbox, **values):
    settings = {"behaviour": "independent", "thin_rate": 0.3, "lost_reply_rate": 0.3} | sandbox
    run_study(ledger, plan(**DESIGN, analysis=FEW_PAPERS, sandbox=settings, **values), sandbox=True)
    return analyse(ledger)


@pytest.mark.parametrize("wire", [{}, OTHER_WIRE | {"context": OTHER_WIRE["context"] | {"rank": "place"}}])
def test_with_the_unaccepted_reviews_the_tests_give_what_they_would_have_given(tmp_path, monkeypatch, wire):
    whole = run(tmp_path / "whole.jsonl", {}, platform=wire)
    accept, turned_down = SimulatedPlatform._accept, []

    def accept_few_at_dose_20(self, names, body):
        licence = names.get("licence") or body["claimId"]
        if licence.endswith("_20") and licence[8] > "5":
            turned_down.append(licence)
            return Response(409, {"error": "licence expired"})
        return accept(self, names, body)

    monkeypatch.setattr(SimulatedPlatform, "_accept", accept_few_at_dose_20)
    result = run(tmp_path / "selected.jsonl", {}, platform=wire)
    repeated, loss = result.attrition.with_unaccepted, result.attrition.written
    assert repeated.added == loss.lost_at_20 == len(turned_down) >= 7
    assert numbers(whole.primary).expected == numbers(repeated.primary) != numbers(result.primary).expected
    assert numbers(whole.size_corrected).expected == numbers(repeated.size_corrected)
    assert (repeated.randomisation.p, repeated.randomisation.n) == (
        whole.randomisation.p,
        whole.randomisation.n,
    )

    chances = hypergeom.pmf(range(31), 30, loss.lost_at_20, loss.total_at_20)
    assert (loss.lost_at_5, loss.total_at_5 + loss.total_at_20) == (0, 30)
    assert loss.p == pytest.approx(chances[chances <= chances[loss.lost_at_20] * 1.000001].sum())
    assert "Warning: the two doses lost unequal shares" in result.headline()
    assert "Warning" not in whole.headline() and whole.attrition.with_unaccepted is None


def test_a_version_1_ledger_gives_its_unaccepted_reviews_from_the_exchanges(tmp_path, monkeypatch):
    (tmp_path / "old.jsonl").write_bytes((ROOT / "tests/format1/peer-review.jsonl").read_bytes())
    old = analyse(tmp_path / "old.jsonl")
    registered = events(tmp_path / "old.jsonl", "study.registered")[0]["data"]
    monkeypatch.setattr(preparation, "choose_seed", lambda *_: registered["seed"])
    again = stored_plan(PeerReviewPlan, registered["plan"])
    run_study(tmp_path / "new.jsonl", again, sandbox=True)
    read_back, logged = (
        old.attrition.with_unaccepted,
        analyse(tmp_path / "new.jsonl").attrition.with_unaccepted,
    )
    assert read_back.added == logged.added == 2
    assert numbers(read_back.primary).expected == numbers(logged.primary)
    assert read_back.randomisation.p == logged.randomisation.p


def test_a_copy_without_its_text_gives_the_same_tests_with_the_unaccepted_reviews(tmp_path):
    ledger = tmp_path / "study.jsonl"
    original = run(ledger, {"conflict_rate": 0.2}).attrition.with_unaccepted
    cli("publish", ledger, "-o", tmp_path / "package", "--withhold-text", "--reason", "Confidential papers.")
    copied = analyse(tmp_path / "package" / ledger.name).attrition.with_unaccepted
    assert (copied.added, copied.randomisation) == (original.added, original.randomisation)


def test_a_verdict_that_rests_on_what_was_accepted_is_called_out(tmp_path, monkeypatch):
    accept = SimulatedPlatform._accept

    def accept_only_conformists_at_dose_20(self, names, body):
        _, _, paper, size = names["licence"].split("_")
        top = self._licence(paper, int(size))["review_context"][:3]
        gap = sum(
            abs(3 * s - sum(each["scores"][name] for each in top)) for name, s in body["scores"].items()
        )
        return Response(409, {}) if size == "20" and gap > 12 else accept(self, names, body)

    monkeypatch.setattr(SimulatedPlatform, "_accept", accept_only_conformists_at_dose_20)
    result = run(tmp_path / "study.jsonl", {"thin_rate": 0})
    assert result.randomisation.p <= 0.025 < result.attrition.with_unaccepted.randomisation.p
    assert "the verdict depends on what the platform accepted" in result.headline()


def test_each_conflict_is_listed_with_what_the_platform_said(tmp_path):
    sandbox, said = SimulatedPlatform(plan()), [{"error": "no paper"}, b"<b>Expired</b>", b"\xff"]

    def platform(request):
        wanted = "/licences" if len(said) == 3 else "/review"
        return Response(409, said.pop(0)) if said and request.path.endswith(wanted) else sandbox(request)

    with services(platform, licences_per_session=4) as real:
        run_study(ledger := tmp_path / "study.jsonl", real)
    replies = [event["seq"] for event in events(ledger, "http.responded") if event["data"]["status"] == 409]
    result = analyse(ledger)
    assert result.frames["conflict_replies"].select("position", "stage", "reason", "reply_seq").rows() == [
        (1, "licence", '{"error":"no paper"}', replies[0]),
        (2, "submission", "<b>Expired</b>", replies[1]),
        (3, "submission", None, replies[2]),
    ]
    assert outcomes(ledger)["agent-2/1/4"] == "submitted"
    assert "reciprocal_authors is empty" in str(result)


def test_an_unfinished_or_stopped_study_has_estimates_and_no_verdict(tmp_path):
    ledger, strong = tmp_path / "study.jsonl", {"pull_5": 0, "pull_20": 1}
    with pytest.raises(RunStopped):
        run_study(ledger, plan(**DESIGN, analysis=FEW_PAPERS, sandbox=strong), sandbox=True, limit=30)
    unfinished = analyse(ledger)
    stop_study(ledger, "The result looks good.")
    for result in (unfinished, analyse(ledger)):
        assert result.primary.p < 0.01 and result.randomisation.p is not None
        assert set(json.loads(result.model_dump_json())["verdicts"].values()) == {None}
        assert result.headline().startswith("No verdict")
        assert not {"contradicted", "None"} & set(str(result).replace(".", " ").split())
        assert "H1 is supported." not in str(result).replace("\n", " ")
