"""Time-outs that count only the time in which this process could have read a reply.

A suspended process, or a protocol that blocks the event loop, leaves replies waiting in the operating
system. A time-out by the wall clock would throw them away on waking, and they would be paid for again.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

_TICK_SECONDS = 0.05
_STALL_SECONDS = 0.25
"""A tick that takes longer than this shows that the event loop stood still."""
_GRACE_SECONDS = 1.0
"""The least time that is left after a stall, to read what arrived during it."""


class Deadlines:
    def __init__(self) -> None:
        self._left: dict[asyncio.Timeout, float] = {}
        self._ticking = False

    @asynccontextmanager
    async def after(self, seconds: float) -> AsyncGenerator[Callable[[float], None]]:
        """As `asyncio.timeout`. The function that it yields sets the time that is left anew."""
        if not self._ticking:
            self._schedule()
        async with asyncio.timeout(None) as timeout:

            def renew(seconds: float) -> None:
                self._left[timeout] = seconds + _TICK_SECONDS  # Part of a tick has passed already.

            renew(seconds)
            try:
                yield renew
            finally:
                self._left.pop(timeout, None)

    def _schedule(self) -> None:
        loop, self._ticking = asyncio.get_running_loop(), True
        loop.call_later(_TICK_SECONDS, self._tick, loop.time())

    def _tick(self, since: float) -> None:
        now, self._ticking = asyncio.get_running_loop().time(), False
        passed = now - since
        for timeout, left in list(self._left.items()):
            self._left[timeout] = max(left, _GRACE_SECONDS) if passed > _STALL_SECONDS else left - passed
            if self._left[timeout] <= 0 and not timeout.expired():
                timeout.reschedule(now)
        if self._left:
            self._schedule()
