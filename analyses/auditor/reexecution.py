"""Executing a study again against its recorded outcomes. Nothing is performed."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from ...ledger.log.format import Event
from ...ledger.run.history import History
from ...ledger.run.http import HttpCall
from ...ledger.run.signals import Halt, Skipped
from ...ledger.run.steps import Run, current_unit, latest_seq
from ...ledger.run.study import Study, explain
from ...schemas.catalog import EVENTS
from ...schemas.plan import Model, Plan
from .findings import Deviation, counted, listed, violation


def reexecute(
    study: Study, plan: Plan, history: History, keyless: Sequence[Event]
) -> tuple[list[Deviation], list[Event]]:
    """The violations, and the events of types that are not the study's. `keyless` are candidates for both."""
    run = _AuditRun(plan, history)
    with ThreadPoolExecutor(1) as thread:  # A notebook's own loop is already running.
        thread.submit(asyncio.run, run.execute(study)).result()
    strays, foreign = list[tuple[int, str]](), list[Event]()
    for event in (*history.untaken(), *keyless):
        if event.type in EVENTS or event.type in run.logged_types:
            strays.append((event.seq, f"{event.type} {event.key or 'with no key'}"))
        else:
            foreign.append(event)
    if strays:
        seqs, names = zip(*sorted(strays), strict=True)
        text = f"The study does not account for {counted(len(seqs), 'event')}: {listed(names)}."
        run.found.append(violation("unaccounted_event", seqs, text))
    return run.found, foreign


class _AuditRun(Run):
    _redoes_ended_units = True

    def __init__(self, plan: Plan, history: History) -> None:
        super().__init__(plan, history)
        self.found: list[Deviation] = []

    async def execute(self, study: Study) -> None:
        try:
            await study.protocol(self, self._plan)
        except Halt:
            pass
        except (Exception, Skipped) as error:
            self._fail(error)

    def _differs(self, kind: str, seqs: list[int], text: str) -> None:
        self.found.append(violation(kind, filter(None, seqs), f"{text}."))

    def _fail(self, error: BaseException) -> None:
        if self._claims_to_be_done():  # Otherwise the run met the same error, and went no further.
            self._differs("protocol_error", [latest_seq.get()], f"The study raises {explain(error)}")

    def _check_order(self, event: Event) -> None:
        if event.seq < (before := latest_seq.get()):
            text = f"{event.type} {event.key} is logged before event {before}, which it depends on"
            self._differs("out_of_order", [event.seq, before], text)

    async def _write(self, type: str, key: str, data: dict[str, Any]) -> int:
        if not self._claims_to_be_done():
            raise Halt
        self._missing(f"{type} {key}")
        return latest_seq.get()

    async def _call_model(self, key: str, intent: dict[str, Any], model: Model, attempts: int) -> Event:
        self._no_outcome(key)

    async def _call_service(self, key: str, call: HttpCall, attempts: int) -> Event:
        self._no_outcome(key)

    def _no_outcome(self, key: str) -> NoReturn:
        if self._claims_to_be_done():
            self._missing(f"The outcome of {key}")
        raise Halt

    def _missing(self, what: str) -> None:
        unit = current_unit.get()
        self._differs(
            "missing_event",
            [latest_seq.get(), unit.end.seq if unit and unit.end else 0],
            f"{what} is not in the log",
        )

    def _claims_to_be_done(self) -> bool:
        """Whether the log says that the running step was passed. If not, the run just ended before it."""
        unit = current_unit.get()
        return self._state.stage == "finished" or bool(unit and unit.end)
