"""What a ledger holds already: the state of its study, and where the events of each step are."""

from collections.abc import Iterator
from pathlib import Path

from ...schemas.errors import CheckFailed
from ..log.format import Event
from ..log.reader import START, Position, line_at, parse, parse_in, read_lines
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


class History:
    """Only offsets stay in memory, never prompts or replies."""

    def __init__(self, path: Path, end: Position = START) -> None:
        self.path, self.end = path, end
        self.state = State()
        self._offsets: dict[tuple[str, str], tuple[int, ...]] = {}

    def catch_up(self) -> None:
        """Verify and add the events that were appended since."""
        start, self.end = self.end, verify(self.path, start=self.end).require().end
        for offset, line in read_lines(self.path, start=start, end=self.end):
            event = parse_in(self.path, line)
            try:
                self.add(offset, event)
            except (KeyError, TypeError, AttributeError):
                raise CheckFailed(
                    f"{self.path}, line {event.seq}: this {event.type} event does not fit its schema. "
                    "`studyledger audit` says how."
                ) from None

    def add(self, offset: int, event: Event) -> None:
        self.state.apply(event.type, event.key, event.data)
        if event.key is not None:
            step = family(event.type), event.key
            self._offsets[step] = (*self._offsets.get(step, ()), offset)

    def take(self, family: str, key: str) -> list[Event]:
        """The events of one step, in order. They are handed out once."""
        offsets = self._offsets.pop((family, key), None)
        if offsets is None:
            return []
        with open(self.path, "rb") as file:
            return [parse(line_at(file, offset)) for offset in offsets]

    def untaken(self) -> Iterator[Event]:
        for step in list(self._offsets):
            yield from self.take(*step)


def read_history(path: Path) -> History:
    history = History(path)
    history.catch_up()
    return history
