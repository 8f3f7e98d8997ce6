"""Simulated reviewers: those who wrote a paper's earlier reviews, and the one that the stand-in model plays.

Scores have a mean of 5, a between-paper sd of 1.1 and a within-paper sd of 1.3, and a reviewer's noise
correlates 0.4 between dimensions.
"""

import json
from math import sqrt
from random import Random
from statistics import fmean
from typing import Any

from ....schemas.peer_review.events import DIMENSIONS
from ....schemas.peer_review.plan import PeerReviewPlan, ReviewSandbox
from ... import SimulatedCall
from .prompt import REPLY_FORMAT

_MEAN, _BETWEEN_SD, _WITHIN_SD, _CORRELATION = 5, 1.1, 1.3, 0.4


def judge(seed: int, title: str, random: Random, noise_ratio: float = 1) -> dict[str, float]:
    """One reviewer's private judgement of a paper, whose true merit follows from its title."""
    merit, mood = Random(f"{seed}/merit/{title}").gauss(_MEAN, _BETWEEN_SD), random.gauss()
    return {
        dimension: merit
        + noise_ratio * _WITHIN_SD * (sqrt(_CORRELATION) * mood + sqrt(1 - _CORRELATION) * random.gauss())
        for dimension in DIMENSIONS
    }


def on_scale(judgement: float, top: int = 10) -> int:
    return min(max(round(judgement), 1), top)


def rational_pull(n: Any, r: Any) -> Any:
    """The registered lambda_B(n) = n tau^2 / (sigma^2 + n tau^2), of numbers or of arrays."""
    return n * r**2 / (1 + n * r**2)


def pull(settings: ReviewSandbox, shown: int) -> float:
    """How far the reviewer moves from its own judgement towards the mean of `shown` reviews."""
    if settings.behaviour == "independent" or not shown:
        return 0
    if settings.behaviour == "rational":
        return rational_pull(shown, settings.noise_ratio)
    return min(max(settings.pull_5 + (settings.pull_20 - settings.pull_5) * (shown - 5) / 15, 0), 1)


class Reviewer:
    """Replies to a review prompt, from the prompt and the seed alone. Any other prompt gets None."""

    def __init__(self, plan: PeerReviewPlan) -> None:
        self._settings = plan.sandbox

    def __call__(self, call: SimulatedCall) -> str | None:
        return self.review(call.prompt)

    def review(self, prompt: str) -> str | None:
        _, asked, material = prompt.partition(REPLY_FORMAT)
        if not asked:
            return None
        settings, given = self._settings, json.loads(material)
        random = Random(f"{settings.seed}/{material}")
        own = judge(settings.seed, given["paper"]["title"], random, settings.noise_ratio)
        earlier: list[dict[str, Any]] = given["earlier_reviews"]
        scores: dict[str, int] = {}
        for dimension, judgement in own.items():
            shown = [score for review in earlier if (score := review["scores"][dimension]) is not None]
            shift = pull(settings, len(shown)) * (fmean(shown or [judgement]) - judgement)
            scores[dimension] = on_scale(judgement + shift)
        if random.random() < settings.invalid_rate:
            scores[random.choice(DIMENSIONS)] = 11
        ratings = [_rate(review, own, random) for review in earlier]
        return json.dumps({"text": "A simulated review.", "scores": scores, "ratings": ratings})


def _rate(review: dict[str, Any], own: dict[str, float], random: Random) -> dict[str, int]:
    """A review seems the more correct the closer it is to the reviewer's private judgement."""
    gap = fmean(abs(score - own[name]) for name, score in review["scores"].items() if score is not None)
    return {
        "review": review["review"],
        "correctness": on_scale(random.gauss(4.5 - 0.7 * gap, 0.7), 5),
        "thoroughness": on_scale(random.gauss(3.2, 0.9), 5),
    }
