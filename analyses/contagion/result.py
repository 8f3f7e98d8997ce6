"""The result of the contagion study."""

from collections.abc import Sequence

import polars as pl
from pydantic import Field

from ...schemas.contagion.plan import Analysis
from ..results import Figure, Result, Section
from ..statistics.arrays import Floats
from . import wording
from .estimates import Contrast, Descriptives, Estimate, Falsehoods, Features, Primary


class ContagionResult(Result):
    n_questions: int
    """The completed questions, which are the ones analysed."""
    planned_questions: int
    dropped_questions: list[str]
    primary: Primary
    correctness: Estimate
    """Correctness's survival AUC in the primary contrast, with its own interval."""
    composite: Contrast
    """Survival AUCs."""
    features: Features
    final_breadth: Contrast
    """Spearman correlations of confidence and of correctness with final breadth."""
    confident_falsehoods: Falsehoods
    single_asserter: Estimate
    """Confidence's survival AUC among founders with one first asserter."""
    descriptives: Descriptives
    early_mover_all_claims: Estimate
    """Not registered."""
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
    """task_id, generation, agent, answer, confidence, claim_key"""
    exposures: pl.DataFrame = Field(exclude=True, repr=False)
    """task_id, generation, agent, shown"""

    def headline(self) -> str:
        return wording.headline(self)

    def sections(self) -> Sequence[Section]:
        return wording.sections(self)

    def figures(self) -> Sequence[Figure]:
        from .figures import figures

        return figures(self)
