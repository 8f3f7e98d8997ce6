"""The line format, version 1, as pure functions. docs/reference/format.md is its specification.

    {"seq":2,"time":"…","type":"…","key":null,"data":{…},"prev":"<64 hex>","hash":"<64 hex>"}

`hash` is the SHA-256 of the line's bytes before its final `,"hash":"`, and `prev` is the hash of
the line before. A *line* here is without its line end.
"""

import re
from binascii import hexlify
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from time import gmtime, strftime, time_ns
from typing import Any, NamedTuple

import orjson

from ...schemas.errors import CheckFailed, InputError
from .values import write_exact

FORMAT = 1
MAX_EVENT_BYTES = 64 * 2**20
"""The longest line."""
LINE_LIMIT = MAX_EVENT_BYTES + len(BOM_UTF8) + len(b"\r\n")
"""How far a reader looks for the end of a line."""
BLANK = b" \t\r\n"
TOO_LONG = f"it is longer than the limit of {MAX_EVENT_BYTES >> 20} MiB"

_ENVELOPE_BYTES = 220  # seq, time, prev and hash, with their names
_START = re.compile(rb'\{"seq":([1-9][0-9]{0,18}),"time":"')
_END = re.compile(rb',"prev":"([0-9a-f]{64})","hash":"([0-9a-f]{64})"\}')
_END_BYTES, _UNHASHED_BYTES = 149, 75


class BrokenLedger(CheckFailed):
    """A line of a ledger is not what the format and the chain require."""


class Event(NamedTuple):
    seq: int
    time: str
    type: str
    key: str | None
    data: dict[str, Any]
    prev: str
    hash: str


class Position(NamedTuple):
    """The place just after a line: its byte offset, and that line's seq and hash."""

    offset: int
    seq: int
    hash: str


class Link(NamedTuple):
    """What a line says of its place in the chain."""

    seq: int
    prev: str
    hash: str


START = Position(0, 0, "0" * 64)
_SHAPES = {(int, str, str, key, dict, str, str) for key in (str, type(None))}


def encode(type: object, data: object, key: object = None, *, reserved: bool = False) -> bytes:
    """The part of a line that does not depend on its place in the chain. Only the log may set `reserved`."""
    if not isinstance(type, str) or not type:
        raise InputError("an event's type must be text, such as note.added")
    if type.startswith("ledger.") and not reserved:
        raise InputError(f"the type {type} is reserved, like all of ledger.*; choose another")
    if key is not None and not isinstance(key, str):
        raise InputError("an event's key must be text or None")
    if not isinstance(data, dict):
        raise InputError('an event\'s data must be a JSON object, such as {"value": 1}')
    body = write_exact({"type": type, "key": key, "data": data}, depth=-1, name="")[1:-1]
    if len(body) > MAX_EVENT_BYTES - _ENVELOPE_BYTES:
        raise InputError(f"an event of {len(body):,} bytes was refused: {TOO_LONG}; split it")
    return body


