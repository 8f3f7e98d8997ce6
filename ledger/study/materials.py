"""The rows that a plan names: its tables of items and its battery."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.events import Question
from ...schemas.plan import Items, Plan
from ...schemas.wording import listed
from ..steps.state import BATTERY, State
from .battery import checked_battery

Rows = dict[str, dict[str, Any]]
"""By id."""


@dataclass(frozen=True)
class Materials:
    tables: Mapping[str, Rows]
    """By the plan's field. The battery is one of them."""

    @property
    def questions(self) -> list[Question]:
        return [Question.model_validate(row) for row in self.tables.get(BATTERY, {}).values()]


def read_materials(
    plan: Plan, folder_of: Callable[[str], Path], frozen: State | None = None, earlier: State | None = None
) -> Materials:
    """Each table as it is `frozen`, or else from its file, or else as it was `earlier`."""
    tables: dict[str, Rows] = {}
    for name, items in plan.item_tables().items():
        gone = not (folder_of(name) / items.file).exists()
        held = _held(frozen, name) or (gone and _held(earlier, name))
        tables[name] = held or read_table(items, folder_of(name))
    if plan.battery:
        held = next((state.questions for state in (frozen, earlier) if state and state.questions), None)
        questions = held or [question.model_dump() for question in checked_battery(plan, folder_of(BATTERY))]
        tables[BATTERY] = {row["task_id"]: row for row in questions}
    return Materials(tables)


def _held(state: State | None, table: str) -> Rows:
    """A table's rows, unless a crash cut them short."""
    rows = state.items.get(table, {}) if state else {}
    return rows if state and rows and len(rows) == state.plan[table]["n"] else {}


def read_table(items: Items, folder: Path) -> Rows:
    from .tables import read_items

    rows = read_items(path := folder / items.file, items.sheet)
    columns = list(next(iter(rows.values()), dict[str, Any]()))
    if unknown := [name for name in items.hidden if name not in columns]:
        raise InputError(f"{path} has no column {unknown[0]!r} to hide. Its columns are {listed(columns)}.")
    return rows


def with_materials(plan: Plan, materials: Materials) -> Plan:
    """The plan as it is registered: with the size of each table, and whatever the study adds."""
    sized = {
        name: items.model_copy(update={"n": len(materials.tables[name])})
        for name, items in plan.item_tables().items()
    }
    return plan.model_copy(update=sized).with_items(materials.tables)
