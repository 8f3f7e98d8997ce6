"""Reading lines and events, forwards and from the end. Nothing here writes, or checks the chain."""

import os
import stat
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ...schemas.errors import InputError
from .format import BLANK, LINE_LIMIT, START, BrokenLedger, Event, Position, is_intact, parse
from .scan import BUFFER_BYTES

StrPath = str | os.PathLike[str]


def open_ledger(path: StrPath) -> BinaryIO:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path} is not a regular file, so it cannot be read as a ledger")
        return open(path, "rb", buffering=BUFFER_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path of the ledger") from None


def without_end(raw: bytes) -> bytes:
    return raw.removesuffix(b"\n").removesuffix(b"\r")


def seek_line(file: BinaryIO, offset: int) -> int:
    """Go to the first byte of the line at `offset`, and return where that is.

    It lies further on after a BOM, and after a line that had no line end yet when `offset` was taken.
    """
    file.seek(max(offset - 1, 0))
    near = file.read(3)
    if offset == 0:
        return file.seek(len(BOM_UTF8) if near == BOM_UTF8 else 0)
    if near[:1] != b"\n":
        offset += 1 if near[1:2] == b"\n" else 2 if near[1:] == b"\r\n" else 0
    return file.seek(offset)


def line_at(file: BinaryIO, offset: int) -> bytes:
    """The line at an offset that read_lines gave."""
    file.seek(offset)
    line = without_end(file.readline(LINE_LIMIT))
    return line if offset else line.removeprefix(BOM_UTF8)


def read_lines(path: StrPath, *, start: Position = START, end: Position) -> Iterator[tuple[int, bytes]]:
    """The offset and the bytes, without BOM or line end, of each line of a range that verify() passed."""
    with open_ledger(path) as file:
        offset, line = seek_line(file, start.offset), b""
        for _ in range(end.seq - start.seq):
            raw = file.readline(LINE_LIMIT)
            if not (line := without_end(raw)):
                break
            yield offset, line
            offset += len(raw)
        if end.seq > start.seq and not line.endswith(b'"%b"}' % end.hash.encode()):
            raise BrokenLedger(f"{path} was cut or replaced while it was being read; try again")


def read_events(path: StrPath, *, start: Position = START, end: Position) -> Iterator[Event]:
    """The events of a range that verify() passed."""
    for _, line in read_lines(path, start=start, end=end):
        yield parse_in(path, line)


def parse_in(path: StrPath, line: bytes) -> Event:
    """parse(), with the file's name in the error."""
    try:
        return parse(line)
    except BrokenLedger as error:
        raise BrokenLedger(f"{path}: {error}") from None


def lines_backwards(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The offset and raw bytes of each line, last first. It ends with a piece of any line past the limit."""
    end = file.seek(0, os.SEEK_END)
    window = 2**13
    while end:
        start = max(end - window, 0)
        block = file.read(end - file.seek(start))
        stop = len(block)
        while begin := block.rfind(b"\n", 0, max(stop - 1, 0)) + 1:
            yield start + begin, block[begin:stop]
            stop = begin
        if start == 0 or stop > LINE_LIMIT:
            yield start, block[:stop]
            return
        end, window = start + stop, min(max(2**13, stop * 4), LINE_LIMIT + 1)


def events_backwards(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The end offset and the bytes of each line, last first, without blank lines or an unfinished one."""
    for offset, raw in lines_backwards(file):
        line = without_end(raw if offset else raw.removeprefix(BOM_UTF8))
        if line.strip(BLANK) and (raw.endswith(b"\n") or is_intact(line) or len(raw) > LINE_LIMIT):
            yield offset + len(raw), line


def last_event(path: StrPath) -> Event:
    """The last whole event, read from the end of the file."""
    with open_ledger(path) as file:
        for _, line in events_backwards(file):
            return parse_in(path, line)
    raise BrokenLedger(f"{Path(path)} holds no event, so it is not a ledger")
