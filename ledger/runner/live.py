"""The performer of a live run: it takes the steps that the ledger lacks, and stops at the first finding."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol

import orjson

from ...schemas.errors import CheckFailed, InputError
from ...schemas.plan import Plan
from ...schemas.wording import counted, listed
from ..log.format import Event
from ..log.values import write_exact
from ..models.keys import key_in, known_keys
from ..models.received import without_keys
from ..steps.history import History
from ..steps.lanes import current_scope
from ..steps.matching import Finding
from ..steps.performer import HttpStep, ModelStep, Note, Step, WorkStep
from ..steps.run import Run
from ..steps.signals import EXITS, Halt
from ..study.definition import Study
from ..study.watch import is_watched
from .first_drops import FirstDrops
from .first_units import FirstUnits
from .journal import Journal, Pause
from .reuse import Earlier


class Caller(Protocol):
    """What makes a run's calls: over the network, or in a rehearsal."""

    @property
    def width(self) -> int: ...

    async def model(self, step: ModelStep) -> Event: ...

    async def service(self, step: HttpStep) -> Event: ...

    async def close(self) -> None: ...


class LivePerformer:
    backwards = False

    def __init__(
        self,
        journal: Journal,
        calls: Caller,
        *,
        keys: Mapping[str, str],
        limit: int | None = None,
        earlier: Earlier | None = None,
        first_units: FirstUnits | None = None,
        first_drops: FirstDrops | None = None,
    ) -> None:
        """`keys` must reach neither the log nor a model. Each is given with its variable."""
        self.journal, self.width = journal, calls.width
        self._calls, self._keys, self._limit = calls, keys, limit
        self._earlier, self._first_units, self._first_drops = earlier, first_units, first_drops
        self._room = asyncio.Semaphore(4 * calls.width)
        self._next_lane = asyncio.Lock()
        self._works: set[asyncio.Task[Event]] = set()

    async def execute(self, study: Study, plan: Plan, history: History) -> Pause | None:
        """Run the protocol as far as it goes. Returns None if it finished. A fault is left in the journal."""
        journal = self.journal
        try:
            finished = await Run(plan, history, self, study.events).execute(study.protocol)
            if self._first_units:
                await self._first_units.checked()
            if finished and not journal.error:
                return None
            limit = Pause("limit", f"the limit of {counted(self._limit or 0, plan.size().unit)} is reached")
            return journal.pause or _set_aside(journal.set_aside, plan.size().unit) or limit
        finally:
            journal.halted.set()
            await asyncio.gather(*self._works, return_exceptions=True)
            await self._calls.close()

    def repeats(self, unit: str) -> bool:
        return False

    @asynccontextmanager
    async def turn(self, unit: str | None) -> AsyncGenerator[None]:
        if self._first_units:
            await self._first_units.wait(unit)
        async with self._room:
            yield

    async def room_for_a_lane(self) -> None:
        async with self._next_lane, self._room:  # One at a time, so that its call comes before the next lane.
            pass

    def leave(self, unit: str) -> None:
        self.journal.shortener.forget(unit)
        if self._first_units:
            self._first_units.left(unit)

    def fail(self, error: BaseException) -> None:
        current_scope.get().halted = True
        if isinstance(error, EXITS):
            self.journal.halt("interrupt", "the study asked to exit")
        else:
            self.journal.fail(error)

    def report(self, findings: Iterable[Finding]) -> None:
        for _, seqs, text in findings:
            self.fail(
                CheckFailed(
                    f"{self.journal.ledger.path}, line {seqs[-1]}: {text}. "
                    "The study uses this key for two steps, or the study or the log has changed."
                )
            )
            raise Halt

    async def perform(self, step: Step) -> Event:
        try:
            return await self._perform(step)
        except asyncio.CancelledError:
            if not self.journal.halted.is_set():
                text = "Where a lane stops would then depend on timing. Use run.gather, and no time limit"
                self.fail(
                    InputError(f"the step {step.key} was cancelled, as by wait_for or a TaskGroup. {text}")
                )
            raise

    async def _perform(self, step: Step) -> Event:
        if isinstance(step, Note):
            self._refuse_keys(step, step.data)
            if step.type == "unit.started" and (self._at_limit(step.unit) or self.journal.halted.is_set()):
                raise Halt
            if step.type == "unit.dropped" and self._first_drops:
                self._first_drops.see(step.data)
            return await self.journal.append(step, step.type, step.data)
        assert isinstance(step, ModelStep | HttpStep | WorkStep)
        variable = step.call.service.key_env if isinstance(step, HttpStep) else None
        if variable and variable not in self._keys.values():  # Only the study's code may name it.
            self._keys = {**self._keys, **known_keys(variables=[variable])}
        self._refuse_keys(step, step.given if isinstance(step, WorkStep) else step.call.intent)
        if self._earlier and (reused := await self._earlier.reuse(step, self.journal)):
            return reused
        if isinstance(step, ModelStep):
            return await self._calls.model(step)
        if isinstance(step, HttpStep):
            return await self._calls.service(step)
        # Shielded, so that the result is logged even if the study cancels the lane that asked for it.
        self._works.add(task := asyncio.create_task(self.do_work(step)))
        task.add_done_callback(self._works.discard)
        return await asyncio.shield(task)

    async def result_of(self, step: WorkStep) -> Any:
        is_watched.set(False)
        result = await asyncio.to_thread(step.work)
        return await result if inspect.isawaitable(result) else result

    async def do_work(self, step: WorkStep) -> Event:
        if self.journal.halted.is_set():
            raise Halt
        attempt = {"attempt": step.attempts + 1}
        await self.journal.append(step, "work.started", {**attempt, "given": step.given})
        try:
            result = without_keys(write_exact(await self.result_of(step), depth=1).decode(), self._keys)
        except (Exception, *EXITS) as error:
            self.fail(error)
            text = without_keys(f"{type(error).__name__}: {error}", self._keys)[:1000]
            await self.journal.append(step, "work.failed", {**attempt, "error": text})
            raise Halt from error
        return await self.journal.append(step, "work.done", {**attempt, "result": orjson.loads(result)})

    def _at_limit(self, outer: str | None) -> bool:
        """A unit that only holds others does not count, so that a pilot's units make calls."""
        state = self.journal.state
        if self._limit is None or (outer is not None and outer not in state.outer_units):
            return False
        return len(state.units) - len(state.outer_units) >= self._limit

    def _refuse_keys(self, step: Step, data: Any) -> None:
        if variable := key_in([step.key, data], self._keys):
            name = without_keys(step.key, self._keys)
            self.fail(InputError(f"{name} holds the key in {variable}, so it was neither sent nor logged"))
            raise Halt


def _set_aside(units: Mapping[str, str], noun: str) -> Pause | None:
    if not units:
        return None
    names, were = listed(sorted(units)), "was" if len(units) == 1 else "were"
    return Pause(
        "set_aside", f"{counted(len(units), noun)} {were} set aside ({names}), as {units[min(units)]}"
    )
