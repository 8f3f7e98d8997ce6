"""Appending the JSON objects that arrive on a file descriptor, as `studyledger append` does."""

import os
import re
import select
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import ExitStack

from ...schemas.errors import InputError
from .format import MAX_EVENT_BYTES, TOO_LONG, encode
from .reader import StrPath
from .values import compacted, read_exact
from .writer import Ledger, Receipt

PAUSE_SECONDS = 0.1
BATCH_BYTES = 2**26

_SHORT_LINE_BYTES = (
    MAX_EVENT_BYTES // 16
)  # however its numbers are spelled out, its event is within the limit
_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def feed(path: StrPath, type: str, key: str | None, fd: int) -> tuple[int, Receipt | None]:
    """Append one event per object, and return their number and the last receipt.

    What arrives without a pause is one batch, up to BATCH_BYTES. So a file is taken or refused as a
    whole, and the events of a slow producer are on disk while it is still at work.
    """
    encode(type, {}, key)
    count, done_line, receipt, ledger = 0, 0, None, None
    with ExitStack() as stack:
        try:
            for bodies, line in _batches(type, key, fd):
                ledger = ledger or stack.enter_context(Ledger(path))
                receipt = ledger.append_encoded(bodies)
                count, done_line = count + len(bodies), line
        except ValueError as error:
            done = f"Only what starts up to line {done_line} was" if count else "Nothing was"
            raise InputError(f"standard input, {error}. {done} appended.") from None
    if ledger is None:
        Ledger(path).close()
    return count, receipt


def _batches(type: str, key: str | None, fd: int) -> Iterator[tuple[list[bytes], int]]:
    """Encoded events, and the line on which the last of them starts."""
    bodies: list[bytes] = []
    size = number = 0
    for found in _events(type, key, _lines(fd)):
        if found:
            number, body = found
            bodies.append(body)
            size += len(body)
        if bodies and (found is None or size >= BATCH_BYTES):
            yield bodies, number
            bodies, size = [], 0
    if bodies:
        yield bodies, number


def _events(type: str, key: str | None, lines: Iterator[bytes | None]) -> Iterator[tuple[int, bytes] | None]:
    """The first line's number and the event of each object, which may span lines. None marks a pause."""
    before_data = encode(type, {}, key).removesuffix(b"{}")
    raw, number, first, depth = bytearray(), 0, 0, 0
    for line in lines:
        if line is None:
            yield None
            continue
        number += 1
        if not raw and line[:1] == b"{" and len(line) < _SHORT_LINE_BYTES and (data := compacted(line)):
            yield number, before_data + data
            continue
        line = line.removeprefix(BOM_UTF8)
        if not raw and not line.strip():
            continue
        first = first if raw else number
        raw += line + b"\n"
        bare = _TEXT.sub(b"", line)
        depth += bare.count(b"{") + bare.count(b"[") - bare.count(b"}") - bare.count(b"]")
        if len(raw) > MAX_EVENT_BYTES:
            raise ValueError(f"line {first}: {TOO_LONG}")
        if depth <= 0:
            yield first, _encoded(type, key, bytes(raw[:-1]), first)
            raw, depth = bytearray(), 0
    if raw:
        yield first, _encoded(type, key, bytes(raw), first)


def _encoded(type: str, key: str | None, raw: bytes, number: int) -> bytes:
    try:
        return encode(type, read_exact(raw), key)
    except (ValueError, InputError) as error:
        raise ValueError(f"line {number}: {_cause(raw, error)}") from None


def _cause(raw: bytes, error: Exception) -> str:
    if raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "the input is UTF-16; convert it to UTF-8"
    if raw.lstrip().startswith(b"["):
        return "expected one object after another, not a list; `jq -c '.[]'` unpacks a list"
    return str(error)


def _lines(fd: int) -> Iterator[bytes | None]:
    """Each line, or the start of one that is past the limit; and None whenever the input pauses."""
    pending = bytearray()
    while block := os.read(fd, 2**20):
        pending += block
        if b"\n" in block:
            *lines, rest = bytes(pending).split(b"\n")
            pending = bytearray(rest)
            yield from lines
        if len(pending) > MAX_EVENT_BYTES:
            break
        if not select.select([fd], [], [], PAUSE_SECONDS)[0]:
            yield None
    yield bytes(pending)
