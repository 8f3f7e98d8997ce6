"""The numbers that the analysis of an experiment finds."""

import polars as pl
from pydantic import Field, InstanceOf

from ...schemas.experiment.plan import ExperimentPlan
from ..results import Result
from .estimates import CellCount, CellMean, Subgroup, Tested


class ExperimentFindings(Result):
    finished: bool
    """Whether the study ran to its end. Otherwise no hypothesis has a verdict."""
    hypotheses: list[Tested]
    by_model: list[Subgroup]
    """Not registered."""
    by_paraphrase: list[Subgroup]
    """Not registered."""
    means: list[CellMean]
    counts: list[CellCount]

    plan: InstanceOf[ExperimentPlan] = Field(exclude=True, repr=False)
    item_effects: pl.DataFrame = Field(exclude=True, repr=False)
    """hypothesis, item, effect"""
