"""A study's units, counted phase by phase: 720 trials and their 720 judge calls are not 1,440 trials."""

from collections import Counter
from dataclasses import dataclass

from .state import State


@dataclass(frozen=True)
class Phase:
    name: str | None
    """None for all units of a study that has only one phase."""
    noun: str
    """What one of its units is called."""
    planned: int
    started: int
    finished: int
    dropped: int


def count_phases(state: State) -> list[Phase]:
    """The first is the one that gives the study its n. The list is empty if no plan is registered."""
    if state.registration is None:
        return []
    size, rehearsed = state.registration["planned"], state.rehearsal.get("phases", {})
    names: list[str] = list(dict.fromkeys([*state.phases.values(), *rehearsed]))
    if len(names) < 2 or len(state.phases) < len(state.units):
        return [_phase(None, size["unit"], size["units"], Counter(state.units.values()))]
    counts = {name: Counter[str]() for name in names}
    for unit, name in state.phases.items():
        counts[name][state.units[unit]] += 1
    outer = {state.phases.get(unit) for unit in state.outer_units}
    names.sort(key=lambda name: (name != size["unit"], name in outer))
    phases: list[Phase] = []
    for name in names:
        started = counts[name].total()
        expected = rehearsed.get(name, 0 if phases else size["units"])
        planned = started if state.stage == "finished" else max(started, expected)
        phases.append(_phase(name, f"{name} unit" if phases else size["unit"], planned, counts[name]))
    return phases


def _phase(name: str | None, noun: str, planned: int, statuses: Counter[str]) -> Phase:
    return Phase(name, noun, planned, statuses.total(), statuses["finished"], statuses["dropped"])
