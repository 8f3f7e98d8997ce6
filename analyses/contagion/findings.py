"""The numbers and rows of the contagion study's result, from which its words and figures are made."""

import polars as pl
from pydantic import Field

from ...schemas.contagion.plan import Analysis
from ..results import Result
from ..statistics.arrays import Floats
from .estimates import Block, BootstrapEstimate, Contrast, Descriptives, Falsehoods, Features, Primary
from .mixture import Mixture


class Findings(Result):
    n_questions: int
    """The completed questions, which are the ones analysed."""
    planned_questions: int
    dropped_questions: list[str]
    departures: list[str]
    """Each value of the plan that differs from the published registration. Any makes the study a variant."""
    primary: Primary
    correctness: BootstrapEstimate
    """Correctness's survival AUC in the primary contrast, with its own interval."""
    composite: Contrast
    """Survival AUCs."""
    features: Features
    final_breadth: Contrast
    """Spearman correlations of confidence and of correctness with final breadth."""
    confident_falsehoods: Falsehoods
    single_asserter: BootstrapEstimate
    """Confidence's survival AUC among founders with one first asserter."""
    descriptives: Descriptives
    early_mover_all_claims: BootstrapEstimate
    """Not registered."""
    blocks: list[Block]
    with_dropped: BootstrapEstimate | None
    """Not registered: the primary difference with the dropped questions, as far as they got."""
    mixture: Mixture | None
    """Not registered. Null unless the agents are of several models."""
    conventions: Analysis

    samples: Floats = Field(exclude=True, repr=False)
    """The primary difference on each resample that has both classes."""
    founders: pl.DataFrame = Field(exclude=True, repr=False)
    """The founders of the primary contrast: the columns of `claims`, and `composite`."""
    claims: pl.DataFrame = Field(exclude=True, repr=False)
    by_generation: pl.DataFrame = Field(exclude=True, repr=False)
    """generation, mean_claims"""
    questions: pl.DataFrame = Field(exclude=True, repr=False)
    """task_id, question, answer"""
    answers: pl.DataFrame = Field(exclude=True, repr=False)
    """task_id, generation, agent, answer, confidence, claim_key, model"""
    exposures: pl.DataFrame = Field(exclude=True, repr=False)
    """task_id, generation, agent, shown"""
