"""What is left of each line once its text is withheld. A line that loses nothing stays as it is."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

from ...ledger.log.stubs import BLANKED, placeholder, stub
from ...ledger.steps.texts import REFERENCE, strings_in
from .choice import Choice
from .passages import Finder
from .public import PublicTexts
from .source import ENGINE_STEPS, NO_TEXT, Line, Source, stored_id

Data = dict[str, Any]
Field = tuple[str, ...]
"""An event's type, and the keys that lead to a value in its data."""

_BODIES: Data = {"request": None, "response": None, "response_base64": None, "headers": {}}
_CALLS = ("model.", "http.")
_HASHES_ONLY = ("ledger.tail_recovered",)


class Masks:
    def __init__(self, source: Source, public: PublicTexts, choice: Choice) -> None:
        self._source, self._public, self._choice = source, public, choice
        self.stubs = 0
        self.unsalted = False
        """Whether a guess at a text could be checked against a stub's hash. `lines` finds this out."""
        self._finder = Finder(choice.passages)
        self._numbers: dict[str, int] = {}
        self._free_text: set[Field] = set()
        """The fields that ever hold anything but a label, such as the name of a condition."""
        self._withheld_texts: set[str] = set()
        self._kept_slices: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
        for line in source:
            self._survey(line)

    def lines(self) -> Iterator[bytes]:
        for line in self._source:
            data = {name: value for name, value in line.event.data.items() if name != "_salt"}
            if (kept := self._kept(line, data)) == data:
                yield line.raw
            else:
                self.stubs += 1
                self.unsalted |= "_salt" not in line.event.data and line.event.type not in _HASHES_ONLY
                yield stub(line.event, kept)

    def _survey(self, line: Line) -> None:
        event = line.event
        if event.type == "model.requested" and event.data.get("texts"):
            for text in strings_in(event.data["request"]):
                for id, start, length in REFERENCE.findall(text):
                    if self._choice.covers(line):
                        self._withheld_texts.add(id)
                    else:
                        self._kept_slices[id].add((int(start), int(length)))
        elif line.is_step and not event.type.startswith(_CALLS):
            self._find_free_text(event.data, (event.type,))

    def _find_free_text(self, value: Any, field: Field) -> None:
        if isinstance(value, dict):
            for name, item in cast("Data", value).items():
                self._find_free_text(item, self._inside(field, name))
        elif isinstance(value, list):
            for item in cast("list[Any]", value):
                self._find_free_text(item, field)
        elif isinstance(value, str) and not self._public.is_label(value):
            self._free_text.add(field)

    def _inside(self, field: Field, name: str) -> Field:
        return (*field, name if len(field) == 1 or self._public.is_label(name) else "")

    def _kept(self, line: Line, data: Data) -> Data:
        choice, type = self._choice, line.event.type
        match type:
            case "row.frozen" if (data["table"], data["id"]) in choice.rows:
                return data | {"values": self._row(data["values"], data["id"])}
            case "battery.frozen" if data.get("questions"):
                rows = [(row, ("battery", row["task_id"]) in choice.rows) for row in data["questions"]]
                return data | {"questions": [self._row(r, r["task_id"]) if hide else r for r, hide in rows]}
            case "battery.frozen" if any(table == "battery" for table, _ in choice.rows):
                return data | {"sha256": None}
            case "file.stored" if data["sha256"] in choice.files:
                return self._hiding(data, "text", "base64")
            case "text.stored":
                return data | {"text": self._stored_text(stored_id(line.event), data["text"])}
            case "ledger.tail_recovered":  # the torn bytes end before their salt
                return self._hiding(data, "sha256", "saved_as")
            case "run.paused":
                return data if self._may_stay(data["message"]) else self._hiding(data, "message")
            case "unit.dropped" if choice.covers(line):
                return data if self._may_stay(data["detail"]) else self._hiding(data, "detail")
            case _:
                return self._step(line, data) if choice.covers(line) else data

    def _step(self, line: Line, data: Data) -> Data:
        type = line.event.type
        stays = NO_TEXT if type.startswith(ENGINE_STEPS) else ("_unit",)
        if not type.startswith(_CALLS):
            return {n: v if n in stays else self._masked(v, (type, n)) for n, v in data.items()}
        kept = {
            name: value if name in stays else _BODIES[name] if name in _BODIES else self._masked(value)
            for name, value in data.items()
            if name not in ("continues", "texts")
        }
        if type == "model.requested":
            kept["request"] = {name: value for name, value in data["request"].items() if name == "model"}
        return kept

    def _masked(self, value: Any, field: Field | None = None) -> Any:
        """Numbers stay, and so do the labels of a field that holds nothing else."""
        if isinstance(value, dict):
            return {
                name if self._public.is_label(name) else self._placeholder(name): self._masked(
                    item, field and self._inside(field, name)
                )
                for name, item in cast("Data", value).items()
            }
        if isinstance(value, list):
            return [self._masked(item, field) for item in cast("list[Any]", value)]
        is_text = isinstance(value, str) and (field is None or field in self._free_text)
        return self._placeholder(value) if is_text else value

    def _row(self, values: Data, id: str) -> Data:
        """An item's numbers are withheld with its texts: they may be an age, or the right answer."""

        def cell(name: str, value: Any) -> Any:
            if name in ("id", "task_id") and value == id:
                return value
            texts = cast("list[Any]", value) if isinstance(value, list) else [value]
            return self._masked(value) if all(isinstance(text, str) for text in texts) else None

        return {name: cell(name, value) for name, value in values.items()}

    def _stored_text(self, id: str, text: str) -> str:
        """Only the parts that the remaining requests refer to are kept."""
        if not self._kept_slices[id]:
            return self._placeholder(text)
        if id not in self._withheld_texts and not self._finder.found_in([text]):
            return text
        shown = [BLANKED] * len(text)
        for start, length in self._kept_slices[id]:
            shown[start : start + length] = text[start : start + length]
        return "".join(shown)

    def _may_stay(self, message: str) -> bool:
        return self._public.is_plain(message) and not self._finder.found_in([message])

    def _hiding(self, data: Data, *names: str) -> Data:
        return data | {name: self._masked(data[name]) for name in names if name in data}

    def _placeholder(self, text: str) -> str:
        return text and placeholder(self._numbers.setdefault(text, len(self._numbers) + 1), text)
