"""What a ledger holds already: the state of its study, and where the events of each step are."""

import weakref
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from ...schemas.catalog import EVENTS, drop_labels, misfit
from ...schemas.errors import CheckFailed
from ...schemas.events import UNIT
from ..log.format import START, Event, Position
from ..log.reader import line_at, parse_in, read_lines
from ..log.stubs import MARK, is_stub
from ..log.verify import Verification, verify
from . import snapshots
from .state import HTTP_OUTCOMES, MODEL_OUTCOMES, UNIT_EVENTS, WORK_OUTCOMES, State
from .texts import is_shortened, whole_request

FAMILIES = {
    **dict.fromkeys(("model.requested", "model.skipped", *MODEL_OUTCOMES), "model."),
    **dict.fromkeys(("http.requested", *HTTP_OUTCOMES), "http."),
    **dict.fromkeys(("work.started", *WORK_OUTCOMES), "work."),
    **dict.fromkeys(UNIT_EVENTS, "unit."),
}
"""The types that make up one step under one key. Any other type is a step by itself."""
MATERIALS = ("file.stored", "row.frozen", "text.stored")
NEW_TYPES = frozenset((*MATERIALS, "work.started", *WORK_OUTCOMES))
"""In a ledger of engine 1, these can only be a study's own."""
EVENTS_OF_ENGINE_1 = {type: model for type, model in EVENTS.items() if type not in NEW_TYPES}

SNAPSHOT_EVENTS = 50_000
"""Once this many events had to be read, a snapshot spares the next reader that work."""
_FOLDED = ("end", "state", "texts", "_by_unit", "_unlabelled", "_recovered_at")

Steps = dict[tuple[str, str], list[int]]
"""The offsets of each step's events, by its family and key."""


def family(type: str) -> str:
    return FAMILIES.get(type, type)


def is_about_the_run(type: str) -> bool:
    """Whether an event of this type is about a ledger, study or run as a whole, and so is no step."""
    return type in EVENTS and type not in FAMILIES


