"""The result of a declared experiment."""

from collections.abc import Sequence

import polars as pl
from pydantic import Field, InstanceOf

from ...schemas.experiment.plan import ExperimentPlan
from ..results import Figure, Result, Section
from . import sections, wording
from .estimates import CellCount, CellMean, Subgroup, Tested


class ExperimentResult(Result):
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

    def headline(self) -> str:
        return wording.headline(self)

    def sections(self) -> Sequence[Section]:
        return sections.sections(self)

    def figures(self) -> Sequence[Figure]:
        from .figures import figures

        return figures(self)
