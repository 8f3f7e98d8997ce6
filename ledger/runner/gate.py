"""What a run knows of one model's provider, and the queue in which attempts wait for it."""

import asyncio
import math
from time import monotonic

from ...schemas.models import Model
from ...schemas.operations import Operations
from ..models.pacing import Pace
from .waiting import News, back_off, wait

_REFUSALS_THAT_SHOW_A_LIMIT = 3
"""If a 429 names no wait, it may be a passing fault. So many in a row are taken for a rate limit."""


class Gate:
    """While the provider serves, attempts pass at its pace. Once one fails, they pass one at a time, as
    probes with growing waits between them, until any call is answered.
    """

    def __init__(self, model: Model, operations: Operations, halted: asyncio.Event) -> None:
        self.pace = Pace(model.requests_per_minute)
        self.slots = asyncio.Semaphore(model.concurrency or operations.concurrency)
        self.under_way = self.replies = self.cut_replies = 0
        self.failed_probes = 0
        """Since the last answer. The attempts that were under way together count as one."""
        self.rejected: set[str | None] = set()
        """The units whose calls have been rejected since the last answer."""
        self.answered_at = self.latest_answered_start = -math.inf
        self.news = News()
        """Told whenever an attempt ends."""
        self._operations, self._halted = operations, halted
        self._queue = asyncio.Lock()
        self._failed_at = self._next_probe = self._probe = self._last_start = -math.inf
        self._refusals = 0

    async def enter(self) -> float:
        """Wait for an attempt's turn. Returns the time, which `leave` and the others take."""
        async with self._queue:
            while (seconds := max(self.pace.next_start(), self._next_probe) - monotonic()) > 0:
                await wait(self._halted, seconds, self.news)
            # The time stands for the attempt, so no two may share one.
            now = self._last_start = max(monotonic(), math.nextafter(self._last_start, math.inf))
            self.pace.start(now)
            if self._next_probe > -math.inf:
                self._probe, self._next_probe = now, math.inf
            self.under_way += 1
            return now

    def leave(self, started: float) -> None:
        self.under_way -= 1
        if started == self._probe and self._next_probe == math.inf:  # It showed nothing, so the next may go.
            self._next_probe = 0
        self.pace.ended(started)
        self.news.tell()

    def answered(self, started: float) -> None:
        self.answered_at, self.latest_answered_start = monotonic(), max(started, self.latest_answered_start)
        self.failed_probes = self._refusals = 0
        self._next_probe = -math.inf
        self.rejected.clear()

    def failed(self, started: float, asked_to_wait: float | None, refused: bool) -> None:
        """An attempt failed in a way that others would too. `refused` means: for the rate."""
        now = monotonic()
        self._refusals += refused
        if not self.failed_probes or started > self._failed_at:
            self.failed_probes, self._failed_at = self.failed_probes + 1, now
            if self.failed_probes > 1 or not (refused and asked_to_wait):
                self._next_probe = now + back_off(self._operations, self.failed_probes)
        if refused and (asked_to_wait or self._refusals >= _REFUSALS_THAT_SHOW_A_LIMIT):
            self.pace.refused(started, now, asked_to_wait or back_off(self._operations, 2))
        elif asked_to_wait:
            self.pace.hold(now + asked_to_wait)