class History:
    """Only offsets stay in memory, never prompts or replies.

    Unless it is `whole`, the steps of a unit that has ended are forgotten, as a resume skips that unit.
    """

    def __init__(self, path: Path, end: Position = START, *, whole: bool = True) -> None:
        self.path, self.end = path, end
        self.state = State()
        self.texts: dict[str, int] = {}
        """The offset of each stored text, by its id."""
        self._whole = whole
        self._by_unit: dict[str | None, Steps] = {}
        self._unlabelled: Steps = {}
        """The steps that engine 1 logged, which name no unit."""
        self._taken: dict[str | None, Steps] = {}
        """The model calls that were handed out. A later request of the unit may continue one."""
        self._recovered_at: int | None = None
        self._latest: dict[tuple[str | None, str], dict[str, Any]] = {}
        self._text_at = lru_cache(16)(self._read_text)

    def catch_up(self, until: int | None = None) -> Verification:
        """Verify the events appended since, and bring the state up to date."""
        verified = verify(self.path, start=self.end, until=until).require()
        start, self.end = self.end, verified.end
        for seq, (offset, line) in enumerate(read_lines(self.path, start=start, end=self.end), start.seq + 1):
            try:
                event = orjson.loads(line)
                type, key, data = event["type"], event["key"], event["data"]
                if key is None and self.belongs_to_the_engine(type):
                    if is_stub(line):
                        del data[MARK]
                    if misfit(EVENTS[type], data):
                        raise ValueError
                self.add(offset, type, key, data)
            except (LookupError, TypeError, AttributeError, ValueError):
                raise CheckFailed(
                    f"{self.path}, line {seq}: the event does not fit its schema. See `studyledger audit`."
                ) from None
        return verified

    def belongs_to_the_engine(self, type: str) -> bool:
        return type in (EVENTS if self.state.engine > 1 else EVENTS_OF_ENGINE_1)

    def add(self, offset: int, type: str, key: str | None, data: dict[str, Any]) -> None:
        """In place of `catch_up`, for a reader that chooses which events count."""
        self.state.apply(type, key, data)
        if key is None:
            if type == "ledger.recovered":
                self._recovered_at = self._recovered_at or offset
        elif self.state.engine == 1:
            step = type if type in NEW_TYPES else family(type), key
            self._unlabelled.setdefault(step, []).append(offset)
        elif type == "text.stored":
            self.texts.setdefault(key.removeprefix("text/"), offset)
        elif type not in MATERIALS:
            unit = unit if isinstance(unit := data.get(UNIT), str) else None
            self._by_unit.setdefault(unit, {}).setdefault((family(type), key), []).append(offset)
            if not self._whole and type in ("unit.finished", "unit.dropped"):
                self._by_unit.pop(data["unit"], None)

    def take(self, unit: str | None, family: str, key: str) -> list[Event]:
        """The events of one step, in order and without their labels. They are handed out once."""
        step, steps = (family, key), self._by_unit.get(unit)
        events = list(map(self.read, self._unlabelled.pop(step))) if step in self._unlabelled else []
        if steps and (offsets := steps.pop(step, None)):
            if family == "model.":
                self._taken.setdefault(unit, {})[step] = offsets
            events += map(self.step_at, offsets)
        return events

    def step_at(self, offset: int) -> Event:
        """An event without its labels, and with its whole request. That is None if the log lacks a part."""
        event = self.read(offset)
        if event.type == "model.requested" and is_shortened(event.data):
            try:
                event.data["request"] = self._whole_request(offset, event)
            except (LookupError, TypeError):
                event.data["request"] = None
        drop_labels(event.data)
        return event

    def leave(self, unit: str) -> None:
        self._taken.pop(unit, None)

    def pass_over(self, unit: str) -> None:
        """The steps of this unit, and of the units inside it, will not be asked for."""
        for family, key in self._by_unit.pop(unit, ()):
            if family == "unit.":
                self.pass_over(key.removeprefix("unit/"))

    def steps(self) -> Iterator[tuple[tuple[str, str], list[int]]]:
        """Each step that has not been taken."""
        for steps in (self._unlabelled, *self._by_unit.values()):
            yield from steps.items()

    def has_steps_apart(self) -> bool:
        """Whether every step names its unit, and no two units have a step with the same key."""
        of_units = self._by_unit.values()
        return not self._unlabelled and sum(map(len, of_units)) == len(
            set[tuple[str, str]]().union(*of_units)
        )

    def may_be_lost(self, unit: str | None, family: str, key: str) -> bool:
        """Whether a recovery cut the log before any event of this step."""
        if self._recovered_at is None:
            return False
        offsets = [
            *self._unlabelled.get((family, key), ()),
            *self._by_unit.get(unit, {}).get((family, key), ()),
        ]
        return all(offset > self._recovered_at for offset in offsets)

    def read(self, offset: int) -> Event:
        return parse_in(self.path, line_at(self._file, offset))

    def reopen(self) -> None:
        """For a forked process, which would otherwise share its place in the file with its parent."""
        vars(self).pop("_file", None)

    def _read_text(self, offset: int) -> str:
        return self.read(offset).data["text"]

    @cached_property
    def _file(self) -> BinaryIO:
        file = open(self.path, "rb")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _whole_request(self, offset: int, event: Event) -> dict[str, Any]:
        unit, chain, whole = event.data.get(UNIT), [event.data], dict[str, Any]()
        while continues := chain[-1].get("continues"):
            if whole := self._latest.pop((unit, continues["key"]), {}):
                break
            step = ("model.", continues["key"])
            earlier = (self._taken.get(unit, {}).get(step) or self._by_unit[unit][step])[0]
            if earlier >= offset:
                raise LookupError(step)
            chain.append(self.read(offset := earlier).data)
        for data in reversed(chain):
            whole = whole_request(
                data, lambda id: self._text_at(self.texts[id]), lambda _, whole=whole: whole
            )
        if event.data.get("continues"):  # The next turn need not walk the whole conversation again.
            self._latest[unit, event.key or ""] = whole
            if len(self._latest) > 64:
                del self._latest[next(iter(self._latest))]
        return whole


def read_history(path: Path, *, whole: bool = False) -> History:
    """Every line is verified, also where a snapshot holds what the lines say."""
    history = History(path, whole=whole)
    if not whole and (snapshot := snapshots.load(path)):
        # The hash at its end covers every event before it, unless stubs stand in for some.
        verified = verify(path, until=snapshot["end"].seq)
        if verified.ok and verified.end == snapshot["end"] and not verified.withheld:
            vars(history).update(snapshot)
    known, verified = history.end.seq, history.catch_up()
    if not whole and verified.events - known >= SNAPSHOT_EVENTS and not verified.withheld:
        snapshots.save(path, {name: getattr(history, name) for name in _FOLDED})
    return history
