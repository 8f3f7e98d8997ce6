"""A short trial against the sandbox, in a throwaway ledger, before any money is spent."""

import random
import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...schemas.errors import InputError, RunStopped
from ...schemas.events import Question
from ...schemas.plan import Operations, Plan
from ..log.writer import Ledger
from ..sandbox.server import serve
from ..steps.history import read_history
from ..steps.reexecution import reexecute
from ..steps.signals import explain
from ..study.definition import Study
from .clients import Clients
from .live import LiveRun
from .registration import Entry, frozen_battery, registration
from .supervise import supervise

_OPERATIONS = Operations(max_calls=100, max_usd=1e9, retries=20, backoff_seconds=0, max_backoff_seconds=0)
_FAILED = "The rehearsal failed, so nothing was spent: "
_CALLS_TO_REPEAT = 60


def rehearse(study: Study, plan: Plan, questions: Sequence[Question]) -> Entry:
    """Run the first two units, then execute them again from their log, as a resume and the audit will."""
    calm = plan.sandbox.model_copy(update={"block": (), "refuse": (), "fault_rate": 0, "latency_ms": 0})
    plan = plan.model_copy(update={"sandbox": calm, "operations": _OPERATIONS})
    with (
        TemporaryDirectory() as folder,
        Ledger(path := Path(folder, "rehearsal.jsonl")) as ledger,
        serve(*study.services(plan, questions)) as address,
    ):
        ledger.append_many([registration(study, plan, simulated=True), *frozen_battery(questions)])
        run = LiveRun(plan, read_history(path), ledger, Clients(_OPERATIONS, address), limit=2)
        with _every_step_awaited():
            pause = supervise(run, study)
        if pause and pause.cause == "interrupt":
            raise RunStopped("The rehearsal was interrupted. Nothing was spent.")
        if pause and pause.cause not in ("limit", "max_calls"):
            raise InputError(f"{_FAILED}{explain(run.error) if run.error else pause.message}") from run.error
        state = read_history(path).state
        # A coin of the study's own can fall the same way twice, so a small study is repeated more often.
        for _ in range(max(1, _CALLS_TO_REPEAT // max(state.spend.calls, 4))):
            if problem := _unrepeatable(study, plan, path):
                raise InputError(
                    f"{_FAILED}the study is not deterministic. Use run.draw, and no clock.\n{problem}."
                )
    return "rehearsal.passed", {"units": len(state.units), "calls": state.spend.calls}


def _unrepeatable(study: Study, plan: Plan, path: Path) -> str | None:
    before = random.getstate()
    problem = reexecute(study, plan, read_history(path)).problem
    return problem or ("It draws from the module `random`" if random.getstate() != before else None)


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
