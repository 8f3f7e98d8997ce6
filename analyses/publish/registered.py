"""What a ledger says of its registration, and of how far the study has gone since."""

from collections import Counter
from typing import Any

from pydantic import ValidationError

from ...ledger.log.format import Event
from ...ledger.log.reader import read_events
from ...ledger.log.verify import Verification
from ...ledger.study.files import docstring_of
from ...schemas.errors import CheckFailed, InputError
from ...schemas.events import StudyRegistered

_PARTS = (
    "ledger.tail_recovered",
    "file.stored",
    "row.frozen",
    "battery.frozen",
    "rehearsal.passed",
    "study.stamped",
)
"""The types of the events that can follow `study.registered` as parts of the registration."""


class Registered:
    def __init__(self, chain: Verification) -> None:
        registration: Event | None = None
        self.last_seq = 0
        """The last event of the registration, which is where `run --register-only` ends."""
        self.rows = Counter[str]()
        self.counts = Counter[str]()
        self.stamps: list[Event] = []
        self.changes: list[Event] = []
        """The amendments, and any stop."""
        self.packages: dict[str, str] = {}
        """With their versions, as registered or last amended."""
        self._texts: dict[str, str | None] = {}
        for event in read_events(chain.path, end=chain.end):
            self.counts[event.type] += 1
            if self.last_seq == event.seq - 1 and (registration is None or event.type in _PARTS):
                self.last_seq = event.seq
            if event.type in ("study.registered", "study.amended"):
                self.packages = event.data.get("packages") or self.packages
            match event.type:
                case "study.registered":
                    registration = registration or event
                case "row.frozen":
                    self.rows[event.data["table"]] += 1
                case "battery.frozen" if event.data.get("questions"):
                    self.rows["battery"] = len(event.data["questions"])
                case "file.stored":
                    self._texts[event.data["sha256"]] = event.data.get("text")
                case "study.stamped":
                    self.stamps.append(event)
                case "study.amended" | "study.stopped":
                    self.changes.append(event)
                case _:
                    pass
        if registration is None:
            raise InputError(
                f"{chain.path} has no registered plan. `studyledger run --register-only` registers one."
            )
        self.time = registration.time
        try:
            self.data = StudyRegistered.model_validate(registration.data)
        except ValidationError:
            raise CheckFailed(f"{chain.path} has no valid registration. See `studyledger audit`.") from None
        self.plan: dict[str, Any] = registration.data["plan"]

    def code(self) -> dict[str, str]:
        """The Python files of a user's study as they were registered, its main file first."""
        names = sorted(self.data.files, key=lambda name: name != self.data.main)
        return {name: self._texts.get(self.data.files[name]) or "" for name in names if name.endswith(".py")}

    def docstring(self) -> str:
        return docstring_of(self.code().get(self.data.main or "", ""))
