"""How fast a run has gone in the last minute, by the times in its events."""

from collections import deque
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ...ledger.log.format import Event
from ...ledger.runner.status import Status
from ...ledger.steps.state import State

_MINUTE = timedelta(minutes=1)


class Throughput(NamedTuple):
    calls: float
    """Attempts a minute."""
    units: float
    usd: float
    minutes_left: float | None


class _Count(NamedTuple):
    time: str
    calls: int
    units: int
    usd: float


class Speedometer:
    """Sees each event just before `state` does, and notes the counts once a second."""

    def __init__(self) -> None:
        self._counts = deque[_Count](maxlen=61)
        self._second = ""

    def see(self, event: Event, state: State) -> None:
        if event.type == "run.started":
            self._counts.clear()
        elif event.time[:19] == self._second:
            return
        self._second = event.time[:19]
        self._counts.append(_Count(event.time, state.spend.calls, state.units_ended, state.spend.usd))

    def pace(self, status: Status) -> Throughput | None:
        """None unless calls are being made."""
        if status.stage not in ("running", "unregistered"):
            return None
        now, ended = datetime.now(UTC), sum(phase.finished + phase.dropped for phase in status.other_phases)
        ended += status.finished_units + status.dropped_units
        planned = (status.planned_units or 0) + sum(phase.planned for phase in status.other_phases)
        for count in self._counts:
            with suppress(ValueError, TypeError):
                if (minutes := max((now - datetime.fromisoformat(count.time)) / _MINUTE, 1 / 60)) <= 1:
                    units = (ended - count.units) / minutes
                    left = max(0, planned - ended) / units if units and planned else None
                    calls, usd = status.calls - count.calls, max(0, status.usd - count.usd)
                    return Throughput(calls / minutes, units, usd / minutes, left)
        return Throughput(0, 0, 0, None) if status.stage == "running" else None
