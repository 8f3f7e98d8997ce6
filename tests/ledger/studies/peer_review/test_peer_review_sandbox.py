import json
from statistics import correlation, fmean, linear_regression, variance

import pytest
from support.review_support import plan, scores

from studyledger.ledger.sandbox.server import Request
from studyledger.ledger.studies.peer_review.prompt import read_review, review_prompt
from studyledger.ledger.studies.peer_review.simulated_platform import SimulatedPlatform
from studyledger.ledger.studies.peer_review.simulated_reviewer import Reviewer
from studyledger.ledger.studies.peer_review.wire import Licence, ShownReview
from studyledger.schemas.peer_review.events import ContextReview


def post(platform, path, body, key="Bearer dummy"):
    return platform(Request("POST", path, {}, {"authorization": key}, json.dumps(body).encode()))


def licence(platform, reference, size):
    return post(platform, "/v1/licences", {"reviewer": "a", "reference": reference, "context_size": size})


def test_a_context_is_the_top_slice_and_a_sample_capped_by_the_reviews_that_exist():
    platform = SimulatedPlatform(plan(sandbox={"thin_rate": 0.5}))
    ranks = [[r["rank"] for r in licence(platform, f"r{n}", 20).body["review_context"]] for n in range(60)]
    thin, full = [r for r in ranks if len(r) < 20], [r for r in ranks if len(r) == 20]
    assert len(thin) > 10 and len(full) > 10 and len(thin) + len(full) == 60
    assert all(sorted(shown) == list(range(1, len(shown) + 1)) for shown in thin)
    assert all(shown[:3] == [1, 2, 3] and len(set(shown)) == 20 for shown in full)
    assert len({tuple(shown) for shown in full}) == len(full)


def test_the_dose_and_the_order_of_arrival_do_not_change_the_paper():
    first, second = SimulatedPlatform(plan()), SimulatedPlatform(plan())
    licence(second, "earlier", 8)
    assert licence(first, "r", 5).body["paper"] == licence(second, "r", 20).body["paper"]


def test_a_request_that_took_no_effect_leaves_its_reference_free():
    platform = SimulatedPlatform(plan(sandbox={"failure_rate": 1}))
    assert [licence(platform, "r", 8).status for _ in range(2)] == [500, 500]


def test_earlier_reviews_have_the_stated_spread_and_correlation():
    platform = SimulatedPlatform(plan())
    papers = [
        [r["scores"] for r in licence(platform, f"r{n}", 20).body["review_context"]] for n in range(150)
    ]
    within = fmean(variance(review["rigour"] for review in paper) for paper in papers)
    assert within**0.5 == pytest.approx(1.3, abs=0.08)
    between = fmean(
        correlation(*([r[name] for r in paper] for name in ("rigour", "clarity"))) for paper in papers
    )
    assert between == pytest.approx(0.4, abs=0.07)


def test_the_platform_validates_requests_and_takes_a_review_once():
    platform = SimulatedPlatform(plan())
    assert [licence(platform, "r", size).status for size in (4, 21, "8")] == [422] * 3
    granted = licence(platform, "r", 5).body
    path = f"/v1/licences/{granted['id']}/review"
    ratings = [{"review_id": r["id"], "correctness": 3, "thoroughness": 3} for r in granted["review_context"]]
    review = {"scores": scores(5), "text": "Fine.", "ratings": ratings}
    for wrong in (
        {"scores": scores(11)},
        {"scores": scores(6.5)},
        {"text": ""},
        {"ratings": ratings[1:]},
        {"ratings": None},
        {"ratings": [rating | {"correctness": 6} for rating in ratings]},
    ):
        assert post(platform, path, review | wrong).status == 422
    assert post(platform, path, review, key="").status == 401
    assert post(platform, "/v1/licences/other/review", review).status == 404
    assert [post(platform, path, review).status for _ in range(2)] == [201, 409]


@pytest.mark.parametrize(
    ("sandbox", "size", "pull"),
    [
        ({"behaviour": "independent"}, 20, 0),
        ({"behaviour": "herding"}, 5, 0.2),
        ({"behaviour": "herding"}, 20, 0.5),
        ({"behaviour": "rational"}, 5, 5 / 6),
        ({"behaviour": "rational", "noise_ratio": 0.5}, 8, 2 / 3),
    ],
)
def test_simulated_reviewers_move_towards_the_context_by_the_known_pull(sandbox, size, pull):
    settings = plan(sandbox=sandbox)
    means, given = [1 + paper % 10 for paper in range(500)], []
    for paper, mean in enumerate(means):
        context = [ShownReview("r", "", ContextReview(scores=scores(mean)))] * size
        prompt = review_prompt(settings.prompts, Licence("l", "p", f"Paper {paper}", "Text.", None, context))
        given.append(fmean(score for _, score in read_review(Reviewer(settings).review(prompt), size).scores))
    assert linear_regression(means, given).slope == pytest.approx(pull, abs=0.06)
