"""Finding what a request shares with earlier ones, so that the log holds it once.

Any choice made here gives the same whole request. So this may forget, and may change between releases.
"""

import re
import secrets
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import orjson

from ..steps.texts import REFERENCE, reference, with_strings

SHORT_REQUEST = 2048
"""In bytes. A shorter request, or a shorter start of a conversation, stays as it is for `grep` and `jq`."""
LONG_TEXT = 4096
"""The fewest characters that are stored apart."""
MEMORY = 64_000_000
"""The characters that are kept in mind, of stored texts and again of texts that were seen once."""

_WINDOW, _STRIDE = 64, 1024
_CONVERSATIONS = 8
_ENCODED = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]++={0,2}")


class _Match(NamedTuple):
    length: int
    start: int
    id: str
    start_there: int


class _Index:
    """Texts, found again by a window of theirs. Every `_STRIDE` characters one is noted."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._windows: dict[str, tuple[str, int]] = {}
        self._size = 0

    def add(self, id: str, text: str) -> None:
        self._texts[id], self._size = text, self._size + len(text)
        self._windows.update((window, (id, start)) for start, window in _windows(text))
        while self._size > MEMORY:
            old = next(iter(self._texts))
            self._size -= len(self._texts[old])
            for _, window in _windows(self._texts.pop(old)):
                if self._windows.get(window, ("",))[0] == old:
                    del self._windows[window]

    def match(self, text: str, near: int, floor: int) -> _Match | None:
        """A long run that `text` shares with a known one, around `near` and not before `floor`."""
        for here in range(near, min(near + _STRIDE, len(text) - _WINDOW)) if self._texts else ():
            if found := self._windows.get(window := text[here : here + _WINDOW]):
                id, other = found[0], self._texts[found[0]]
                # In text that repeats itself, the window's first place lines the two up.
                runs = (_shared(text, here, floor, other, there) for there in {found[1], other.find(window)})
                length, start, start_there = max(runs)
                return _Match(length, start, id, start_there) if length >= LONG_TEXT else None
        return None


def _windows(text: str) -> Iterator[tuple[int, str]]:
    return ((start, text[start : start + _WINDOW]) for start in range(0, len(text) - _WINDOW, _STRIDE))


def _shared(text: str, here: int, floor: int, other: str, there: int) -> tuple[int, int, int]:
    """The length of the run through these two places, and its start in each text."""

    def most(limit: int, same: Callable[[int], bool]) -> int:
        return limit if same(limit) else bisect_left(range(limit), True, key=lambda n: not same(n)) - 1

    before = most(min(here - floor, there), lambda n: text[here - n : here] == other[there - n : there])
    after = most(
        min(len(text) - here, len(other) - there), lambda n: text.startswith(other[there : there + n], here)
    )
    return before + after, here - before, there - before


class _Turns(NamedTuple):
    key: str
    field: str
    turns: int
    opening: bytes
    """How the JSON of a longer list with the same start begins."""


class Shortener:
    """A run is stored when it is seen for the second time, so a stored text is never one unit's alone."""

    def __init__(self, store: Callable[[str, str], None]) -> None:
        self._store = store
        self._stored, self._seen = _Index(), _Index()
        self._recent = defaultdict[str | None, deque[_Turns]](lambda: deque(maxlen=_CONVERSATIONS))

    def know(self, id: str, text: str) -> None:
        """The log holds this text already."""
        self._stored.add(id, text)

    def forget(self, unit: str) -> None:
        self._recent.pop(unit, None)

    def shorten(self, unit: str | None, key: str, data: dict[str, Any]) -> dict[str, Any]:
        """The data of a `model.requested` as it is logged."""
        if len(encoded := orjson.dumps(data["request"])) < SHORT_REQUEST:
            return data
        data = {**data, **self._continued(unit, key, data["request"])}
        if "⟦".encode() in encoded and REFERENCE.search(encoded.decode()):  # It would be expanded.
            return data
        request = with_strings(data["request"], self._referring)
        return data if request == data["request"] else {**data, "request": request, "texts": True}

    def _continued(self, unit: str | None, key: str, request: dict[str, Any]) -> dict[str, Any]:
        recent, found = self._recent[unit], dict[str, Any]()
        for field, value in request.items():
            turns = cast("list[Any]", value) if isinstance(value, list) else []
            if len(encoded := orjson.dumps(turns)) >= SHORT_REQUEST:
                earlier = [t for t in recent if t.field == field and encoded.startswith(t.opening)]
                if earlier and not found:
                    best = max(earlier, key=lambda each: each.turns)
                    shorter = {**request, field: turns[best.turns :]}
                    found = {"request": shorter, "continues": {"key": best.key, "field": field}}
                recent.append(_Turns(key, field, len(turns), encoded[:-1] + b","))
        return found

    def _referring(self, text: str) -> str:
        if len(text) < LONG_TEXT:
            return text
        pieces, done, near = list[str](), 0, 0
        while len(text) - done >= LONG_TEXT and near < len(text):
            found = self._stored.match(text, near, done)
            if not found and (found := self._seen.match(text, near, done)):
                id = self._new(text[found.start : found.start + found.length])
                found = found._replace(id=id, start_there=0)
            if found:
                pieces += [text[done : found.start], reference(found.id, found.start_there, found.length)]
                done = near = found.start + found.length
            else:
                near += max(LONG_TEXT // 2, len(text) // 8)
        if not done and _ENCODED.fullmatch(text):  # An image, which nobody greps.
            return reference(self._new(text), 0, len(text))
        pieces.append(text[done:])
        for piece in pieces:
            if len(piece) >= LONG_TEXT:
                self._seen.add(secrets.token_hex(6), piece)
        return "".join(pieces)

    def _new(self, text: str) -> str:
        id = secrets.token_hex(6)  # A hash would let a guess at a withheld text be confirmed.
        self._store(id, text)
        self.know(id, text)
        return id
