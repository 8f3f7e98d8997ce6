"""A ledger as withholding sees it: who owns each line, and which texts it holds."""

import re
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...ledger.log.format import Event, Position
from ...ledger.log.reader import parse_in, read_lines
from ...ledger.steps.history import is_about_the_run
from ...ledger.steps.state import UNIT_EVENTS
from ...ledger.steps.texts import REFERENCE, strings_in
from ...ledger.study.files import code_among
from ..transcripts.owners import Owners

NO_TEXT = frozenset(
    {"_unit", "_salt", "unit", "phase", "cause", "address", "method", "api", "api_version", "model"}
    | {"stop_reason", "request_id", "continues"}
)
"""The fields of the engine's steps that say how something was done, and never what was said."""
_FACTS = ("model", "request_id", "address", "stop_reason")
ENGINE_STEPS = ("model.", "http.", "unit.", "work.")

Row = tuple[str, str]
"""A table's name and a row's id."""


class Line(NamedTuple):
    raw: bytes
    event: Event
    unit: str | None

    @property
    def step(self) -> str | int:
        """What a request shares with its outcome, outside any unit."""
        return self.event.key or self.event.seq

    @property
    def is_request(self) -> bool:
        return self.event.type in ("model.requested", "http.requested")

    @property
    def is_outcome(self) -> bool:
        return self.event.type.startswith(("model.", "http.", "work.")) and not self.is_request

    @property
    def is_step(self) -> bool:
        """Whether a study, a recorded program or a user wrote it, and not the engine for its own purposes."""
        return not is_about_the_run(self.event.type)


class Source:
    def __init__(self, path: Path, end: Position) -> None:
        self.path, self.end = path, end
        self.plan: dict[str, Any] = {}
        self.parents: dict[str, str | None] = {}
        """Each unit, with the one that encloses it."""
        self.rows: dict[Row, dict[str, Any]] = {}
        self.texts: dict[str, str] = {}
        """The stored texts, by id."""
        self.files: dict[str, str] = {}
        """The text or base64 of each stored file, by its SHA-256."""
        self.file_names: dict[str, str] = {}
        self.code: set[str] = set()
        """The SHA-256 of each file that is code."""
        self.facts: set[str] = set()
        """The names of models, requests and servers. They stay, though a body may repeat them."""
        self.steps: set[str | int] = set()
        """The steps outside any unit, such as recorded calls."""
        for line in self:
            self._note(line.event)
            if line.is_step and line.unit is None:
                self.steps.add(line.step)

    def __iter__(self) -> Iterator[Line]:
        owners = Owners()
        for _, raw in read_lines(self.path, end=self.end):
            event = parse_in(self.path, raw)
            owner = owners.of(event)
            in_a_unit = event.type == "unit.started" or (
                owner in self.parents
                and (owners.by_key or "_unit" in event.data or event.type in UNIT_EVENTS)
            )
            yield Line(raw, event, owner if in_a_unit else None)

    def texts_of(self, line: Line) -> list[str]:
        """What a step says. References to stored texts are filled in."""
        data, engine = line.event.data, line.event.type.startswith(ENGINE_STEPS)
        skipped = {*NO_TEXT, "headers", "response_base64"} if engine else {"_unit", "_salt"}
        texts = list(strings_in([value for name, value in data.items() if name not in skipped]))
        if engine and data.get("texts"):
            return [REFERENCE.sub(self._slice, text) for text in texts]
        if engine and data.get("response_base64"):
            texts.append(b64decode(data["response_base64"]).decode(errors="replace"))
        return texts

    def cells_of(self, row: Row) -> list[str]:
        return [cell for cell in strings_in(self.rows[row]) if cell != row[1]]

    def _slice(self, reference: re.Match[str]) -> str:
        start = int(reference[2])
        return self.texts.get(reference[1], "")[start : start + int(reference[3])]

    def _note(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "study.registered" | "study.amended":
                self.plan = self.plan or data.get("plan", {})
                self.code |= code_among(data)
                files: dict[str, str] = data.get("files") or {}
                self.file_names |= {sha256: name for name, sha256 in files.items()}
            case "unit.started":
                self.parents[data["unit"]] = data.get("_unit")
            case "row.frozen":
                self.rows[data["table"], data["id"]] = data["values"]
            case "battery.frozen":
                self.rows |= {("battery", row["task_id"]): row for row in data.get("questions") or ()}
            case "text.stored":
                self.texts[stored_id(event)] = data["text"]
            case "file.stored":
                self.files[data["sha256"]] = data.get("text") or data.get("base64") or ""
            case type if type.startswith(("model.", "http.")):
                asked = data["request"].get("model") if type == "model.requested" else None
                self.facts.update(strings_in([asked, *map(data.get, _FACTS)]))
            case _:
                pass


def stored_id(event: Event) -> str:
    return (event.key or "").removeprefix("text/")
