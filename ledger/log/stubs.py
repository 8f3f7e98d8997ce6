"""Withheld copies of a ledger. docs/reference/format.md is their specification.

A *stub* stands for a line whose text is withheld. It has that line's seq, time, type, key, prev and hash, and
what is left of its data, which ends with `"_withheld":true`. So its hash is not that of its own bytes. The
copy's last line is a `ledger.withheld` event, which commits to every line as it stands in the copy.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from .format import (
    MAX_EVENT_BYTES,
    BrokenLedger,
    Event,
    Position,
    chain,
    encode,
    is_intact,
    link,
    parse,
    stated_hash,
)
from .reader import StrPath, events_backwards, open_ledger, read_lines
from .tree import Tree
from .values import write_exact

MARK = "_withheld"
CLOSING = "ledger.withheld"
PLACEHOLDER = re.compile(r"\[withheld ([1-9][0-9]*): ([0-9]+) characters\]")
BLANKED = "█"
"""In a stored text, this stands for each character that is withheld."""

_STUB_END = b'"%b":true},"prev":"' % MARK.encode()
_AFTER_STUB_END = 140  # prev and hash
_CLOSING_START = re.compile(rb'\{"seq":[0-9]+,"time":"[^"]*","type":"%b",' % re.escape(CLOSING.encode()))


def placeholder(number: int, text: str) -> str:
    """What stands for a text. Within a copy, equal texts have the same number, and others never do."""
    return f"[withheld {number}: {len(text)} characters]"


def stub(event: Event, kept: Mapping[str, Any]) -> bytes:
    """The line that stands for an event, with these values as its data."""
    data = {name: value for name, value in kept.items() if name != MARK} | {MARK: True}
    return write_exact(event._replace(data=data)._asdict(), depth=-1, name="")


def is_stub(line: bytes) -> bool:
    return line.endswith(_STUB_END, 0, -_AFTER_STUB_END) and not is_intact(line)


def stands_after(line: bytes, before: Position) -> bool:
    """Whether a line that is not sound in itself is a stub, in the right place for what it stands for."""
    found = link(line)
    return (
        found is not None
        and before.seq > 0
        and (found.seq, found.prev) == (before.seq + 1, before.hash)
        and len(line) <= MAX_EVENT_BYTES
        and is_stub(line)
    )


def is_closing(line: bytes) -> bool:
    return _CLOSING_START.match(line) is not None


def closed(lines: Iterable[bytes], end: Position, about: Callable[[], Mapping[str, Any]]) -> Iterator[bytes]:
    """A copy's lines with their line ends, and then its closing event. `end` is the original's."""
    tree, stubs = Tree(), 0
    for line in lines:
        tree.extend([_leaf(line)])
        stubs += is_stub(line)
        yield line + b"\n"
    data = {"root": b64encode(tree.root()).decode(), "stubs": stubs, **about()}
    yield chain([encode(CLOSING, data, reserved=True)], end)[0]


def closing_event(path: StrPath) -> Event | None:
    """The event that closes a withheld copy, or None for any other ledger. It is not checked here."""
    with open_ledger(path) as file:
        _, line = next(events_backwards(file), (0, b""))
    return parse(line) if is_closing(line) and is_intact(line) else None


def flaw_of_copy(path: Path) -> str | None:
    """Why the stubs of this file cannot be accepted, or None if its closing event commits to them."""
    try:
        closing = closing_event(path)
        if closing is None:
            return f"it is a stub, and the file does not end with the {CLOSING} event of a withheld copy"
        lines = read_lines(path, end=Position(0, closing.seq - 1, closing.prev))
        if closing.data.get("root") == b64encode(Tree(_leaf(line) for _, line in lines).root()).decode():
            return None
    except (BrokenLedger, ValueError):
        pass
    return "it is a stub, and the closing event does not match the copy: a stub was edited, added or removed"


def require_original(path: StrPath) -> None:
    if closing_event(path):
        raise InputError(f"{path} is a withheld copy, which is only for reading. Use the original ledger.")


def _leaf(line: bytes) -> bytes:
    return sha256(line).digest() if is_stub(line) else bytes.fromhex(stated_hash(line))
