"""The whole study against the sandbox, before any money is spent. It shows which files it reads."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError, RunStopped, StudyLedgerError
from ...schemas.wording import counted
from ..models.keys import known_keys
from ..models.received import without_keys
from ..steps.history import read_history
from ..steps.lanes import current_scope
from ..steps.performer import ModelStep, Step, WorkStep
from ..steps.reexecution import reexecute
from ..steps.signals import EXITS, Halt, explain
from ..study.code import StudyCode, active
from ..study.discovery import files_of
from .fresh_process import NOT_DETERMINISTIC, unrepeatable
from .live import LivePerformer
from .registration import Entry
from .setup import Setup
from .supervise import supervise
from .trial import SandboxCalls, throwaway

SECONDS = 30
"""After this long, a rehearsal starts no more calls."""

_FAILED = "The rehearsal failed, so nothing was spent: "
_CALLS_TO_REPEAT = 60
_UNREADABLE = (ValueError, LookupError, AttributeError, TypeError, AssertionError)
"""What a parser raises on a reply that it did not expect."""


@dataclass
class Rehearsal:
    setup: Setup
    """With the study running from a private copy of the files that it turned out to read."""
    passed: dict[str, Any] = field(default_factory=dict[str, Any])
    notices: list[str] = field(default_factory=list[str])
    first_call: ModelStep | None = None

    @property
    def entry(self) -> Entry:
        return "rehearsal.passed", self.passed, None


class _Rehearser(LivePerformer):
    cut_short: str | None = None
    has_own_replies = False

    def fail(self, error: BaseException) -> None:
        current_scope.get().halted = True
        excused = EXITS if self.has_own_replies else (*_UNREADABLE, *EXITS)
        if isinstance(error, excused) and self.journal.state.counts["model.responded"]:
            self.cut_short = (
                self.cut_short or f"the study cannot go on from the stand-in's reply: {explain(error)}"
            )
        else:
            self.journal.fail(error)

    async def perform(self, step: Step) -> Any:
        if isinstance(step, WorkStep) and step.simulated is ...:
            self.cut_short = self.cut_short or f"run.once({step.key!r}, …) gives no `simulated=` result"
            raise Halt
        return await super().perform(step)

    async def result_of(self, step: WorkStep) -> Any:
        return step.simulated


def rehearse(
    setup: Setup, seed: str, formats: dict[str, int] | None, known_files: Iterable[str] = ()
) -> Rehearsal:
    """Run the study, then execute it again from that log, as a resume and the audit will."""
    if setup.code and setup.code.is_draft:
        setup = setup.run_from(setup.code.scratch_copy())
    study, plan, code, result = setup.study, setup.plan, setup.code, Rehearsal(setup)
    calm = plan.sandbox.model_copy(update={"block": (), "refuse": (), "fault_rate": 0, "latency_ms": 0})
    keys = known_keys(plan)
    with ExitStack() as stack:
        with active(code):
            journal, history = stack.enter_context(throwaway(setup, seed, formats))
            handlers = setup.services(plan.model_copy(update={"sandbox": calm}))
            calls = SandboxCalls(journal, handlers, 2 * plan.size().calls + 100, SECONDS)
            performer = _Rehearser(journal, calls, keys=keys, limit=study.rehearsed_units)
            performer.has_own_replies = bool(study.simulate or study.sandbox)
            with _every_step_awaited():
                pause = supervise(performer.execute(study, plan, history), journal)
        if pause and pause.cause == "interrupt":
            raise RunStopped("The rehearsal was interrupted. Nothing was spent.")
        if pause and pause.cause != "limit":
            cause = explain(journal.error) if journal.error else pause.message
            raise InputError(f"{_FAILED}{cause}") from journal.error
        if pause is None:
            journal.ledger.append("study.finished", {})
        state, path = journal.state, journal.ledger.path
        _repeat_here(setup, path, state.spend.calls)
        if code and code.files:
            analysed = _try_analysis(result, path, strict=performer.has_own_replies and pause is None)
            left_out = _register_files(result, known_files, keys)
            if problem := unrepeatable(result.setup.code or code, path):
                raise InputError(f"{_FAILED}{problem}.{left_out}")
            if analysed and result.setup.code is not code:
                _try_analysis(result, path, strict=True)
    result.first_call = calls.first
    result.passed = {
        "units": len(state.units),
        "calls": state.spend.calls,
        "phases": {} if pause else dict(Counter(state.phases.values())),
        "cut_short": performer.cut_short and without_keys(performer.cut_short, keys)[:500],
        "ceiling_usd": round(calls.ceilings_usd / max(1, state.spend.calls), 9),
    }
    if performer.cut_short:
        result.notices.append(
            f"The rehearsal could not go all the way, because {performer.cut_short}. The first real unit "
            "will run alone. To rehearse all of the study, give it a function `simulate(call)`."
        )
    elif journal.pause:
        result.notices.append(
            f"The rehearsal ended after {counted(state.spend.calls, 'call')}, before the study did."
        )
    return result


def _repeat_here(setup: Setup, path: Path, calls: int) -> None:
    """A coin of the study's own can fall the same way twice, so a small study is repeated more often."""
    times = _CALLS_TO_REPEAT // max(calls, 4) if setup.code else 0
    with active(setup.code):
        for _ in range(times if setup.code and setup.code.files else max(times, 1)):
            before, history = random.getstate(), read_history(path, whole=True)
            found = reexecute(setup.study.protocol, setup.study.events, setup.plan, history, backwards=True)
            if problem := found.mismatch or (
                "It draws from the module `random`" * (random.getstate() != before)
            ):
                raise InputError(_FAILED + NOT_DETERMINISTIC.format(problem) + ".")


def _try_analysis(result: Rehearsal, path: Path, *, strict: bool) -> bool:
    """The tables and the analysis belong to a package above this one, so they come through an entry point."""
    study, code = result.setup.study, result.setup.code
    if not (study.tables or study.analyse):
        return False
    analyse: Callable[..., None] = distribution("studyledger").entry_points["try-analysis"].load()
    try:
        analyse(path, code, result.setup.plan)
    except StudyLedgerError as error:
        if strict:
            raise InputError(f"{_FAILED}{error}") from error
        result.notices.append(
            f"On the stand-in's replies the analysis did not work, which may not matter: {error}"
        )
        return False
    return True


def _register_files(result: Rehearsal, known: Iterable[str], keys: Iterable[str]) -> str:
    """Move the study into a private copy of its files. Returns a sentence on each that may not be stored."""
    draft = result.setup.code
    if draft is None or not draft.is_draft:
        return ""
    files, reasons = files_of(draft, result.setup.plan, known, keys)
    left_out = "".join(f" {name} is not registered, because {why}." for name, why in reasons.items())
    try:
        result.setup = result.setup.run_from(StudyCode.apart(draft.path, files))
    except InputError as error:
        raise InputError(f"{_FAILED}{error}.{left_out}") from error
    result.notices += filter(None, [left_out.strip()])
    return left_out


@contextmanager
def _every_step_awaited() -> Generator[None]:
    """A step without `await` does nothing, and Python only warns of it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "coroutine .* was never awaited")
        yield
    for warning in caught:
        if str(warning.message).endswith("was never awaited"):
            place = f"{Path(warning.filename).name}, line {warning.lineno}"
            raise InputError(f"{_FAILED}{warning.message} ({place}). Put `await` before it.")
