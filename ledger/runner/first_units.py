"""Care over a study's first real units, whose replies may take paths that the rehearsal did not."""

import asyncio
from collections.abc import Callable

from ...schemas.errors import InputError
from .journal import Journal

_UNITS_TO_CHECK = 4


class FirstUnits:
    """Once a few units of a phase have ended, `check` executes the ledger again in a fresh process.

    Meanwhile the run makes only `allowance` more calls. With `alone`, no unit calls a model before the first
    one has finished.
    """

    def __init__(
        self, journal: Journal, check: Callable[[], str | None] | None, allowance: int, *, alone: bool
    ) -> None:
        self._journal, self._check, self._allowance, self._alone = journal, check, allowance, alone
        self._first: str | None = None
        self._ended: dict[str | None, int] = {}
        self._checking: asyncio.Task[None] | None = None
        self._wanted, self._calls_left = False, allowance
        self._changed = asyncio.Event()

    async def wait(self, unit: str | None) -> None:
        """Return when this unit may call a model."""
        while self._holds_back(unit) and not self._journal.halted.is_set():
            self._changed.clear()
            await self._changed.wait()
        self._calls_left -= 1

    def left(self, unit: str) -> None:
        state = self._journal.state
        self._alone = self._alone and not state.counts["unit.finished"]
        if unit == self._first:
            self._first = None
        if self._check and state.units.get(unit, "started") != "started":
            phase = state.phases.get(unit)
            self._ended[phase] = self._ended.get(phase, 0) + 1
            if self._ended[phase] == _UNITS_TO_CHECK:
                self._wanted = True
                self._checking = self._checking or asyncio.create_task(self._run_checks(self._check))
        self._changed.set()

    async def checked(self) -> None:
        if self._checking:
            await self._checking

    def _holds_back(self, unit: str | None) -> bool:
        if self._alone and unit is not None:
            self._first = self._first or unit
            while unit not in (None, self._first):
                unit = self._journal.state.parents.get(unit or "")
            return unit is None
        return self._checking is not None and self._calls_left <= 0

    async def _run_checks(self, check: Callable[[], str | None]) -> None:
        try:
            while self._wanted and not self._journal.halted.is_set():
                self._wanted, self._calls_left = False, self._allowance
                self._changed.set()
                if problem := await asyncio.to_thread(check):
                    self._journal.fail(InputError(f"its first real units cannot be repeated: {problem}"))
        finally:
            self._checking = None
            self._changed.set()
