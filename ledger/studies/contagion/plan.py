"""The contagion plan, checked against its battery before it is registered."""

from collections.abc import Mapping
from typing import Any, Self

from ....schemas.contagion.plan import ContagionPlan
from ....schemas.errors import InputError
from .claims import NORMAL_FORMS


class CheckedPlan(ContagionPlan):
    def with_items(self, items: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Self:
        """Accepted answers are frozen in the normal form of one rule, and fit only that rule."""
        for task_id, row in items.get("battery", {}).items():
            fitting = [rule for rule, form in NORMAL_FORMS.items() if form(row["answer"]) in row["aliases"]]
            if fitting and self.matching not in fitting:
                raise InputError(
                    f'The plan has matching = "{self.matching}", but its battery was frozen under '
                    f'"{fitting[0]}", so the answer of {task_id} would be scored as wrong. Change the plan, '
                    f"or freeze the questions again with `init contagion --matching {self.matching}`."
                )
        return self
