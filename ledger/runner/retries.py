"""What follows from a failed attempt at a model call: another one, a unit set aside, or a stop."""

import random
from collections.abc import Mapping
from typing import Any, NoReturn

from ...schemas.operations import Operations
from ..models.failures import failure_of
from ..models.limits import retry_after
from ..steps.performer import ModelStep
from ..steps.signals import Halt
from .gate import Gate
from .journal import Journal
from .waiting import FEW_RETRIES, back_off, wait

_RETRIES_AFTER_TIME_OUTS = 2
"""Each attempt that timed out may have been billed."""
_UNITS_BEFORE_A_REPLY, _UNITS_AFTER_A_REPLY = 10, 100
"""If so many new units in a row fail by themselves, the cause is one that they share."""
_PROBES_BEFORE_A_NOTICE, _SECONDS_WORTH_A_NOTICE = 4, 10


class Retries:
    """The failures of one call in this run."""

    def __init__(self, step: ModelStep, gate: Gate, journal: Journal, operations: Operations) -> None:
        self._step, self._gate, self._journal, self._operations = step, gate, journal, operations
        self._failures = self._own_failures = 0
        self._first_start = self._asked_to_wait = 0.0

    def note(self, failed: Mapping[str, Any], headers: Mapping[str, str], started: float | None) -> None:
        """Call this as soon as an attempt has failed, so that other calls hold back. A batch has no start."""
        failure = self._failure = failure_of(failed)
        self._status, self._error = failed["status"], failed["error"]
        self._failures += 1
        self._own_failures += failure.own_fault
        self._asked_to_wait = max(retry_after(headers) or 0, failure.wait_seconds or 0)
        if failure.spent_quota:
            self._journal.halt("quota", f"the quota for {self._step.call.model.name} is spent: {self._error}")
        elif not (failure.transient or failure.own_fault):
            self._journal.halt("service", f"the provider refused {self._step.key}: {self._error}")
        elif started is not None:
            self._first_start = self._first_start or started
            if failure.transient and not (failure.own_fault and self._fails_alone()):
                self._tell_the_gate(started)

    async def wait(self) -> None:
        """Return when the call may be tried again. Raises `Halt` if it is not to be."""
        failure, gate, retries = self._failure, self._gate, self._operations.retries
        if self._journal.halted.is_set():
            raise Halt
        if failure.own_fault:
            allowed = FEW_RETRIES if failure.free else _RETRIES_AFTER_TIME_OUTS
            if not failure.transient or self._own_failures > min(retries, allowed):
                await self._set_aside()
        if self._failures > retries:
            if self._fails_alone():
                await self._set_aside()
            self._journal.stop("service", self._story())
        if gate.failed_probes > self._probes():
            self._journal.stop("service", self._outage())
        seconds = back_off(self._operations, self._failures) * random.uniform(0.75, 1)
        await wait(self._journal.halted, max(seconds, self._asked_to_wait))

    def _fails_alone(self) -> bool:
        """Whether the provider serves other calls, or this one failed in an earlier run too."""
        gate = self._gate
        served = gate.answered_at if self._status is None else gate.latest_answered_start
        return served > self._first_start or (self._failure.own_fault and self._step.attempts > 1)

    def _probes(self) -> int:
        """A server that has never been reached is more likely a mistake than an outage."""
        retries = self._operations.retries
        return retries if self._gate.replies or self._status else min(retries, FEW_RETRIES)

    def _tell_the_gate(self, started: float) -> None:
        gate, name = self._gate, self._step.call.model.name
        probes, held_until = gate.failed_probes, gate.pace.next_start()
        gate.failed(started, self._asked_to_wait, refused=self._status == 429)
        if gate.pace.next_start() - max(held_until, started) > _SECONDS_WORTH_A_NOTICE < self._asked_to_wait:
            self._journal.notices.append(
                f"Waiting {_duration(self._asked_to_wait)}, as the provider of {name} asks."
            )
        if probes < gate.failed_probes == _PROBES_BEFORE_A_NOTICE <= self._probes():
            seconds = sum(back_off(self._operations, probe + 1) for probe in range(self._probes()))
            self._journal.notices.append(
                f"Outage: {self._outage()}. The run is waiting, and tries one call at a time for up to "
                f"{_duration(seconds)}. Ctrl-C pauses it."
            )

    async def _set_aside(self) -> NoReturn:
        gate, journal, unit = self._gate, self._journal, self._step.unit
        if unit is None:
            journal.stop("service", self._story())
        journal.set_aside.setdefault(unit, self._story())
        if not self._step.attempts:  # A resume begins with the units that failed before, which shows nothing.
            gate.rejected.add(unit)
        while len(gate.rejected) >= (_UNITS_AFTER_A_REPLY if gate.replies else _UNITS_BEFORE_A_REPLY):
            if not gate.under_way:
                name = self._step.call.model.name
                journal.stop("service", f"every call to {name} fails, the last with: {self._error}")
            await wait(journal.halted, news=gate.news)  # A reply takes longer than a refusal.
        raise Halt

    def _story(self) -> str:
        if self._failures == 1:
            return f"{self._step.key} failed with: {self._error}"
        return f"{self._step.key} failed {self._failures} times in a row, last with: {self._error}"

    def _outage(self) -> str:
        name, probes = self._step.call.model.name, self._gate.failed_probes
        return f"calls to {name} failed {probes} times in a row, last with: {self._error}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
