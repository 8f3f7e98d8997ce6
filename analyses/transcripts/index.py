"""Where each unit's events are in a ledger. Only offsets stay in memory, never prompts or replies."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from ...ledger.cli.describe import stands_out
from ...ledger.log.format import START, BrokenLedger, Event, is_intact
from ...ledger.log.reader import line_at, open_ledger, parse_in, read_lines
from ...ledger.log.stubs import is_stub
from ...ledger.log.verify import verify
from ...ledger.steps.state import UNIT_EVENTS, marks_as_simulated
from ...schemas.errors import InputError
from ...schemas.events import UNIT
from ...schemas.wording import listed
from .owners import Owners


@dataclass(slots=True, eq=False)
class Unit:
    name: str
    status: str = ""
    """started, finished or dropped. Empty for a step outside any unit."""
    cause: str = ""
    """Why it was dropped."""
    calls: int = 0
    """Attempts at a model call."""
    blocked: int = 0
    incidents: int = 0
    seqs: "array[int]" = field(default_factory=lambda: array("L"))


class Index:
    def __init__(self, path: Path) -> None:
        self.path, self.end = path, START
        self.units: dict[str, Unit] = {}
        self.owners: list[Unit | None] = []
        """The unit of each event, in the ledger's order."""
        self.simulated = False
        self._offsets = array("Q")
        self._texts: dict[str, int] = {}
        self._rule = Owners()

    @property
    def is_attributed_by_key(self) -> bool:
        return self._rule.by_key

    def read_on(self, until: int | None = None) -> Iterator[tuple[Event, Unit | None]]:
        """Verify and index the events that are new. It raises `BrokenLedger` on reaching a bad line."""
        found = verify(self.path, start=self.end, until=until)
        for offset, line in read_lines(self.path, start=self.end, end=found.end):
            event = parse_in(self.path, line)
            yield event, self._add(offset, event)
        if found.end.seq:
            self.end = found.end
        found.require()

    def unit(self, name: str) -> Unit:
        if name in self.units:
            return self.units[name]
        names = list(self.units)
        near = get_close_matches(name, names[:20_000], n=1)
        hint = f"Did you mean {near[0]!r}? " if near else ""
        raise InputError(f"{self.path} has no unit {name!r}. {hint}Its units are: {listed(names) or 'none'}.")

    def lines(self, seqs: Iterable[int]) -> Iterator[bytes]:
        with open_ledger(self.path) as file:
            for seq in seqs:
                line = line_at(file, self._offsets[seq - 1])
                if not (line.startswith(b'{"seq":%d,' % seq) and (is_intact(line) or is_stub(line))):
                    raise BrokenLedger(f"{self.path}: line {seq} has changed. See `studyledger verify`.")
                yield line

    def events(self, seqs: Iterable[int]) -> list[Event]:
        return [parse_in(self.path, line) for line in self.lines(seqs)]

    def stored_text(self, id: str) -> str:
        """A text that requests refer to. Raises KeyError if the ledger lacks it."""
        return self.events([self._texts[id]])[0].data["text"]

    def _add(self, offset: int, event: Event) -> Unit | None:
        self._offsets.append(offset)
        seq, _, type, key, data, _, _ = event
        if marks_as_simulated(type, data):
            self.simulated = True
        if type == "text.stored" and key:
            self._texts.setdefault(key.removeprefix("text/"), seq)
        if (name := self._rule.of(event)) is None:
            self.owners.append(None)
            return None
        unit = self.units.get(name) or self.units.setdefault(name, Unit(name))
        self.owners.append(unit)
        unit.seqs.append(seq)
        if type == "model.requested":
            unit.calls += 1
        elif stands_out(event):
            unit.incidents += 1
            unit.blocked += type == "model.blocked"
        if type in UNIT_EVENTS:
            unit.status, unit.cause = type.removeprefix("unit."), str(data.get("cause", ""))
            if isinstance(outer := data.get(UNIT), str) and outer != name and outer in self.units:
                self.units[outer].seqs.append(seq)
        return unit


def read_index(path: Path, until: int | None = None) -> Index:
    index = Index(path)
    for _ in index.read_on(until):
        pass
    return index
