"""The plan of a declared experiment: its declaration, checked."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from .assumptions import planted_means
from .checks import check_design
from .declaration import ONLY_ITEM, Declaration
from .item_checks import check_items, longest_prompt


class ExperimentPlan(Declaration):
    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        check_design(self)
        return self

    def with_items(self, items: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Self:
        rows = items["items"] if self.items else {ONLY_ITEM: dict[str, Any]()}
        check_items(self, rows)
        return self.model_copy(update={"longest_prompt_bytes": longest_prompt(self, rows)})

    def check_ready(self, simulated: bool) -> None:
        for name in self.outcomes:
            planted_means(self, name)
