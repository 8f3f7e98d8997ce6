"""Waiting before an attempt, in a way that a halt of the run cuts short."""

import asyncio
import math

from ...schemas.operations import Operations
from ..steps.signals import Halt

FEW_RETRIES = 5
"""The most retries where the fault is unlikely to be an outage that will pass."""


def back_off(operations: Operations, failures: int) -> float:
    """The seconds to wait after so many failures in a row."""
    return min(operations.backoff_seconds * 2 ** min(failures - 1, 100), operations.max_backoff_seconds)


async def wait(halted: asyncio.Event, seconds: float = math.inf, news: asyncio.Event | None = None) -> None:
    """Return after `seconds`, or when `news` is next set. Raises `Halt` once the run is halted."""
    if news:
        news.clear()
    waits = [asyncio.create_task(event.wait()) for event in (halted, news) if event]
    try:
        timeout = seconds if seconds < math.inf else None
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in waits:
            task.cancel()
    if halted.is_set():
        raise Halt
