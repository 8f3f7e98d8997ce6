"""Checking the chain: each line's seq, prev and hash. It streams, and shares a large file among the cores."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...schemas.wording import counted
from . import disk
from . import scan as scanner
from .format import BLANK, LINE_LIMIT, MAX_EVENT_BYTES, START, BrokenLedger, Position, flaw, link, stated_hash
from .reader import StrPath, open_ledger, seek_line, without_end
from .stubs import flaw_of_copy, stands_after

BYTES_PER_WORKER = 2**24
MAX_WORKERS = 12  # about 12 MB each
_ABOUT_STUBS = (
    "This is a WITHHELD COPY: some lines are stubs, whose values only the original can confirm. "
    "`studyledger audit` says which."
)


class Verification(NamedTuple):
    """`events`, `head` and `end` describe the sound prefix: the whole ledger, if `ok`."""

    ok: bool
    events: int
    head: str | None
    first_bad_line: int | None
    problem: str | None
    end: Position
    torn_bytes: int
    """The length of an unfinished last line, if that is the only flaw."""
    path: Path
    withheld: bool = False
    """Stubs are among the lines that were checked, so this is a withheld copy."""

    @property
    def message(self) -> str:
        if self.ok:
            text = f"{self.path}: ok, {counted(self.events, 'event')}, head {self.head}"
            return f"{text}\n{_ABOUT_STUBS}" if self.withheld else text
        text = f"{self.path}: line {self.first_bad_line} is bad: {self.problem}."
        if self.withheld:
            return f"{text} Get this withheld copy again from its publisher."
        if self.torn_bytes:
            return f"{text} The next append or run saves those bytes beside the ledger and goes on."
        if self.events:
            return f"{text} Restore a copy, or keep the lines before it with `studyledger recover`."
        return text

    def require(self) -> "Verification":
        """Raise BrokenLedger unless the ledger is sound, or its only flaw is an unfinished last line."""
        if not self.ok and not self.torn_bytes:
            raise BrokenLedger(self.message)
        return self


def verify(path: StrPath, *, start: Position = START, until: int | None = None) -> Verification:
    """Check the lines after `start`, up to the end of the file or to the seq `until`."""
    path, stubs = Path(path), list[Position]()
    result = _verify_chain(path, start, sys.maxsize if until is None else until, stubs)
    if stubs and (result.ok or result.torn_bytes) and (problem := flaw_of_copy(path)):
        result = _result(path, stubs[0], problem)
    return result._replace(withheld=bool(stubs))


def _verify_chain(path: Path, start: Position, last_seq: int, stubs: list[Position]) -> Verification:
    """A stub passes for now. The position before the first one goes to `stubs`."""
    with open_ledger(path) as file:
        if start.seq and not _is_at(file, start):
            moved = _result(path, START, "it is no longer where it was: the file was cut or replaced")
            return moved._replace(first_bad_line=start.seq)
        end = _scan_in_parallel(path, file, start, last_seq, stubs)
        result = _walk(path, file, end, last_seq, stubs)
        if result.ok:
            return result
        # What looked like a fault may have been a writer at work. Look again while none is.
        with disk.between_appends(file.fileno(), path) as quiet, open_ledger(path) as again:
            result = _walk(path, again, result.end, last_seq, stubs)
        return _result(path, result.end) if result.torn_bytes and not quiet else result


def _result(path: Path, end: Position, problem: str | None = None, torn_bytes: int = 0) -> Verification:
    head, bad_line = end.hash if end.seq else None, end.seq + 1 if problem else None
    return Verification(problem is None, end.seq, head, bad_line, problem, end, torn_bytes, path)


def _is_at(file: BinaryIO, position: Position) -> bool:
    file.seek(max(position.offset - 80, 0))
    return without_end(file.read(min(position.offset, 80))).endswith(b'"%b"}' % position.hash.encode())


def _scan(file: BinaryIO, start: Position, last_seq: int) -> Position:
    if start.seq == 0:  # line 1 has rules of its own
        return start
    seek_line(file, start.offset)
    return Position(*scanner.scan(file, start.seq, start.hash, last_seq, MAX_EVENT_BYTES))


def _walk(path: Path, file: BinaryIO, end: Position, last_seq: int, stubs: list[Position]) -> Verification:
    """Scan, and judge each line at which the scan stops."""
    while (end := _scan(file, end, last_seq)).seq < last_seq:
        offset = seek_line(file, end.offset)
        raw = file.readline(LINE_LIMIT)
        if not raw or (not raw.strip(BLANK) and _blank_to_the_end(file)):
            return _result(path, end, None if end.seq else "the file is empty, so it is not a ledger")
        line = without_end(raw)
        if stands_after(line, end):
            stubs[:] = stubs or [end]
        elif problem := flaw(line, end):
            if end.seq and not raw.endswith(b"\n") and len(line) <= MAX_EVENT_BYTES:
                return _result(path, end, f"it is unfinished: {len(raw):,} bytes with no line end", len(raw))
            if not end.seq and file.seek(8) and file.read(4) == b"DUCK":
                # The checksum that a database starts with may hold a line end by chance.
                problem = flaw(b"checksumDUCK", end)
            return _result(path, end, problem)
        end = Position(offset + len(raw), end.seq + 1, stated_hash(line))
        if not raw.endswith(b"\n") and seek_line(file, end.offset) == end.offset and not file.read(1):
            break
    return _result(path, end)


def _blank_to_the_end(file: BinaryIO) -> bool:
    return not any(block.strip(BLANK) for block in iter(lambda: file.read(2**16), b""))


def _scan_in_parallel(
    path: Path, file: BinaryIO, start: Position, last_seq: int, stubs: list[Position]
) -> Position:
    """Pass over as much of a large file as is sound, with a process for each range but the first.

    A worker starts from what the line before its range claims. Its result counts only if the ranges
    before it end on exactly that claim, so a worker that fails costs time and never a verdict.
    """
    cuts = [cut for cut in _cuts(file, start) if start.seq < cut.seq < last_seq]
    if not cuts or not sys.executable:
        return start
    import subprocess

    with ExitStack() as stack:
        workers: list[tuple[Position, subprocess.Popen[bytes]]] = []
        with suppress(OSError):
            for cut, stop in zip(cuts, [cut.seq for cut in cuts[1:]] + [last_seq], strict=True):
                arguments = map(str, (scanner.__file__, path, *cut, stop, MAX_EVENT_BYTES))
                worker = subprocess.Popen(
                    [sys.executable, "-I", "-S", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
                stack.enter_context(worker)
                stack.callback(worker.kill)
                workers.append((cut, worker))
        end = _walk(path, file, start, cuts[0].seq, stubs).end
        for cut, worker in workers:
            if end != cut or len(words := worker.communicate()[0].split()) != 3:
                break
            end = Position(int(words[0]), int(words[1]), words[2].decode())
        return end


def _cuts(file: BinaryIO, start: Position) -> Iterator[Position]:
    """The positions that lines claim at even distances through the rest of the file."""
    size = os.fstat(file.fileno()).st_size - start.offset
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ranges = min(cores, MAX_WORKERS, size // BYTES_PER_WORKER)
    for i in range(1, ranges):
        file.seek(start.offset + size * i // ranges)
        file.readline(LINE_LIMIT)
        if found := link(without_end(file.readline(LINE_LIMIT))):
            yield Position(file.tell(), found.seq, found.hash)
