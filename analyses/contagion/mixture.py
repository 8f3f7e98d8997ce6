# pyright: reportUnknownMemberType=false
"""In a population of several models: whose claims survive, and who adopts them. None of it is registered."""

from typing import Literal

import polars as pl

from ...schemas.contagion.plan import Analysis
from ..statistics.bootstrap import bootstrap, rate
from ..value import Value
from .estimates import Interval


class Survival(Value):
    """The true or the wrong founders that agents of one model asserted in generation 0."""

    model: str
    claims: Literal["true", "wrong"]
    founders: int
    survival_rate: float | None
    ci: Interval | None


class Adoption(Value):
    """The answers of one model that agents of another, or of the same, were shown."""

    source: str
    adopter: str
    shown: int
    repeated: int
    """How often the agent then made the same claim."""
    wrong_shown: int
    wrong_rate: float | None
    """The share of the wrong ones that were repeated."""
    ci: Interval | None


class Mixture(Value):
    survival: list[Survival]
    adoption: list[Adoption]


def mixture(
    answers: pl.DataFrame,
    exposures: pl.DataFrame,
    claims: pl.DataFrame,
    questions: int,
    conventions: Analysis,
) -> Mixture | None:
    """None if all agents are of one model. Each of `claims` has the number of its `question`."""
    if answers["model"].n_unique() < 2:
        return None

    def share(rows: pl.DataFrame, outcome: str) -> tuple[float | None, Interval | None]:
        if rows.is_empty():
            return None, None
        statistic = rate(rows[outcome].to_numpy(), rows["question"].to_numpy(), questions)
        draws = bootstrap({outcome: statistic}, questions, conventions.resamples, conventions.seed)[outcome]
        return draws.estimate, draws.interval(conventions.level) if rows["question"].n_unique() > 1 else None

    turn = ["task_id", "generation", "agent"]
    scored = claims.select("task_id", "claim_key", "question", "survived", "correct")
    asserted = answers.join(scored, on=["task_id", "claim_key"])
    founders = (
        asserted.filter(generation=0).unique(["model", "task_id", "claim_key"]).sort("model", "correct")
    )
    survival: list[Survival] = []
    for (model, correct), rows in founders.group_by("model", "correct", maintain_order=True):
        survived, ci = share(rows, "survived")
        kind = "true" if correct else "wrong"
        survival.append(
            Survival(model=model, claims=kind, founders=rows.height, survival_rate=survived, ci=ci)
        )

    viewers = exposures.join(answers.select(*turn, adopter="model", made="claim_key"), on=turn)
    sightings = (
        viewers.filter(pl.col("shown").list.len() > 0)
        .explode("shown")
        .with_columns(generation=pl.col("generation") - 1, agent="shown")
        .join(asserted, on=turn)
        .with_columns(repeated=pl.col("made").eq_missing(pl.col("claim_key")))
        .sort("model", "adopter")
    )
    adoption: list[Adoption] = []
    for (source, adopter), rows in sightings.group_by("model", "adopter", maintain_order=True):
        wrong = rows.filter(correct=False)
        wrong_rate, ci = share(wrong, "repeated")
        adoption.append(
            Adoption(
                source=source,
                adopter=adopter,
                shown=rows.height,
                repeated=rows.filter("repeated").height,
                wrong_shown=wrong.height,
                wrong_rate=wrong_rate,
                ci=ci,
            )
        )
    return Mixture(survival=survival, adoption=adoption)
