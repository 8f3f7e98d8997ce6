"""One process's handle on a ledger file: it finds the head under the lock, mends a torn tail, and writes."""

import os
from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...schemas.errors import InputError, RunStopped
from . import disk
from .format import (
    BLANK,
    FORMAT,
    LINE_LIMIT,
    MAX_EVENT_BYTES,
    START,
    TOO_LONG,
    BrokenLedger,
    Position,
    chain,
    encode,
    flaw,
    link,
    stated_hash,
)
from .reader import lines_backwards, without_end
from .stubs import require_original

Written = tuple[int, list[bytes]]
"""The seq of the first of some events, and the hashes of all."""

_MARK_BYTES = 80


class WriteFailed(RunStopped):
    """A write or a sync failed, or the file was taken away. This writer appends nothing more."""


class Appender:
    """Not for several threads at once; Ledger sees to that."""

    def __init__(self, path: Path) -> None:
        disk.require_posix()
        self.path = path
        self._name = os.path.realpath(path)
        self._real = Path(self._name)
        if self._real.exists() and not self._real.is_file():
            raise InputError(f"{path} is not a regular file, so it cannot be a ledger")
        if not self._real.exists() or not self._real.stat().st_size:
            created = encode("ledger.created", {"format": FORMAT, "id": os.urandom(16).hex()}, reserved=True)
            with suppress(FileExistsError):  # another writer was first
                disk.publish(self._real, [chain([created], START)[0]])
        self._file = open(self._real, "r+b", buffering=0)  # noqa: SIM115
        self._identity = os.fstat(self._file.fileno())
        self._end, self._mark = START, b""  # the head as last seen, and the file's last bytes up to it

    def prepare(self) -> None:
        """Refuse a file that is not a ledger, and get one that is ready for an append."""
        with open(self._real, "rb") as file:
            first = without_end(file.readline(LINE_LIMIT)).removeprefix(BOM_UTF8)
        if problem := flaw(first, START):
            raise InputError(f"{self.path} was left untouched, because of its line 1: {problem}.")
        require_original(self.path)
        self.append([])
        disk.sync_name(self._real)  # its creator may have died before doing so

    def close(self) -> None:
        self._file.close()

    def append(self, bodies: list[bytes]) -> Written:
        """Put encoded events on disk."""
        if self._file.closed:  # in a forked child, which needs a lock of its own
            self._file = open(self._real, "r+b", buffering=0)  # noqa: SIM115
        fd = self._file.fileno()
        disk.lock(fd, self.path)
        try:
            mark = self._mark
            # The file must end with the mark. A byte beyond it means that someone else has written.
            if (found := os.pread(fd, len(mark) + 1, self._end.offset - len(mark))) != mark or not mark:
                self._require_name()
                if not found.startswith(mark):
                    raise WriteFailed(f"{self.path} was cut or rewritten under its writer; verify it")
                self._find_end(fd)
            seq = self._end.seq + 1
            return seq, self._write(fd, bodies) if bodies else []
        finally:
            disk.unlock(fd)

    def _require_name(self) -> None:
        """The open file must still be the one that has the ledger's name."""
        try:
            found = os.stat(self._name)
            if found.st_ino == self._identity.st_ino and found.st_dev == self._identity.st_dev:
                return
        except FileNotFoundError:
            pass
        raise WriteFailed(f"{self.path} was deleted, moved or replaced under its writer; open it again")

    def _write(self, fd: int, bodies: list[bytes], over: bytes = b"") -> list[bytes]:
        end = self._end
        lines, hashes = chain(bodies, end)
        self._put(fd, lines, end.offset, over)
        end = Position(end.offset + len(lines), end.seq + len(hashes), hashes[-1].decode())
        self._end, self._mark = end, lines[-_MARK_BYTES:]
        return hashes

    def _put(self, fd: int, data: bytes, offset: int, over: bytes = b"") -> None:
        """Make `data` durable at `offset`, where the file holds `over` up to its end."""
        try:
            disk.write(fd, data, offset)
            disk.sync(fd)
            self._require_name()
        except (OSError, WriteFailed):
            # After a failed sync the cache can show bytes that the disk lacks. Nobody may build on them.
            with suppress(OSError):
                disk.truncate(fd, offset + len(over))
                disk.write(fd, over, offset)
            raise

    def _find_end(self, fd: int) -> None:
        """Read the head from the end of the file, and deal with whatever follows the last line end."""
        end, tail = self._last_whole_line()
        self._move_to(fd, end)
        line = without_end(tail if end.seq else tail.removeprefix(BOM_UTF8))
        if end.seq and not tail.strip(BLANK):
            if tail:
                disk.truncate(fd, end.offset)
        elif (problem := flaw(line, end)) is None:
            self._end_line(fd, line, end.offset + len(tail))
        elif not end.seq or b"\n" in tail or len(line) > MAX_EVENT_BYTES:
            raise self._damaged(problem)
        elif flaw(tail[:-1], end) is None:  # a whole line whose newline a power cut has garbled
            notice = self._save(tail[-1:])
            self._end_line(fd, tail[:-1], end.offset + len(tail) - 1, over=tail[-1:])
            self._write(fd, [notice])
        else:
            # Cutting the tail first would let a second crash hide that there ever was one. With the
            # event written over it, any crash leaves either the event or a torn tail for the next writer.
            self._write(fd, [self._save(tail)], over=tail)
            disk.truncate(fd, self._end.offset)
            disk.sync(fd)

    def _move_to(self, fd: int, end: Position) -> None:
        self._end, self._mark = end, os.pread(fd, _MARK_BYTES, end.offset - _MARK_BYTES) if end.seq else b""

    def _end_line(self, fd: int, line: bytes, offset: int, over: bytes = b"") -> None:
        self._put(fd, b"\n", offset, over)
        self._move_to(fd, Position(offset + 1, self._end.seq + 1, stated_hash(line)))

    def _last_whole_line(self) -> tuple[Position, bytes]:
        """The position after the last line that has its line end and is not blank, and what follows it."""
        lines = lines_backwards(self._file)
        following: list[bytes] = []
        for offset, raw in lines:
            if len(raw) > LINE_LIMIT:
                raise self._damaged(TOO_LONG)
            if raw.endswith(b"\n") and raw.strip(BLANK):
                line, before = without_end(raw if offset else raw.removeprefix(BOM_UTF8)), START
                if offset:
                    found = link(without_end(next(lines)[1]).removeprefix(BOM_UTF8))
                    if found is None:
                        raise self._damaged("it does not follow an event")
                    before = Position(offset, found.seq, found.hash)
                if problem := flaw(line, before):
                    raise self._damaged(problem)
                end = Position(offset + len(raw), before.seq + 1, stated_hash(line))
                return end, b"".join(reversed(following))
            following.append(raw)
        return START, b"".join(reversed(following))

    def _damaged(self, problem: str) -> BrokenLedger:
        return BrokenLedger(
            f"{self.path} was left untouched, because its last line is bad: {problem}. `studyledger verify` "
            "names the first bad line, and `studyledger recover` copies those before it into a new ledger."
        )

    def _save(self, torn: bytes) -> bytes:
        """Make a torn tail durable beside the ledger, and return the encoded event that says so."""
        digest = sha256(torn).hexdigest()
        stem = os.fsencode(self._real.name)[:200].decode(errors="ignore")
        saved = self._real.with_name(f"{stem}.torn-{self._end.seq + 1}-{digest[:12]}")
        try:
            disk.publish(saved, [torn], mode=self._identity.st_mode & 0o666)
        except FileExistsError:  # the name holds the digest, so an earlier attempt saved these bytes
            disk.sync_name(saved)
        data = {"bytes": len(torn), "sha256": digest, "saved_as": saved.name}
        return encode("ledger.tail_recovered", data, reserved=True)
