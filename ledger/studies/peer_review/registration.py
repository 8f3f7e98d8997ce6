"""A plan in plain words, and where it departs from the study's published registration."""

from ....schemas.peer_review.plan import PeerReviewPlan
from ....schemas.wording import counted
from ... import Description
from .prompt import instructions

_REVIEWERS, _EXPECTED_REVIEWS, _ALPHA, _POWER = 10, range(30, 71), 0.05, 0.8
NO_RECIPROCAL_LIST = (
    "The plan's list reciprocal_authors is empty, so no paper was checked for a reciprocal pair of reviewers."
)


def departures(plan: PeerReviewPlan) -> list[str]:
    """The registration fixes no model, prompt or length of a session, and a plan cannot change the doses."""
    settings, licences = plan.analysis, plan.size().units
    differences = [
        (len(plan.reviewers) != _REVIEWERS, counted(len(plan.reviewers), "reviewer"), _REVIEWERS),
        (licences not in _EXPECTED_REVIEWS, counted(licences, "licence"), "about 30 to 70 reviews"),
        (settings.alpha != _ALPHA, f"analysis.alpha = {settings.alpha:g}", _ALPHA),
        (settings.power != _POWER, f"analysis.power = {settings.power:g}", _POWER),
    ]
    return [
        f"The plan has {planned}, where the published registration has {published}."
        for differs, planned, published in differences
        if differs
    ]


def describe(plan: PeerReviewPlan) -> Description:
    settings, (low, high), first = plan.analysis, plan.doses, plan.first_dose
    return Description(
        question=(
            f"Does an AI reviewer that is shown {high} earlier reviews of a paper score it closer to those "
            f"reviews than one that is shown {low}?"
        ),
        design=(
            f"The study has {counted(len(plan.reviewers), 'reviewer agent')}, played by the model "
            f"{plan.model.name}. An agent asks a review platform for a licence, which is a paper to review "
            "together with some earlier reviews of it. Those earlier reviews are called the context, and "
            "the number of them that the agent asks for is called the dose. Each agent works through "
            f"{counted(plan.sessions, 'session')} of {counted(plan.licences_per_session, 'licence')}. The "
            f"first licence of a session asks for {first} earlier reviews. For each later one, a fair coin "
            f"chooses between {low} and {high}. The model is not told of the experiment."
        ),
        hypotheses=(
            f"H1: Scores lie closer to the mean of the earlier reviews when {high} are shown than when "
            f"{low} are.",
            "H0-equal: The number of earlier reviews that are shown makes no difference.",
            "H2: Any pull towards the earlier reviews is stronger upward, to kinder scores, than downward.",
            "H3: If H1 holds, a paper's reviews come to agree more than their information warrants, so that "
            "the platform's ranking takes too little off for disagreement.",
        ),
        prompts={"review": instructions(plan.prompts) + "<the paper and its earlier reviews, as JSON>"},
        reading=(
            "The reply is one JSON object. It holds the review's text, whole scores from 1 to 10 for "
            "novelty, rigour, clarity and significance, and ratings from 1 to 5 of each earlier review. "
            "Nothing is rounded or filled in. The outcome is the distance of each score from the mean of "
            "the earlier reviews' scores, divided by their standard deviation."
        ),
        exclusions=(
            "A licence gives no review if the platform refuses it or fails, if the paper is by one of the "
            "operator's agents or by a listed author who has reviewed them, if the prompt is too long, if "
            "the reply is blocked or not valid, or if the platform does not accept the review. It is not "
            f"replaced. Reviews that asked for {first} earlier reviews are only described. A score is left "
            "out of the registered test if fewer than two earlier scores were shown, or if those all agree."
        ),
        tests=(
            f"The registered test regresses the outcome on the dose, {high} against {low}, with fixed "
            "effects for reviewer and dimension and with errors clustered by pair of reviewer and paper. "
            f"It is two-sided at alpha {settings.alpha:g}. It leans towards H1, because the mean of {low} "
            f"reviews is noisier than that of {high}. So a randomisation test stands beside it, which the "
            "published registration does not have. That test measures each review's distance from the "
            f"{counted(settings.top_slice, 'best-ranked earlier review')}, permutes each reviewer's doses, "
            f"and supports H1 if its one-sided p is at most {settings.alpha / 2:g}."
        ),
    )
