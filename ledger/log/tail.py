"""The last events of a ledger, and those that follow. Each is checked against the line before it."""

import os
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .format import START, Event, Position, link
from .reader import StrPath, events_backwards, open_ledger, parse_in, read_lines
from .verify import verify

POLL_SECONDS = 0.02


def tail(
    path: StrPath, *, count: int = 10, types: tuple[str, ...] = (), follow: bool = False
) -> Iterator[tuple[Event, bytes]]:
    """The last `count` events whose type matches one of the globs, each with its line.

    Raises BrokenLedger on reaching a bad line. An unfinished last line is never shown.
    """
    verify(path, until=1).require()
    position = _start(path, count, types)
    while True:
        seen = file_state(path)
        found = verify(path, start=position)
        for _, line in read_lines(path, start=position, end=found.end):
            if _matches(event := parse_in(path, line), types):
                yield event, line
        position = found.require().end
        if not follow:
            return
        while file_state(path) == seen:
            time.sleep(POLL_SECONDS)


def _start(path: StrPath, count: int, types: tuple[str, ...]) -> Position:
    with open_ledger(path) as file:
        for offset, line in events_backwards(file):
            if found := link(line):
                if count <= 0:
                    return Position(offset, found.seq, found.hash)
                count -= not types or _matches(parse_in(path, line), types)
    return START


def _matches(event: Event, types: tuple[str, ...]) -> bool:
    return not types or any(fnmatchcase(event.type, glob) for glob in types)


def file_state(path: StrPath) -> tuple[int, int, int]:
    """Changes whenever the file does."""
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns
