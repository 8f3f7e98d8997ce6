"""Which unit an event belongs to."""

import re
from collections.abc import Iterator

from ...ledger.log.format import Event
from ...ledger.steps.history import MATERIALS
from ...ledger.steps.state import UNIT_EVENTS
from ...schemas.events import UNIT

_MOST_PIECES = 16
_WORD = re.compile(r"\d+|[^\W\d_]+")


class Owners:
    """Sees every event in order. A step outside any unit, such as a recorded call, stands under its own key.

    An event names its unit. In a ledger of release 0.1.0 it does not, and is given to the unit under way
    whose name best matches its key.
    """

    def __init__(self) -> None:
        self.by_key = True
        """Whether events do not name their units."""
        self._keys_of_open_units: dict[str, list[str]] = {}
        self._owner_of_key: dict[str, str] = {}

    def of(self, event: Event) -> str | None:
        data, key = event.data, event.key
        if event.type == "study.registered":
            self.by_key = not (isinstance(data.get("versions"), dict) and "engine" in data["versions"])
        if event.type in UNIT_EVENTS and isinstance(name := data.get("unit"), str):
            if self.by_key:
                self._note_start_or_end(event.type, name)
            return name
        if isinstance(name := data.get(UNIT), str):
            return name
        if key is None or event.type in MATERIALS:
            return None
        if not self._keys_of_open_units:
            return key
        if key not in self._owner_of_key and (name := self._named_in(key)) is not None:
            self._owner_of_key[key] = name
            self._keys_of_open_units[name].append(key)
        return self._owner_of_key.get(key, key)

    def _note_start_or_end(self, type: str, name: str) -> None:
        if type == "unit.started":
            self._keys_of_open_units.setdefault(name, [])
        else:
            for key in self._keys_of_open_units.pop(name, ()):
                del self._owner_of_key[key]

    def _named_in(self, key: str) -> str | None:
        """The unit whose name is in the key, or else the only one that shares most of its words."""
        for name in _stretches(key):
            if name in self._keys_of_open_units:
                return name
        words = set(_WORD.findall(key))
        shared = {name: len(words.intersection(_WORD.findall(name))) for name in self._keys_of_open_units}
        most = max(shared.values())
        closest = [name for name, count in shared.items() if count == most]
        return closest[0] if len(closest) == 1 else None


def _stretches(key: str) -> Iterator[str]:
    """Each stretch between slashes: those that start first, and of those the longest first."""
    pieces = key.split("/", _MOST_PIECES)
    for first in range(len(pieces)):
        for last in range(len(pieces), first, -1):
            yield "/".join(pieces[first:last])


def beginnings(unit: str) -> list[str]:
    """A unit's name and each part of it before a slash. A row with such an id is the unit's item."""
    parts = unit.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
