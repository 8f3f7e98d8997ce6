"""Executing a study again against its recorded outcomes. Nothing is performed.

The audit rests on this. A run uses it too: in its rehearsal, and before it trusts a mended study.
"""

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any, NoReturn

from ...schemas.catalog import EVENTS
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..log.format import Event
from ..study.definition import Study
from .history import History
from .http import HttpCall
from .lanes import latest_seq
from .matching import Finding
from .run import Run
from .signals import Halt, explain


@dataclass(frozen=True)
class Reexecution:
    findings: list[Finding]
    errors: list[str]
    """What the study raised at a point where the run did not get further either."""
    strays: list[Event]
    """Events of the study's types that no step accounts for. They have no data here, like the next."""
    foreign: list[Event]
    """Events of other types."""

    @property
    def problem(self) -> str | None:
        """The first reason not to go on with this study."""
        strays = (f"it does not give {event.type} {event.key}" for event in self.strays)
        return next(chain(self.errors, (finding.text for finding in self.findings), strays), None)


def reexecute(study: Study, plan: Plan, history: History, keyless: Sequence[Event] = ()) -> Reexecution:
    """It uses the history up. `keyless` are further events to account for."""
    run = _Rerun(plan, history)
    with ThreadPoolExecutor(1) as thread:  # A notebook's own loop is already running.
        return thread.submit(asyncio.run, run.execute(study, keyless)).result()


class _Rerun(Run):
    _skips_ended_units = False

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        self._result = Reexecution([], [], [], [])

    async def execute(self, study: Study, keyless: Sequence[Event]) -> Reexecution:
        await self._execute(study.protocol)
        own_types = {*EVENTS, *(type for type, _ in self._used)}
        for event in chain(self._history.untaken(), keyless):
            (self._result.strays if event.type in own_types else self._result.foreign).append(
                event._replace(data={})
            )
        return self._result

    def _report(self, findings: Iterable[Finding]) -> None:
        self._result.findings.extend(findings)

    def _fail(self, error: Exception) -> None:
        if self._scope().done:
            self._report(
                [Finding("protocol_error", [latest_seq.get()], f"The study raises {explain(error)}")]
            )
        else:
            self._result.errors.append(f"it raises {explain(error)}")

    async def _write(self, type: str, key: str, data: dict[str, Any]) -> int:
        """A derived event that must be there is reported, and the study goes on with its own value."""
        if not self._scope().done or type == "unit.started":
            self._halt(f"{type} {key}")
        self._missing(f"{type} {key}")
        return latest_seq.get()

    async def _call_model(self, key: str, intent: dict[str, Any], model: Model, attempts: int) -> Event:
        self._halt(f"The outcome of {key}")

    async def _call_service(self, key: str, call: HttpCall, attempts: int) -> Event:
        self._halt(f"The outcome of {key}")

    def _halt(self, lacking: str) -> NoReturn:
        """Unless the log says that this step was passed, the run just ended before it."""
        if self._scope().done:
            self._missing(lacking)
        raise Halt

    def _missing(self, what: str) -> None:
        self._report([Finding("missing_event", [latest_seq.get()], f"{what} is not in the log")])
