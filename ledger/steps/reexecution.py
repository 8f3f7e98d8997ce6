"""Executing a study again against its recorded outcomes. Nothing is performed.

The audit rests on this. A run uses it too: in its rehearsal, and before it trusts a mended study.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from ...schemas.catalog import EVENTS
from ...schemas.events import EventData
from ...schemas.plan import Plan
from ..log.format import Event
from .history import History
from .lanes import current_scope, latest_seq, run_lanes
from .matching import Finding
from .performer import Note, Step
from .run import Run, StudyProtocol
from .signals import Halt, explain


@dataclass(frozen=True)
class Reexecution:
    findings: list[Finding] = field(default_factory=list[Finding])
    errors: list[str] = field(default_factory=list[str])
    """What the study raised at a point where the run did not get further either."""
    strays: list[Event] = field(default_factory=list[Event])
    """Events of the study's types that no step accounts for. They have no data here, like the next."""
    foreign: list[Event] = field(default_factory=list[Event])
    """Events of other types."""
    implied: list[Note] = field(default_factory=list[Note])
    """The missing events of the units whose calls are all in the log, each unit's end included."""
    unfinished: dict[str, tuple[int, str]] = field(default_factory=dict[str, tuple[int, str]])
    """For each other unit that has not ended: its replies, and the first step whose outcome it lacks."""

    @property
    def mismatch(self) -> str | None:
        """The first way in which the study differs from the log."""
        strays = (f"it does not give {event.type} {event.key}" for event in self.strays)
        return next(chain((finding.text for finding in self.findings), strays), None)


def reexecute(
    protocol: StudyProtocol,
    events: Sequence[type[EventData]],
    plan: Plan,
    history: History,
    *,
    keyless: Sequence[Event] = (),
    repeats: Callable[[str], bool] = lambda unit: True,
    backwards: bool = False,
) -> Reexecution:
    """It uses up the history, which must be whole. `keyless` are further events to account for.

    An ended unit for which `repeats` is false gives its logged result, as in a resume.
    """
    performer = _Observer(history, repeats, backwards)
    run, result = Run(plan, history, performer, events), performer.result
    with ThreadPoolExecutor(1) as thread:  # A notebook's own loop is already running.
        thread.submit(run_lanes, asyncio.Runner(), run.execute(protocol)).result()
    own_types = {*EVENTS, *(model.type for model in events), *run.types_used()}
    untaken = (history.read(offset) for _, offsets in history.steps() for offset in offsets)
    for event in chain(untaken, keyless):
        (result.strays if event.type in own_types else result.foreign).append(event._replace(data={}))
    return result


class _Observer:
    """The performer that only takes notes."""

    width = 1

    def __init__(self, history: History, repeats: Callable[[str], bool], backwards: bool) -> None:
        self.result, self.backwards, self._repeats = Reexecution(), backwards, repeats
        self._units, self._last = history.state.units, history.end.seq
        self._later_seqs = count(self._last + 1)
        self._implied = defaultdict[str, list[Note]](list)
        self._no_wait = nullcontext()

    def repeats(self, unit: str) -> bool:
        return self._repeats(unit)

    def turn(self, unit: str | None) -> AbstractAsyncContextManager[Any]:
        return self._no_wait

    async def room_for_a_lane(self) -> None:
        pass

    def report(self, findings: Iterable[Finding]) -> None:
        self.result.findings.extend(findings)

    def fail(self, error: BaseException) -> None:
        if current_scope.get().done:
            self._find("protocol_error", f"The study raises {explain(error)}")
        else:
            self.result.errors.append(f"it raises {explain(error)}")

    def leave(self, unit: str) -> None:
        self._implied.pop(unit, None)

    async def perform(self, step: Step) -> Event:
        """The study goes on past a missing derived event, with its own value. Any other step halts it."""
        scope, note = current_scope.get(), step if isinstance(step, Note) else None
        if scope.done:  # Otherwise the run just ended before this step.
            self._find(
                "missing_event", f"{note.type if note else 'The outcome of'} {step.key} is not in the log"
            )
        if note is None or note.type == "unit.started" or (scope.name is None and not scope.done):
            if scope.name is not None and self._units.get(scope.name) == "started":
                first = self.result.unfinished.get(scope.name, (0, step.key))[1]
                self.result.unfinished[scope.name] = scope.replies, first
            raise Halt
        seq = latest_seq.get()
        if scope.name is not None and not scope.done:
            self._implied[scope.name].append(note)
            seq = next(self._later_seqs)
            if note.type in ("unit.finished", "unit.dropped"):
                self.result.implied.extend(self._implied.pop(scope.name))
        return Event(seq, "", note.type, note.key, note.data, "", "")

    def _find(self, kind: str, text: str) -> None:
        self.report([Finding(kind, [min(latest_seq.get(), self._last)], text)])
