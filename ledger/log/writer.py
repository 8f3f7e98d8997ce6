"""`Ledger`: durable appends, where threads and tasks that arrive together share one write and one sync."""

import os
import threading
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ...schemas.errors import InputError, StudyLedgerError
from .appender import Appender, WriteFailed, Written
from .format import encode
from .reader import StrPath

if TYPE_CHECKING:
    import asyncio

__all__ = ["Ledger", "Receipt", "WriteFailed"]

NewEvent = tuple[str, dict[str, Any]] | tuple[str, dict[str, Any], str | None]

QUICK_COMMIT_SECONDS = 0.002
"""While commits are quicker than this, an event loop makes them itself: a thread would cost it more."""


class Receipt(NamedTuple):
    """An event that is on disk."""

    seq: int
    hash: str


class _Batch:
    """Events that go to disk together. Whoever first takes `lock` commits them for all."""

    taken = False
    written: Written | None = None

    def __init__(self) -> None:
        self.bodies: list[bytes] = []
        self.lock = threading.Lock()
        self.in_thread: dict[asyncio.AbstractEventLoop, asyncio.Future[None]] = {}


class Ledger:
    """A ledger opened for appending; a missing or empty file becomes a new one.

    Threads, tasks and forked children can share it, and other processes can append to the same file.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._closed = False
        self._failure: StudyLedgerError | None = None
        self._commit_seconds = 0.0
        self._start_afresh()
        try:
            self._appender = Appender(self.path)
        except OSError as error:
            raise InputError(f"{path} cannot be opened for appending: {error.strerror}") from error
        _ledgers.add(self)
        try:
            self._appender.prepare()
        except BaseException as error:
            self._appender.close()
            if isinstance(error, OSError):
                raise self._write_failed(error) from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, type: str, data: dict[str, Any], key: str | None = None) -> Receipt:
        """Append one event, and return when it is on disk."""
        return self.append_encoded([encode(type, data, key)])

    def append_many(self, events: Iterable[NewEvent]) -> Receipt | None:
        """Append events in a row with one sync, and return the last receipt. If one is refused, all are."""
        bodies: list[bytes] = []
        for event in events:
            try:
                bodies.append(encode(*event))  # pyright: ignore[reportArgumentType]
            except InputError as error:
                raise InputError(f"event {len(bodies) + 1} of the batch: {error}") from None
        return self.append_encoded(bodies) if bodies else None

    def append_encoded(self, bodies: list[bytes]) -> Receipt:
        """append_many() for one or more results of encode()."""
        if not (self._batch.bodies or self._writing.locked()):  # nobody is there to share a sync with
            with self._writing:
                if not self._closed:
                    return self._receipt(self._write(bodies), len(bodies) - 1)
        batch, index = self._join(bodies)
        self._commit(batch)
        return self._receipt(batch.written, index)

    async def append_async(self, type: str, data: dict[str, Any], key: str | None = None) -> Receipt:
        """append() for a task. The event takes its place at once, and a cancellation does not withdraw it."""
        import asyncio

        batch, index = self._join([encode(type, data, key)])
        try:
            await asyncio.sleep(0)  # every task that is ready to run can join the batch
            if batch.written is None and self._commit_seconds > QUICK_COMMIT_SECONDS:
                loop = asyncio.get_running_loop()
                if loop not in batch.in_thread:
                    batch.in_thread[loop] = loop.run_in_executor(None, self._commit, batch)
                await asyncio.shield(batch.in_thread[loop])
        finally:
            self._commit(batch)
        return self._receipt(batch.written, index)

    def close(self) -> None:
        """Finish the appends that have begun, and release the file."""
        with self._joining:
            self._closed = True
        self._commit(self._batch)
        with self._writing:
            self._appender.close()

    def _start_afresh(self) -> None:
        self._batch = _Batch()
        self._joining = threading.Lock()
        self._writing = threading.Lock()

    def _join(self, bodies: list[bytes]) -> tuple[_Batch, int]:
        with self._joining:
            if self._closed:
                raise InputError(f"{self.path} is closed; open it again to append")
            batch = self._batch
            batch.bodies += bodies
            return batch, len(batch.bodies) - 1

    def _commit(self, batch: _Batch) -> None:
        with batch.lock:
            if batch.taken:
                return
            with self._writing:  # while the batch before is being synced, this one still grows
                with self._joining:
                    self._batch, batch.taken = _Batch(), True
                batch.written = self._write(batch.bodies) if batch.bodies else None

    def _write(self, bodies: list[bytes]) -> Written | None:
        """Call it with `_writing` held. Returns None once this writer has failed."""
        if self._failure:
            return None
        began = time.perf_counter()
        try:
            written = self._appender.append(bodies)
            self._commit_seconds += (time.perf_counter() - began - self._commit_seconds) / 4
            return written
        except OSError as error:
            self._failure = self._write_failed(error)
        except StudyLedgerError as error:
            self._failure = error
        return None

    def _receipt(self, written: Written | None, index: int) -> Receipt:
        if written is None:
            error = self._failure or WriteFailed(f"{self.path}: the append was interrupted, and may be lost")
            raise type(error)(*error.args)
        first_seq, hashes = written
        return Receipt(first_seq + index, hashes[index].decode())

    def _write_failed(self, error: OSError) -> WriteFailed:
        return WriteFailed(
            f"{self.path} could not be written: {error.strerror}. This writer has stopped, and every "
            "acknowledged event is safe. Free some space or mend the disk, then start again."
        )

    def _after_fork(self) -> None:
        """The parent's waiting events and locks stay the parent's."""
        self._start_afresh()
        self._appender.close()


_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()


def _in_forked_child() -> None:
    for ledger in _ledgers:
        ledger._after_fork()  # pyright: ignore[reportPrivateUsage]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
