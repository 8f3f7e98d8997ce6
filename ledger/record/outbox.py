"""Recorded events on their way to disk. Those that wait together share one sync, and no event loop waits."""

import asyncio
import os
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from ..log.format import encode
from ..log.writer import Ledger, WriteFailed

Written = Future[None]
"""Done when an event is on disk, or cannot be put there."""


class _Outbox:
    """One for the process, so that no thread can begin an append in the middle of another."""

    def __init__(self) -> None:
        self.waiting = deque[tuple[Ledger, bytes, Written]]()
        self.thread_is_coming = False
        self._lock = threading.RLock()
        self._turns = 0

    def flush(self) -> None:
        """The garbage collector may close a dropped stream during an append. Its event waits its turn."""
        with self._lock:
            self._turns += 1
            if self._turns > 1:
                return
            try:
                while self._turns:
                    self._write_what_waits()
                    self._turns -= 1
            finally:
                self._turns = 0

    def _write_what_waits(self) -> None:
        self.thread_is_coming = False
        batch = [self.waiting.popleft() for _ in range(len(self.waiting))]
        for ledger in dict.fromkeys(ledger for ledger, _, _ in batch):
            bodies, futures = zip(*((body, f) for to, body, f in batch if to is ledger), strict=True)
            try:
                ledger.append_encoded(list(bodies))
            except Exception as error:
                for future in futures:
                    future.set_exception(error)
            except BaseException:  # Ctrl-C in this thread must not leave the others waiting.
                for future in (future for _, _, future in batch if not future.done()):
                    future.set_exception(WriteFailed(f"{ledger.path}: the append was interrupted"))
                raise
            else:
                for future in futures:
                    future.set_result(None)


_outbox = _Outbox()
os.register_at_fork(after_in_child=_outbox.__init__)


def put(ledger: Ledger, type: str, data: dict[str, Any], key: str) -> Written:
    """Give an event its place. `wait` or `wait_async` must follow."""
    written = Written()
    written.set_running_or_notify_cancel()  # A task that is cancelled does not withdraw its event.
    _outbox.waiting.append((ledger, encode(type, data, key), written))
    return written


def wait(events: list[Written]) -> None:
    if events:
        _outbox.flush()
    for written in events:
        if written.done():
            written.result()


def in_asyncio() -> bool:
    """httpx also runs under trio, where a task has to wait as a thread does."""
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


async def wait_async(events: list[Written]) -> None:
    if not in_asyncio():
        return wait(events)
    if events and not _outbox.thread_is_coming:
        _outbox.thread_is_coming = True
        threading.Thread(target=_outbox.flush, name="studyledger-record", daemon=False).start()
    for written in events:
        await asyncio.wrap_future(written)