def chain(bodies: Iterable[bytes], after: Position) -> tuple[bytes, list[bytes]]:
    """The lines, with their ends, that put encoded events after a position; and their hashes."""
    second, microsecond = divmod(time_ns() // 1000, 10**6)
    layout = b'{"seq":%%d,"time":"%b.%06dZ",%%b,"prev":"%%b"' % (_utc(second), microsecond)
    prev = after.hash.encode()
    lines = BytesIO()  # joining a list would hold a batch twice, which costs page faults
    hashes: list[bytes] = []
    for seq, body in enumerate(bodies, after.seq + 1):
        hashed = layout % (seq, body, prev)
        prev = hexlify(sha256(hashed).digest())
        lines.write(hashed)
        lines.write(b',"hash":"%b"}\n' % prev)
        hashes.append(prev)
    return lines.getvalue(), hashes


@lru_cache(maxsize=1)
def _utc(second: int) -> bytes:
    return strftime("%Y-%m-%dT%H:%M:%S", gmtime(second)).encode()


def as_event(fields: Any) -> Event:
    """Raises ValueError unless this is an object with the seven fields."""
    try:
        event = Event._make(fields.values())
        if tuple(fields) == Event._fields and tuple(map(type, event)) in _SHAPES:
            return event
    except (TypeError, AttributeError):
        pass
    raise ValueError("it lacks the fields of an event, or their order or types")


def parse(line: bytes) -> Event:
    """The event on a line. Raises BrokenLedger if the line is not JSON with the seven fields."""
    try:
        return as_event(orjson.loads(line))
    except orjson.JSONDecodeError as error:
        problem = f"it is not a JSON object ({error})"
    except ValueError as error:
        problem = str(error)
    start = _START.match(line)
    raise BrokenLedger(
        f"{f'line {int(start[1])}' if start else 'a line'} is not an event: {problem}. "
        "studyledger did not write it; restore the ledger from a copy."
    )


def link(line: bytes) -> Link | None:
    """A line's seq, prev and hash, unchecked; None if it does not start and end as an event does."""
    start, end = _START.match(line), _END.fullmatch(line[-_END_BYTES:])
    return Link(int(start[1]), end[1].decode(), end[2].decode()) if start and end else None


def stated_hash(line: bytes) -> str:
    """The `hash` field of a line that has passed flaw()."""
    return line[-66:-2].decode()


def is_intact(line: bytes) -> bool:
    """Whether a line is sound in itself, whatever comes before it."""
    found = link(line)
    return found is not None and flaw(line, Position(0, found.seq - 1, found.prev)) is None


def flaw(line: bytes, after: Position) -> str | None:
    """Why `line` cannot be the line after a position, or None if it can."""
    if len(line) > MAX_EVENT_BYTES:
        return TOO_LONG
    found = link(line)
    if found is None:
        return _misshapen(line, first=after.seq == 0)
    if sha256(memoryview(line)[:-_UNHASHED_BYTES]).hexdigest() != found.hash:
        if re.search(rb'"hash":"[0-9a-f]{64}"\}.?\{"seq":', line):
            return "it holds several events: a line end was removed or changed"
        return "its hash does not match its bytes: it was edited, damaged, reformatted or re-encoded"
    if found.seq != after.seq + 1:
        return f"its seq is {found.seq}, not {after.seq + 1}: lines were removed, repeated or moved"
    if found.prev != after.hash:
        return "its prev is not the hash of the line before: one of the two was replaced"
    return _not_a_first_line(line) if found.seq == 1 else None


def _not_a_first_line(line: bytes) -> str | None:
    try:
        event = parse(line)
    except BrokenLedger:
        event = None
    if event is None or event.type != "ledger.created":
        return "it is not a ledger.created event, so this file is not a ledger"
    version = event.data.get("format")
    if type(version) is not int or version != FORMAT:
        return f"it declares format {version!r:.20}, and this version of studyledger reads format {FORMAT}"
    return None


def _misshapen(line: bytes, *, first: bool) -> str:
    sample = line[:4096]
    if first and sample.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "the file was saved as UTF-16; convert it back to UTF-8"
    if first and sample[8:12] == b"DUCK":
        return "this is a DuckDB database, not a ledger; name the .jsonl file"
    if b"\0" in sample and not first:
        return "it holds zero bytes, as a power cut can leave"
    if not line.strip(BLANK):
        return "it is blank"
    if (first and sample.strip(BLANK) in (b"{", b"[")) or _has_event_fields(line):
        return (
            "it is not laid out as it was written: it seems reformatted, as by jq or an editor. "
            "Hashes cover the exact bytes, so use the original file"
        )
    if first:
        return "it is not a whole ledger.created event, so this file is not a ledger"
    return "it does not start and end as an event does: it was cut, edited or garbled"


def _has_event_fields(line: bytes) -> bool:
    try:
        return len(line) < 2**20 and set(orjson.loads(line)) == set(Event._fields)
    except (ValueError, TypeError):
        return False
