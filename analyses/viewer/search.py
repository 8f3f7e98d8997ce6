"""Finds the units in which a phrase was said or logged, whatever its case."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ...ledger.log.format import Event
from ...ledger.models.received import body_of
from ...ledger.models.turns import Turn, as_json_text, reply_turns, request_turns
from ...ledger.steps.texts import REFERENCE
from ..transcripts.index import Index, Unit
from ..transcripts.reading import fields_of, is_withheld

_EDGE = 100
"""A phrase is found even if this many of its characters reach into a stored text."""


class Search:
    """A long text that many requests share is kept once here too."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._own_texts: defaultdict[Unit, bytearray] = defaultdict(bytearray)
        self._stored_texts: dict[str, str] = {}
        self._users: defaultdict[tuple[str, int, int], set[Unit]] = defaultdict(set)
        """The units that use each slice of a stored text: its id, start and end."""

    def add(self, event: Event, unit: Unit | None) -> None:
        if unit and unit not in self._own_texts:
            self._own_texts[unit] += _folded(unit.name).encode() + b"\0"
        if unit and event.type != "unit.started" and not is_withheld(event):
            text = "\0".join(_searchable(event))
            if event.type == "model.requested" and event.data.get("texts"):
                text = REFERENCE.sub(partial(self._edges_of_slice, unit), text)
            self._own_texts[unit] += _folded(text).encode() + b"\0"

    def among(self, units: Sequence[Unit], phrase: str) -> list[Unit]:
        phrase = _folded(phrase)
        holders = {id: text for id, text in list(self._stored_texts.items()) if phrase in text}
        users = set[Unit]()
        for (id, start, end), each in list(self._users.items()) if holders else ():
            if id in holders and holders[id].find(phrase, start, end) >= 0:
                users |= each
        encoded, own = phrase.encode(), self._own_texts
        return [unit for unit in units if unit in users or encoded in own.get(unit, b"")]

    def _edges_of_slice(self, unit: Unit, reference: re.Match[str]) -> str:
        id, start, end = reference[1], int(reference[2]), int(reference[2]) + int(reference[3])
        if id not in self._stored_texts:
            self._stored_texts[id] = _folded(self._index.stored_text(id))
        self._users[id, start, end].add(unit)
        text = self._stored_texts[id]
        return f"{text[start : min(end, start + _EDGE)]}\0{text[max(start, end - _EDGE) : end]}"


def _folded(text: str) -> str:
    """Lower case in which every character keeps its place."""
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().replace("ς", "σ")


def _searchable(event: Event) -> Iterator[str]:
    data = event.data
    if event.type == "model.requested":
        if data["attempt"] == 1:
            yield f"{event.key}\0{data.get('model') or data['request'].get('model')}"
            yield from _said(request_turns(data["request"]))
    elif event.type.startswith(("model.", "http.")):
        named = ("cause", "error", "path", "request")
        yield from (as_json_text(data[name]) for name in named if data.get(name))
        if body := body_of(data):
            turns = reply_turns(body) if event.type.startswith("model.") else []
            yield from _said(turns) if turns else [as_json_text(body)]
    else:
        yield fields_of(data)


def _said(turns: Sequence[Turn]) -> list[str]:
    parts = (part for turn in turns for part in turn.parts if part.kind not in ("image", "document"))
    return [f"{part.name}\0{part.text}" for part in parts]
