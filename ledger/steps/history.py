"""What a ledger holds already: the state of its study, and where the events of each step are."""

from collections.abc import Iterator
from pathlib import Path

import orjson

from ...schemas.catalog import EVENTS, misfit
from ...schemas.errors import CheckFailed
from ..log.format import START, Event, Position
from ..log.reader import line_at, parse_in, read_lines
from ..log.verify import verify
from .state import HTTP_OUTCOMES, MODEL_OUTCOMES, UNIT_EVENTS, State

FAMILIES = {
    **dict.fromkeys(("model.requested", "model.skipped", *MODEL_OUTCOMES), "model."),
    **dict.fromkeys(("http.requested", *HTTP_OUTCOMES), "http."),
    **dict.fromkeys(UNIT_EVENTS, "unit."),
}


def family(type: str) -> str:
    """The types that make up one step under one key: `model.`, `http.`, `unit.`, or a type by itself."""
    return FAMILIES.get(type, type)


def is_about_the_run(type: str) -> bool:
    """Whether an event of this type is about a ledger, study or run as a whole, and so is no step."""
    return (
        type.startswith(("ledger.", "study.", "battery.", "rehearsal.", "software.", "run."))
        and type in EVENTS
    )


class History:
    """Only offsets stay in memory, never prompts or replies.

    A resume skips the units that have ended, so steps are indexed only as far back as they are asked for.
    """

    def __init__(self, path: Path, end: Position = START) -> None:
        self.path, self.end = path, end
        self.state = State()
        self._offsets: dict[tuple[str, str], list[int]] = {}
        self._recovered_at: int | None = None
        self._indexed_from = START
        self._open_units: dict[str | None, Position] = {}
        self._seen: set[int] = set()
        """The hash of each step that `catch_up` passed over, so that a key which is used again is noticed."""

    def catch_up(self) -> None:
        """Verify the events appended since, and bring the state up to date. Call it before `take`."""
        start, self.end = self.end, verify(self.path, start=self.end).require().end
        self._indexed_from, apply, see = self.end, self.state.apply, self._seen.add
        for seq, (offset, line) in enumerate(read_lines(self.path, start=start, end=self.end), start.seq + 1):
            try:
                event = orjson.loads(line)
                type, key, data = event["type"], event["key"], event["data"]
                if key is None and is_about_the_run(type) and misfit(type, data):
                    raise ValueError
                apply(type, key, data)
            except (KeyError, TypeError, AttributeError, ValueError):
                raise CheckFailed(
                    f"{self.path}, line {seq}: the event does not fit its schema. See `studyledger audit`."
                ) from None
            if type in UNIT_EVENTS or key is None:
                self._index(offset, type, key)
                self._open_units.pop(key, None)
                if type == "unit.started":
                    self._open_units[key] = Position(offset, seq - 1, event["prev"])
            else:
                see(hash((family(type), key)))

    def add(self, offset: int, event: Event) -> None:
        """In place of `catch_up`, for a reader that chooses which events count."""
        self.state.apply(event.type, event.key, event.data)
        self._index(offset, event.type, event.key)

    def take(self, family: str, key: str, *, in_open_unit: bool = False) -> list[Event]:
        """The events of one step, in order. They are handed out once."""
        if in_open_unit and family != "unit.":
            self._index_from(next(iter(self._open_units.values()), self.end))
        if hash((family, key)) in self._seen and not (in_open_unit and (family, key) in self._offsets):
            self._index_from(START)
        offsets = self._offsets.pop((family, key), None)
        if offsets is None:
            return []
        with open(self.path, "rb") as file:
            return [parse_in(self.path, line_at(file, offset)) for offset in sorted(offsets)]

    def may_be_lost(self, family: str, key: str) -> bool:
        """Whether a recovery cut the log before any event of this step."""
        if self._recovered_at is None:
            return False
        self._index_from(START)
        return all(offset > self._recovered_at for offset in self._offsets.get((family, key), ()))

    def untaken(self) -> Iterator[Event]:
        self._index_from(START)
        for step in list(self._offsets):
            yield from self.take(*step)

    def _index_from(self, start: Position) -> None:
        if start.seq < self._indexed_from.seq:
            for offset, line in read_lines(self.path, start=start, end=self._indexed_from):
                event = parse_in(self.path, line)
                if event.type not in UNIT_EVENTS:
                    self._index(offset, event.type, event.key)
            self._indexed_from = start

    def _index(self, offset: int, type: str, key: str | None) -> None:
        if key is not None:
            self._offsets.setdefault((family(type), key), []).append(offset)
        elif type == "ledger.recovered":
            self._recovered_at = self._recovered_at or offset


def read_history(path: Path) -> History:
    history = History(path)
    history.catch_up()
    return history
