"""The trials of an experiment: their names, their conditions and their order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ....schemas.experiment.declaration import Condition
from ....schemas.experiment.plan import ExperimentPlan
from ....schemas.experiment.prompts import as_text
from ... import Run, assign

Rows = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Trial:
    item: str
    condition: Condition
    repeat: int

    def __str__(self) -> str:
        """The name of its unit, such as `flood/loss/haiku/2`. No level holds a slash, though an id may."""
        return "/".join([self.item, *self.condition.values(), str(self.repeat)])

    @classmethod
    def named(cls, name: str, plan: ExperimentPlan) -> Self:
        item, *levels, repeat = name.rsplit("/", len(plan.levels) + 1)
        return cls(item, dict(zip(plan.levels, levels, strict=True)), int(repeat))


async def assign_between(run: Run, plan: ExperimentPlan, rows: Rows) -> Mapping[str, Condition]:
    """Each item's levels of the factors in `between`."""
    if not plan.between:
        return {item: {} for item in rows}
    strata = {item: "/".join(as_text(row[c]).strip() for c in plan.strata) for item, row in rows.items()}
    return await assign(run, "between", rows, plan.conditions(plan.between), strata)


def trials(run: Run, plan: ExperimentPlan, arms: Mapping[str, Condition]) -> Iterator[Trial]:
    """The items in a drawn order. Each repeat of an item goes through its conditions in a drawn order.

    So whenever a run stops, all conditions have had their turn equally often, apart from one block.
    """
    factors = list(plan.levels)
    within = plan.conditions([factor for factor in factors if factor not in plan.between])
    for item in run.draw("order", list(arms), len(arms)):
        conditions = [{factor: {**arms[item], **each}[factor] for factor in factors} for each in within]
        for repeat in range(1, plan.repeats + 1):
            for condition in run.draw(f"order/{item}/{repeat}", conditions, len(conditions)):
                yield Trial(item, condition, repeat)
