"""The audit of a withheld copy: what may be a stub, and what the stubs leave unproved."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from pydantic import ValidationError

from ...ledger.log.format import Event
from ...ledger.log.stubs import CLOSING, PLACEHOLDER, closing_event
from ...ledger.log.verify import Verification
from ...ledger.steps.history import MATERIALS, is_about_the_run
from ...ledger.steps.state import UNIT_EVENTS, State
from ...ledger.study.files import code_among
from ...schemas.attestations import TALLIED, LedgerWithheld
from ...schemas.events import UNIT
from ...schemas.wording import counted, listed
from ..transcripts.owners import Owners, beginnings
from .findings import Check, Deviation, allowed, violation

WITHHELD_LINES = "the withheld lines"
_MAY_HOLD_TEXT = (*MATERIALS, "battery.frozen", "run.paused", "ledger.tail_recovered")
"""Besides steps. An amendment or a stop is never a stub, and a drop stays a drop."""


class Withheld:
    """Sees each admitted event in order, just before `state` does. For any other ledger it does nothing."""

    def __init__(self, chain: Verification, state: State) -> None:
        self.stubs: set[int] = set()
        """The seq of each stub. The reader of the lines fills this in."""
        self.closing = closing_of(chain)
        self._is_copy, self._last, self._state = chain.withheld, chain.events, state
        self._units = set(self.closing.units if self.closing else ())
        self._owners, self._types = Owners(), Counter[str]()
        self._code, self._files = set[str](), dict[str, int]()
        self._rows: dict[str, int] = {}
        """The seq of a withheld row, by its id."""
        self._tally_at: int | None = None
        self._broken: defaultdict[str, list[int]] = defaultdict(list)

    @property
    def obstacle(self) -> str:
        """Why no part of the study can be executed again."""
        return (
            "it needs the withheld text"
            if self.closing and (self._files or not self.closing.executable)
            else ""
        )

    def repeats(self, unit: str) -> bool:
        return unit not in self._units

    def see(self, event: Event) -> bool:
        """Whether this is a step inside a withheld unit, which nothing will execute again."""
        type, data = event.type, event.data
        if type == CLOSING and not (self._is_copy and event.seq == self._last):
            self._broken["A closing event is not the last line of a withheld copy."].append(event.seq)
        if not (self._is_copy and self.closing):
            return False
        owner = self._owners.of(event)
        if not (self._owners.by_key or UNIT in data or type in UNIT_EVENTS) or owner not in self._state.units:
            owner = None
        if type in ("study.registered", "study.amended"):
            self._code |= code_among(data)
        if event.seq in self.stubs:
            self._types[type] += 1
            if type == "file.stored":
                self._files[data["sha256"]] = event.seq
            elif type == "row.frozen":
                self._rows[data["id"]] = event.seq
                if not all(
                    _is_left_out(value) or (name in ("id", "task_id") and value == data["id"])
                    for name, value in data["values"].items()
                ):
                    self._broken["A withheld row shows a value, which nothing proves."].append(event.seq)
            if type == "unit.started" or (is_about_the_run(type) and type not in _MAY_HOLD_TEXT):
                self._broken[f"A {type} is withheld, and only text may be."].append(event.seq)
            elif owner is not None and not self.closing.all_text and owner not in self._units:
                self._broken["A stub is in a unit that is not said to be withheld."].append(event.seq)
        elif type in ("study.finished", "study.stopped") and (tally := data.get("tally")) is not None:
            self._tally_at = event.seq
            for name in TALLIED:
                if (found := self._state.counts[name]) != tally.get(name, 0):
                    text = (
                        f"The study's end counts {tally.get(name, 0):,} of {name}, and the copy shows "
                        f"{found:,}."
                    )
                    self._broken[text].append(event.seq)
        return (data.get(UNIT) if type in UNIT_EVENTS else owner) in self._units

    def deviations(self, checkpoint_sizes: Sequence[int]) -> Iterator[Deviation]:
        """`checkpoint_sizes` are those of the given checkpoints that the ledger extends."""
        yield from (violation("withheld", seqs, text) for text, seqs in self._broken.items())
        if not self._is_copy:
            return
        if seqs := [seq for sha256, seq in self._files.items() if sha256 in self._code]:
            yield violation("withheld", seqs, "The study's code is withheld, and only text may be.")
        if self.closing is None or self.closing.stubs != len(self.stubs):
            yield violation("withheld", [], "The copy has no valid closing event that counts its stubs.")
            return
        if not self.closing.all_text:
            used = {id for unit in self._state.units if self.repeats(unit) for id in beginnings(unit)}
            if seqs := [seq for id, seq in self._rows.items() if id in used]:
                yield violation("withheld", seqs, "An item is withheld, and its unit is not said to be.")
        reason = f'Reason: "{self.closing.reason}".' if self.closing.reason else "No reason is given."
        kinds = ", ".join(f"{count:,} {type}" for type, count in sorted(self._types.items())[:30])
        sentences = [
            f"The text of {self._what()} is withheld. {reason}",
            f"The type, key and values of each stub are the publisher's word ({kinds}).",
            self._about_the_tally(checkpoint_sizes),
            *["A guess at the text could be confirmed from a hash."] * (not self.closing.salted),
        ]
        yield allowed("withheld", [self._last], " ".join(sentences))

    def warnings(self) -> list[str]:
        if not self.closing:
            return []
        text = f"WITHHELD: this is a copy without the text of {self._what()}."
        if lacking := self.closing.lacking_results:
            text += f" These parts of the result need that text, and are missing: {listed(lacking)}."
        return [text + " The registered analysis cannot be repeated on it." * (not self.closing.analysable)]

    def checks(self) -> list[Check]:
        note = f"{counted(len(self.stubs), 'stub')}, which only the original ledger can confirm"
        return [Check(WITHHELD_LINES, False, note)] if self._is_copy else []

    def _what(self) -> str:
        if self.closing and self.closing.all_text:
            return "every item, prompt and reply"
        units = [unit for unit in self._state.units if unit in self._units]
        return (
            f"{counted(len(units), 'unit')} ({listed(units)})" if units else counted(len(self.stubs), "line")
        )

    def _about_the_tally(self, checkpoint_sizes: Sequence[int]) -> str:
        if (end := self._tally_at) is None:
            return "The ledger has no final tally, so a stub could stand for a stop, an amendment or a drop."
        text = f"By the tally in event {end}, no stub hides an amendment or a drop before it"
        if any(end <= size < self._last for size in checkpoint_sizes):
            return f"{text}, and a checkpoint of the original covers that tally."
        return f"{text}, but no checkpoint of the original that covers the tally was given."


def _is_left_out(cell: Any) -> bool:
    if isinstance(cell, list):
        return all(map(_is_left_out, cast("list[Any]", cell)))
    return cell in (None, "") or (isinstance(cell, str) and PLACEHOLDER.fullmatch(cell) is not None)


def closing_of(chain: Verification) -> LedgerWithheld | None:
    with suppress(ValidationError):
        if chain.withheld and (chain.ok or chain.torn_bytes) and (event := closing_event(chain.path)):
            return LedgerWithheld.model_validate(event.data, strict=True)
    return None
