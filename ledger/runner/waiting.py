"""Waiting before an attempt, in a way that a halt of the run cuts short."""

import asyncio
import math
from typing import Any

from ...schemas.operations import Operations
from ..steps.signals import Halt

FEW_RETRIES = 5
"""The most retries where the fault is unlikely to be an outage that will pass."""


def back_off(operations: Operations, failures: int) -> float:
    """The seconds to wait after so many failures in a row."""
    return min(operations.backoff_seconds * 2 ** min(failures - 1, 100), operations.max_backoff_seconds)


class News:
    """Wakes all who are waiting at that moment."""

    def __init__(self) -> None:
        self._next: asyncio.Future[None] | None = None

    def next(self) -> asyncio.Future[None]:
        self._next = self._next or asyncio.get_running_loop().create_future()
        return self._next

    def tell(self) -> None:
        if self._next:
            self._next.set_result(None)
            self._next = None


async def wait(halted: asyncio.Event, seconds: float = math.inf, news: News | None = None) -> None:
    """Return after `seconds`, or at the next `news`. Raises `Halt` once the run is halted."""
    halting = asyncio.create_task(halted.wait())
    ends: list[asyncio.Future[Any]] = [halting, news.next()] if news else [halting]
    try:
        timeout = seconds if seconds < math.inf else None
        await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        halting.cancel()
    if halted.is_set():
        raise Halt
