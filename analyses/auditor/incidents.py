"""The deviations that are allowed once they are disclosed, and the attrition that they cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...ledger.log.format import Event
from ...ledger.models.received import body_of
from ...ledger.steps.differences import Difference
from ...ledger.steps.state import State
from ...schemas.catalog import EVENTS
from ...schemas.wording import counted, listed
from .findings import Deviation, Stage, allowed

_BECAUSE = {
    "content_filter": " because the provider's content filter blocked a reply",
    "refusal": " because the model refused",
}


class Incidents:
    """Sees each admitted event in order, just before `state` does."""

    def __init__(self, state: State) -> None:
        self.addresses: dict[str, None] = {}
        """Where the calls of a real run went, in order."""
        self._state = state
        self._noted: list[Deviation] = []
        self._dropped: defaultdict[str, list[Event]] = defaultdict(list)
        self._quotes: dict[int, str] = {}
        self._interrupted: list[int] = []
        self._imported: list[int] = []

    @property
    def unit(self) -> str:
        if self._state.stage == "imported":
            return "observation"
        return self._state.registration["planned"]["unit"] if self._state.registration else "unit"

    @property
    def _planned(self) -> int:
        return self._state.registration["planned"]["units"] if self._state.registration else 0

    def see(self, event: Event) -> None:
        if event.type in ("run.started", "http.requested"):
            if self._state.registration and not self._state.registration["simulated"]:
                self.addresses[event.data["address"]] = None
        elif event.type == "unit.dropped":
            self._dropped[event.data["cause"]].append(event)
        elif event.type == "model.blocked" and event.data["cause"] == "content_filter":
            match body_of(event.data):
                case {"error": {"type": str(kind), "message": str(message)}}:
                    self._quotes[event.seq] = f'{kind}: "{message[:200]}"'
                case _:
                    pass
        elif event.type in ("model.interrupted", "http.interrupted"):
            self._interrupted.append(event.seq)
        elif event.type.endswith(".imported") and event.type in EVENTS:
            self._imported.append(event.seq)
        elif noted := self._describe(event.type, event.data):
            self._noted.append(allowed(noted[0], [event.seq], noted[1]))

    def drops(self, contingencies: Mapping[str, str]) -> Iterator[Deviation]:
        for cause, events in self._dropped.items():
            evidence = [event.data["evidence"] for event in events if event.data["evidence"]]
            quotes = sorted({self._quotes[seq] for seq in evidence if seq in self._quotes})
            units = f"{counted(len(events), self.unit)} ({listed([event.data['unit'] for event in events])})"
            because = _BECAUSE.get(cause, "" if cause in contingencies else f" as {_words(cause)}")
            because += f" ({listed(quotes)})" if quotes else ""
            text = (
                f"{units} {'were' if events[1:] else 'was'} dropped{because}. {contingencies.get(cause, '')}"
            )
            yield allowed(cause, sorted({*evidence, *(event.seq for event in events)}), text.strip())

    def others(self) -> Iterator[Deviation]:
        yield from self._noted
        state = self._state
        if state.stage == "finished" and len(state.units) != self._planned:
            text = f"The study finished with {counted(len(state.units), self.unit)}, where its plan gives "
            yield allowed("size", [], f"{text}{self._planned:,}.")
        if seqs := self._interrupted:
            text = "A process died with {} under way, which may have been billed or taken effect."
            yield allowed("interrupted", seqs, text.format(counted(len(seqs), "attempt")))
        if seqs := self._imported:
            text = (
                "{} came from a file. The log cannot vouch for how they were gathered, assigned or selected."
            )
            yield allowed("imported", seqs, text.format(counted(len(seqs), self.unit)))

    def attrition(self) -> list[Stage]:
        """From planned to analysed. The rows between are what was lost."""
        state = self._state
        if state.registration is None:
            return []
        planned = self._planned
        if state.stage == "imported":
            return [
                Stage("planned", planned),
                Stage("imported", len(self._imported)),
                Stage("analysed", len(self._imported)),
            ]
        units = Counter(state.units.values())
        lost = {
            "not started": max(0, planned - len(state.units)),
            "unfinished": units["started"],
            **{f"dropped: {_words(cause)}": len(events) for cause, events in self._dropped.items()},
        }
        between = [Stage(label, count) for label, count in lost.items() if count]
        return [Stage("planned", planned), *between, Stage("analysed", units["finished"])]

    def _describe(self, type: str, data: Mapping[str, Any]) -> tuple[str, str] | None:
        match type:
            case "study.amended":
                changes = [f"{c['key']} from {' to '.join(Difference(**c).sides())}" for c in data["changes"]]
                changes += ["the study's file"] * (data["study_sha256"] != self._state.study_sha256)
                return (
                    "amendment",
                    f'{self._when()}, an amendment changed {listed(changes)}. Reason: "{data["reason"]}".',
                )
            case "study.stopped":
                return "stop", f'{self._when()}, the study was stopped early. Reason: "{data["reason"]}".'
            case "run.paused" if data["cause"] in ("limit", "max_calls", "max_usd"):
                return "pause", f"{self._when()}, the run paused: {data['message']}."
            case "software.changed":
                old, new = data["old"], data["new"]
                changes = [
                    f"{name} from {old[name]} to {new[name]}" for name in new if old[name] != new[name]
                ]
                return "software_change", f"{self._when()}, the software changed: {listed(changes)}."
            case "ledger.tail_recovered":
                text = (
                    f"A torn last line of {counted(data['bytes'], 'byte')} was moved to {data['saved_as']}."
                )
                return "recovered_tail", text
            case "ledger.recovered":
                return "recovered_ledger", (
                    f"This ledger was recovered from the damaged {data['source']}, by cutting "
                    f"{counted(data['cut_lines'], 'line')} from line {data['first_bad_line']} on. "
                    "Any calls in them may have been made again."
                )
            case _:
                return None

    def _when(self) -> str:
        """How much data existed."""
        state = self._state
        replies = state.counts["model.responded"]
        units = f"{state.counts['unit.finished']:,} of {counted(self._planned, self.unit)}"
        return f"With {units} finished and {replies:,} model replies logged"


def _words(cause: str) -> str:
    return cause.replace("_", " ")
