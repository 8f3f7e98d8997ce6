"""The deviations that are allowed once they are disclosed, and the attrition that they cause."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ...ledger.log.format import Event
from ...ledger.models.received import body_of
from ...ledger.steps.differences import Difference
from ...ledger.steps.phases import count_phases
from ...ledger.steps.replies import is_cut
from ...ledger.steps.state import IMPORTED, State
from ...ledger.study.diffs import file_changes
from ...ledger.study.files import StoredFiles, differ
from ...schemas.errors import CheckFailed
from ...schemas.wording import counted, listed
from .findings import Deviation, Stage, allowed

_BECAUSE = {
    "content_filter": " because the provider's content filter blocked a reply",
    "refusal": " because the model refused",
    "set_aside": " by the operator, because a call kept failing",
}


class Incidents:
    """Sees each admitted event in order, just before `state` does."""

    def __init__(self, ledger: Path, state: State) -> None:
        self.addresses: dict[str, None] = {}
        """Where the calls of a real run went, in order."""
        self.remarks: list[str] = []
        self._ledger, self._state = ledger, state
        self._noted: list[Deviation] = []
        self._dropped: defaultdict[str, list[Event]] = defaultdict(list)
        self._quotes: dict[int, str] = {}
        self._interrupted: list[int] = []
        self._imported: list[int] = []
        self._cut: list[int] = []
        self._set_aside: Event | None = None
        """The pause of the latest run, if that set units aside."""

    @property
    def unit(self) -> str:
        if self._state.stage == "imported":
            return "observation"
        return self._state.registration["planned"]["unit"] if self._state.registration else "unit"

    @property
    def _planned(self) -> int:
        return self._state.registration["planned"]["units"] if self._state.registration else 0

    def see(self, event: Event) -> None:
        if event.type in ("run.started", "run.paused"):
            self._set_aside = event if event.data.get("cause") == "set_aside" else None
        if event.type == "model.responded":
            self._cut += [event.seq] * is_cut(event.data)
        elif event.type in ("run.started", "http.requested"):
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
        elif event.type in ("model.interrupted", "http.interrupted") or (
            event.type == "work.interrupted" and self._state.engine > 1
        ):
            self._interrupted.append(event.seq)
        elif event.type.endswith(IMPORTED) and self._state.stage == "imported":
            self._imported.append(event.seq)
        elif event.type == "study.amended":
            self._noted += self._amendment(event)
        elif event.type == "study.registered" and (derived := event.data.get("derived")):
            self._noted.append(allowed("derived", [event.seq], _derivation(derived), derived["diff"]))
        elif noted := self._describe(event.type, event.data):
            self._noted.append(allowed(noted[0], [event.seq], noted[1]))

    def drops(self, contingencies: Mapping[str, str]) -> Iterator[Deviation]:
        for (cause, noun), events in self._drops_by_phase().items():
            evidence = [event.data["evidence"] for event in events if event.data["evidence"]]
            quotes = sorted({self._quotes[seq] for seq in evidence if seq in self._quotes})
            units = f"{counted(len(events), noun)} ({listed([event.data['unit'] for event in events])})"
            because = _BECAUSE.get(cause, "" if cause in contingencies else f" as {_words(cause)}")
            quoted = sum(seq in self._quotes for seq in evidence)
            share = f"for {quoted:,} of them, " if quoted < len(events) else ""
            because += f" ({share}{listed(quotes)})" if quotes else ""
            text = (
                f"{units} {'were' if events[1:] else 'was'} dropped{because}. {contingencies.get(cause, '')}"
            )
            if reasons := sorted({event.data.get("reason") or "" for event in events} - {""}):
                errors = sorted({event.data["detail"][:200] for event in events})
                text += f"The failure: {listed(errors)}. Reason: {listed([*map(_quoted, reasons)])}."
            yield allowed(cause, sorted({*evidence, *(event.seq for event in events)} - {0}), text.strip())

    def _drops_by_phase(self) -> dict[tuple[str, str], list[Event]]:
        nouns = {phase.name: phase.noun for phase in count_phases(self._state)}
        drops = defaultdict[tuple[str, str], list[Event]](list)
        for cause, events in self._dropped.items():
            for event in events:
                drops[cause, nouns.get(self._state.phases.get(event.data["unit"]), self.unit)].append(event)
        return drops

    def others(self) -> Iterator[Deviation]:
        yield from self._noted
        state = self._state
        if state.stage == "finished" and self._planned not in (
            len(state.units),
            count_phases(state)[0].started,
        ):
            text = f"The study finished with {counted(len(state.units), self.unit)}, where its plan gives "
            yield allowed("size", [], f"{text}{self._planned:,}.")
        if state.stage != "finished" and self._set_aside:
            yield allowed(
                "set_aside", [self._set_aside.seq], f"When the run paused, {self._set_aside.data['message']}."
            )
        if warning := state.replies.warning():
            yield allowed("truncated", self._cut, warning)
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
        main = count_phases(state)[0]
        drops = {
            cause: len(events)
            for (cause, noun), events in self._drops_by_phase().items()
            if noun == main.noun
        }
        lost = {
            "not started": max(0, main.planned - main.started),
            "unfinished": main.started - main.finished - main.dropped,
            **{f"dropped: {_words(cause)}": count for cause, count in drops.items()},
        }
        between = [Stage(label, count) for label, count in lost.items() if count]
        return [Stage("planned", main.planned), *between, Stage("analysed", main.finished)]

    @cached_property
    def _stored(self) -> StoredFiles:
        return StoredFiles(self._ledger)

    def _amendment(self, event: Event) -> list[Deviation]:
        """None if it only adds exploration to the study's file."""
        state, data = self._state, event.data
        changes, diff = (
            [f"{c['key']} from {' to '.join(Difference(**c).sides())}" for c in data["changes"]],
            "",
        )
        try:
            old, new = (
                {n: self._stored.content(n, sha) for n, sha in files.items()}
                for files in (state.files, data.get("files", {}))
            )
        except CheckFailed:
            old = new = {}
        if not (old and new):
            changes += ["the study's file"] * (data["study_sha256"] != state.study_sha256)
        elif differ(old, new, state.main or ""):
            names, diff = file_changes(old, new)
            changes += names
        elif not changes:
            self.remarks.append(f"Event {event.seq} changes only the study's function `explore`.")
            return []
        text = f'{self._when()}, an amendment changed {listed(changes)}. Reason: "{data["reason"]}".'
        return [allowed("amendment", [event.seq], text, diff)]

    def _describe(self, type: str, data: Mapping[str, Any]) -> tuple[str, str] | None:
        match type:
            case "study.stopped":
                return "stop", f'{self._when()}, the study was stopped early. Reason: "{data["reason"]}".'
            case "run.paused" if data["cause"] in ("limit", "max_calls", "max_usd", "truncated"):
                return "pause", f"{self._when()}, the run paused: {data['message']}."
            case "software.changed":
                old, new = data["old"], data["new"]
                changes = [f"{n} from {old[n]} to {new[n]}" for n in new if old.get(n, new[n]) != new[n]]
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
        main = count_phases(state)[0]
        units = f"{main.finished:,} of {counted(main.planned, main.noun)}"
        return f"With {units} finished and {replies:,} model replies logged"


def _derivation(derived: Mapping[str, Any]) -> str:
    chain = (
        f" That ledger was itself derived from {listed(derived['earlier'])}." if derived["earlier"] else ""
    )
    return (
        f"This ledger is derived from {derived['ledger']} (head {derived['head']}), which had "
        f"{counted(derived['units'], 'finished unit')} and {derived['replies']:,} model replies when "
        "this plan was "
        f"registered. What differs: {'; '.join(derived['changes']) or 'nothing'}. "
        f'Reason: "{derived["reason"]}".{chain}'
    )


def _quoted(text: str) -> str:
    return f'"{text}"'


def _words(cause: str) -> str:
    return cause.replace("_", " ")
