"""Where a run stands. It shows no outcome by arm, so watching a run is not peeking."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...schemas.wording import counted, plural
from ..log.format import Position
from ..log.reader import StrPath
from ..steps.history import read_history
from ..steps.phases import Phase, count_phases
from ..steps.state import State
from .lock import is_running


@dataclass(frozen=True)
class Status:
    study: str | None
    stage: str
    """One of: unregistered, imported, finished, stopped, running, unfinished."""
    simulated: bool
    unit: str
    planned_units: int | None
    finished_units: int
    dropped_units: int
    other_phases: tuple[Phase, ...]
    reused_calls: int
    """Taken over from an earlier ledger, at no cost."""
    planned_calls: int | None
    calls: int
    """Attempts, over all resumes."""
    max_calls: int | None
    input_tokens: int
    """With those that were read from the cache or written to it."""
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float
    unknown_usd: float
    """The most that attempts with no known bill, and those in flight, can add."""
    unpriced_calls: int
    max_usd: float | None
    blocks: int
    conflicts: int
    retries: int
    interrupted: int
    truncated: int
    """Replies that were cut short."""
    empty: int
    misfits: int
    """Replies that do not fit the schema that they were asked for."""
    paused: str | None
    warning: str
    events: int
    head: str
    next: str

    def __str__(self) -> str:
        rows = {
            "Study": f"{self.study or 'none'}: {self.stage}" + (f" ({self.paused})" if self.paused else "")
        }
        calls, spend = f"{self.calls:,} attempts", f"${self.usd:,.4f}"
        if self.planned_units is not None:
            done = f"{self.finished_units:,} of {self.planned_units:,} {plural(self.unit)} finished"
            rows["Progress"] = f"{done}, {self.dropped_units:,} dropped"
            for phase in self.other_phases:
                rows["Progress"] += f"; {phase.finished:,} of {counted(phase.planned, phase.noun)} finished"
            calls += f", {self.reused_calls:,} reused" if self.reused_calls else ""
            calls += f" ({self.planned_calls:,} calls planned, cap {self.max_calls:,})"
            spend += f" (cap ${self.max_usd:,.2f})"
        if self.unknown_usd:
            spend += f", and up to ${self.unknown_usd:,.4f} for attempts whose bill is not known"
        if self.unpriced_calls:
            spend += f", not counting {self.unpriced_calls:,} attempts with no known price"
        cached = (
            f" ({self.cache_read_tokens:,} read from the cache, {self.cache_write_tokens:,} written to it)"
        )
        cached = cached if self.cache_read_tokens or self.cache_write_tokens else ""
        rows |= {
            "Calls": calls,
            "Tokens": f"{self.input_tokens:,} in{cached}, {self.output_tokens:,} out",
            "Spend": spend,
            "Incidents": f"blocks {self.blocks:,}, conflicts {self.conflicts:,}, retries {self.retries:,}, "
            f"interrupted {self.interrupted:,}",
            **({"Warning": self.warning} if self.warning else {}),
            "Head": f"event {self.events}, {self.head}",
            "Next": self.next,
        }
        lines = [f"{label:<10} {text}" for label, text in rows.items()]
        return "\n".join(["SIMULATED: the data come from the sandbox."] * self.simulated + lines)


def status(ledger: StrPath) -> Status:
    path = Path(ledger)
    history = read_history(path)
    return status_of(path, history.state, history.end)


def status_of(path: Path, state: State, end: Position) -> Status:
    spend, counts = state.spend, state.counts
    main, *others = count_phases(state) or [Phase(None, "unit", 0, 0, 0, 0)]
    stage = "running" if state.stage == "unfinished" and is_running(path) else state.stage
    planned: dict[str, Any] = (
        state.registration["planned"] if state.registration and stage != "imported" else {}
    )
    caps = state.plan.get("operations", {})
    return Status(
        study=state.plan.get("study"),
        stage=stage,
        simulated=state.simulated,
        unit=planned.get("unit", "unit"),
        planned_units=main.planned if planned else None,
        finished_units=main.finished,
        dropped_units=main.dropped,
        other_phases=tuple(others),
        reused_calls=state.reused,
        planned_calls=planned.get("calls"),
        calls=spend.calls,
        max_calls=caps.get("max_calls"),
        input_tokens=spend.input_tokens,
        cache_read_tokens=spend.cache_read_tokens,
        cache_write_tokens=spend.cache_write_tokens,
        output_tokens=spend.output_tokens,
        usd=round(spend.usd, 9),
        unknown_usd=round(spend.unknown_usd + spend.in_flight_usd, 9),
        unpriced_calls=len(spend.unpriced),
        max_usd=caps.get("max_usd"),
        blocks=counts["model.blocked"],
        conflicts=state.conflicts,
        retries=spend.retries,
        interrupted=counts["model.interrupted"] + counts["http.interrupted"],
        truncated=state.replies.cut,
        empty=state.replies.empty,
        misfits=state.replies.misfits,
        warning=state.replies.warning(),
        paused=state.pause["message"] if state.pause and stage == "unfinished" else None,
        events=end.seq,
        head=end.hash,
        next=_next(shlex.quote(str(path)), stage, state),
    )


def _next(ledger: str, stage: str, state: State) -> str:
    study = f" --study {shlex.quote(state.main or 'YOUR_STUDY.py')}" if state.study_sha256 else ""
    if stage == "running":
        return f"studyledger tail -f {ledger}"
    if stage == "unregistered":
        return f"studyledger sql {ledger}"
    if stage != "unfinished":
        return f"studyledger analyse {ledger}{study}"
    sandbox = " --sandbox" if (state.registration or {})["simulated"] else ""
    cause = state.pause["cause"] if state.pause else ""
    amend = ""
    if cause.startswith("max_"):
        amend = " --plan PLAN --amend REASON, with a higher cap in PLAN"
    elif cause == "set_aside":
        amend = f" to try again, or first: studyledger drop {ledger} UNIT --reason TEXT"
    elif cause == "error" and study:
        amend = " --amend REASON, once the study is mended"
    return f"studyledger run {ledger}{study}{sandbox}{amend}"
